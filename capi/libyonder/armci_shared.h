// What libarmci.so and the Go side of ARMCI share. Addresses of other ranks are integers here, since Go must not take
// them for pointers into its own heap.
#ifndef YONDER_ARMCI_SHARED_H
#define YONDER_ARMCI_SHARED_H

#include "direct.h"
#include "process.h"

// The results of the exported functions. Unless it is 0, yonder_armci_problem says what went wrong.
enum { YONDER_ARMCI_FATAL = 1, YONDER_ARMCI_NO_MEMORY };

enum { YONDER_ARMCI_PUT, YONDER_ARMCI_GET, YONDER_ARMCI_ACCUMULATE }; // as armcicore.Kind
enum { YONDER_ARMCI_WORLD = 1 };                                      // a group's id

// The questions that yonder_armci_domain answers.
enum { YONDER_ARMCI_DOMAIN_COUNT, YONDER_ARMCI_DOMAIN_OF_RANK, YONDER_ARMCI_DOMAIN_SIZE, YONDER_ARMCI_DOMAIN_MEMBER };

// A rank's mapped parts form a skip list by ascending address, which readers walk while one writer changes it.
enum { YONDER_ARMCI_LEVELS = 12 };

struct yonder_armci_part {
	uintptr_t address;
	const struct yonder_remote *remote;
	struct yonder_armci_part *next[YONDER_ARMCI_LEVELS];
};

struct yonder_armci_peer {
	unsigned levels;                // in use
	struct yonder_armci_part parts; // the head, which is no part
	const uint32_t *gate;
	const struct yonder_remote *mutexes;
};

// Read it between yonder_enter and yonder_exit.
struct yonder_armci_state {
	struct yonder_armci_peer *peers; // NULL unless ARMCI is running. The numbers are set before it.
	unsigned rank, size;
	size_t mutex_size;
	int domain_first, domain_size; // of this rank's domain
	bool aggregating; // Go may be holding back transfers, which no gate shows
	void (*progress)(bool in_collective); // advances MPI, if that was running when ARMCI started
};

extern struct yonder_armci_state yonder_armci;

// What a transfer does, with whom, and how it ends.
struct yonder_armci_call {
	int kind, proc;
	int type; // with scale, for an accumulate
	const void *scale;
	bool nonblocking, aggregate;
	bool by_value;    // the source is at most 8 bytes, and does not outlive the call
	unsigned *ticket; // of the handle, if there is one
};

struct yonder_armci_strided {
	void *local;
	uintptr_t remote;
	const int *src_stride, *dst_stride, *count;
	int levels;
};

// The layout of armci_giov_t.
struct yonder_armci_vector {
	void *src, *dst;
	int bytes, count;
};

// One caller at a time may change the tables. This enters a part, or with NULL removes it.
void yonder_armci_publish_part(int rank, uintptr_t address, const struct yonder_remote *remote);

// These too return once no thread uses what they replace, and withdraw with NULL.
void yonder_armci_publish_peers(struct yonder_armci_peer *peers);
void yonder_armci_publish_mutexes(const struct yonder_remote *hosts);

void yonder_armci_note_aggregating(void);
void yonder_armci_progress(bool in_collective);

// The calling thread's last error, in a buffer of YONDER_ARMCI_PROBLEM_SIZE bytes.
enum { YONDER_ARMCI_PROBLEM_SIZE = 512 };
char *yonder_armci_problem(void);

#endif
