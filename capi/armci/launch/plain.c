// Without MPI, the launcher gives the ranks and ends the job when one fails.
#include "../entry.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

void armci_mpi_init(int *argc, char ***argv) {}
void armci_mpi_finalize(void) {}
struct yonder_ranks *armci_mpi_choose(const char *caller, const void *comm, bool starting) { return NULL; }
void armci_mpi_forget_choice(void) {}
void armci_mpi_progress(bool in_collective) {}
bool armci_mpi_place(int *rank, int *size) { return false; }
void armci_mpi_open_world(ARMCI_Group *world) {}
void armci_mpi_open_group(ARMCI_Group *group, const int *members) {}
void armci_mpi_close_group(ARMCI_Group *group) {}
void armci_mpi_abort(int status) {}
