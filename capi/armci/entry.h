// How libarmci.so defines its functions, and ends the job when one cannot be done.
#ifndef YONDER_ARMCI_ENTRY_H
#define YONDER_ARMCI_ENTRY_H

#include "armcix.h"
#include "libyonder.h"

// Begins the definition of PARMCI_NAME, and makes ARMCI_NAME a weak alias of it, which a profiler may replace.
#define ENTRY(type, name, ...) \
	type ARMCI_##name(__VA_ARGS__) __attribute__((weak, alias("PARMCI_" #name))); \
	type PARMCI_##name(__VA_ARGS__)

// The same for parmci_NAME and armci_NAME.
#define LOWER_ENTRY(type, name, ...) \
	type armci_##name(__VA_ARGS__) __attribute__((weak, alias("parmci_" #name))); \
	type parmci_##name(__VA_ARGS__)

// These adapt programs' calls and definitions.
#undef ARMCI_AccV
#undef ARMCI_AllFence
#undef ARMCI_Barrier
#undef armci_msg_reduce

// The name by which the program knows the function that this stands in.
#define CALLER (__func__ + ((__func__[0] | ' ') == 'p'))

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

// strided.c.
void armci_require_shape(const char *caller, const struct yonder_armci_strided *t);
void armci_copy_level(char *dst, const char *src, const struct yonder_armci_strided *t, int level);
// Does a transfer that has a negative stride, and waits for it. Returns false, having done nothing, for any other.
bool armci_transfer_backwards(const char *caller, struct yonder_armci_call call, const struct yonder_armci_strided *t);

// accumulate.c: adds t, whose sides go forwards and lie apart, to span bytes that yonder_reach has found. Returns false,
// having done nothing, if Go must do it.
bool armci_accumulate(int type, const void *scale, const struct yonder_armci_strided *t, const struct yonder_remote *r,
	size_t offset, size_t span);

// lifetime.c: ARMCI_Init. comm is NULL, or points to an MPI_Comm.
void armci_init(const char *caller, const void *comm);
// The two groups that exist while ARMCI runs.
extern ARMCI_Group armci_world, armci_default_group;

// launch/: all that depends on whether there is an MPI. Each does nothing while none is running.
void armci_mpi_init(int *argc, char ***argv);
void armci_mpi_finalize(void);
// Checks a comm as for armci_init. When ARMCI is starting, it returns the ranks if they are not those of the whole job.
struct yonder_ranks *armci_mpi_choose(const char *caller, const void *comm, bool starting);
void armci_mpi_forget_choice(void);
// Advances the program's own requests, if the thread level allows. Every other ARMCI's collectives and messages call MPI,
// so programs keep those apart from their own calls.
void armci_mpi_progress(bool in_collective);
// Finds this process's rank without a collective.
bool armci_mpi_place(int *rank, int *size);
// Give a group its communicator, or MPI_COMM_NULL. members are ranks of the job.
void armci_mpi_open_world(ARMCI_Group *world);
void armci_mpi_open_group(ARMCI_Group *group, const int *members);
void armci_mpi_close_group(ARMCI_Group *group);
void armci_mpi_abort(int status);

#pragma GCC visibility pop

#endif
