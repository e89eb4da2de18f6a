// What the ARMCI test programs share.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "armci.h"

#define CHECK(condition) \
	do { \
		if (!(condition)) { \
			fprintf(stderr, "%s:%d: %s is false\n", __FILE__, __LINE__, #condition); \
			ARMCI_Error("a check failed", 0); \
		} \
	} while (0)

enum { MAX_RANKS = 8 };

static int me, ranks, next, previous;

static inline void find_neighbours(void)
{
	me = armci_msg_me();
	ranks = armci_msg_nproc();
	next = (me + 1) % ranks;
	previous = (me + ranks - 1) % ranks;
	CHECK(ranks <= MAX_RANKS);
}

// Each rank says so, since a launcher might start fewer than it was asked for.
static inline int passed(void)
{
	printf("passed on one of %d\n", ranks);
	return 0;
}
