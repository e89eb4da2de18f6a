// Without MPI, the launcher gives the ranks and ends the job when one fails.
#include "../entry.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

void armci_mpi_init(int *argc, char ***argv) {}
void armci_mpi_finalize(void) {}
bool armci_mpi_place(int *rank, int *size) { return false; }
void armci_mpi_open_world(ARMCI_Group *world) {}
void armci_mpi_open_group(ARMCI_Group *group, const int *members) {}
void armci_mpi_close_group(ARMCI_Group *group) {}
void armci_mpi_abort(int status) {}
