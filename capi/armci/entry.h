// How libarmci.so defines its functions, and ends the job when one cannot be done.
#ifndef YONDER_ARMCI_ENTRY_H
#define YONDER_ARMCI_ENTRY_H

#include "armci.h"
#include "libyonder.h"

// Begins the definition of PARMCI_NAME, and makes ARMCI_NAME a weak alias of it, which a profiler may replace.
#define ENTRY(type, name, ...) \
	type ARMCI_##name(__VA_ARGS__) __attribute__((weak, alias("PARMCI_" #name))); \
	type PARMCI_##name(__VA_ARGS__)

// The name by which the program knows the function that this stands in.
#define CALLER (__func__ + (__func__[0] == 'P'))

#pragma GCC visibility push(hidden)

void armci_report(const char *caller, const char *problem);
_Noreturn void armci_fail(const char *caller, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Takes the result of a function in Go. Programs do not look at ARMCI's results, so an error is fatal.
static inline int check_for(const char *caller, int result)
{
	if (__builtin_expect(result, 0))
		armci_fail(caller, "%s", yonder_armci_problem());
	return 0;
}

#define CHECK(result) check_for(CALLER, result)
#define REQUIRE(pointer) ((pointer) ? (void)0 : armci_fail(CALLER, "%s is NULL", #pointer))
#define GROUP_ID(group) (REQUIRE(group), (group)->id)

// lifetime.c: ARMCI_Init, on ranks if that is not NULL.
void armci_init(const char *caller, struct yonder_ranks *ranks);
// The two groups that exist while ARMCI runs.
extern ARMCI_Group armci_world, armci_default_group;

// launch/: all that depends on whether there is an MPI. Each does nothing while none is running.
void armci_mpi_init(int *argc, char ***argv);
void armci_mpi_finalize(void);
// Finds this process's rank without a collective.
bool armci_mpi_place(int *rank, int *size);
// Give a group its communicator, or MPI_COMM_NULL. members are ranks of the job.
void armci_mpi_open_world(ARMCI_Group *world);
void armci_mpi_open_group(ARMCI_Group *group, const int *members);
void armci_mpi_close_group(ARMCI_Group *group);
void armci_mpi_abort(int status);

#pragma GCC visibility pop

#endif
