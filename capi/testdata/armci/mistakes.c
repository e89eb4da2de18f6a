// Rank 0 makes the mistake that the argument names, while the others wait in a barrier.
#include <signal.h>

#include "check.h"

int main(int argc, char **argv)
{
#define MISTAKE(name) if (argc == 2 && me == 0 && !strcmp(argv[1], name))
	long word[4] = {0};
	MISTAKE("before-init") ARMCI_Fence(0);
	armci_msg_init(&argc, &argv);
	find_neighbours();
	char *table[MAX_RANKS], *freed[MAX_RANKS];
	ARMCI_Malloc((void **)table, 64);
	ARMCI_Malloc((void **)freed, 64);
	ARMCI_Put(word, freed[next], 8, next);
	ARMCI_Free(freed[me]);
	ARMCI_Create_mutexes(1);
	char *theirs = table[next];

	MISTAKE("stack") ARMCI_Put(word, word, 8, next);
	MISTAKE("null") ARMCI_Get(NULL, word, 8, next);
	MISTAKE("null-local") ARMCI_Get(theirs, NULL, 8, next);
	MISTAKE("freed") ARMCI_Get(freed[next], word, 8, next);
	MISTAKE("past-end") ARMCI_Put(word, theirs + 60, 8, next);
	MISTAKE("strides") ARMCI_GetS(theirs, (int[]){57}, word, (int[]){8}, (int[]){8, 2}, 1, next);
	MISTAKE("levels") ARMCI_PutS(word, NULL, theirs, NULL, (int[]){8}, 9, next);
	MISTAKE("negative") ARMCI_Put(word, theirs, -8, next);
	MISTAKE("vector") ARMCI_PutV(&(armci_giov_t){(void *[]){word, word}, (void *[]){theirs, theirs + 64}, 8, 2}, 1, next);
	MISTAKE("rank") ARMCI_Put(word, theirs, 8, ranks);
	MISTAKE("type") ARMCI_Acc(6, word, word, theirs, 8, next);
	MISTAKE("misaligned") ARMCI_Rmw(ARMCI_SWAP_LONG, word, theirs + 4, 0, next);
	MISTAKE("part-element") ARMCI_Acc(ARMCI_ACC_LNG, word, word, theirs, 12, next);
	MISTAKE("before-start") ARMCI_PutS(word, (int[]){8}, theirs, (int[]){-8}, (int[]){8, 2}, 1, next);
	MISTAKE("meminfo") ARMCI_Memat(&(armci_meminfo_t){0}, 0);
#if ARMCI_HAS_MPI
	MISTAKE("other-ranks") ARMCI_Init_mpi_comm(MPI_COMM_SELF);
#endif
	MISTAKE("mutex") ARMCI_Lock(1, next);
	MISTAKE("unlock") ARMCI_Unlock(0, next);
	MISTAKE("operator") armci_msg_lgop(word, 1, "avg");
	MISTAKE("group") armci_msg_group_barrier(&(ARMCI_Group){0});
	MISTAKE("error") ARMCI_Error("no convergence", 0);
	MISTAKE("abort") armci_msg_abort(256);
	MISTAKE("death") raise(SIGKILL);

	ARMCI_Barrier();
	armci_msg_finalize();
	return passed();
}
