// What the two halves of LCI share. Go never calls the program: it queues events, which C++ takes in progress.
// Go's objects cross as pointers that stay valid until they are freed, and the program's own as integers.
#ifndef YONDER_LCI_SHARED_H
#define YONDER_LCI_SHARED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Why a call has returned -1, or an operation has failed.
struct yonder_lci_failure {
	char *text; // from malloc
	int rank;   // that has died or left, or -1
};

// A place in a peer's memory.
struct yonder_lci_remote {
	uint64_t key, extent, disp;
};

struct yonder_lci_part {
	void *base;
	size_t size;
	struct yonder_lci_remote remote;
};

enum yonder_lci_action {
	YONDER_LCI_SEND, YONDER_LCI_RECV, YONDER_LCI_AM, YONDER_LCI_PUT, YONDER_LCI_GET,
	YONDER_LCI_BARRIER, YONDER_LCI_BROADCAST, YONDER_LCI_ALLGATHER, YONDER_LCI_ALLTOALL,
	YONDER_LCI_REDUCE, YONDER_LCI_ALLREDUCE, YONDER_LCI_REDUCE_SCATTER,
};

// A post or a collective. Go updates rank, tag and the sizes to what a receive got, and reads it until its event.
struct yonder_lci_operation {
	void *device, *endpoint, *pool, *engine; // NULL for the default, but for the first
	struct yonder_lci_part data;             // a collective's destination
	struct yonder_lci_part *parts;           // in place of data
	size_t part_count;
	uint64_t tag;
	int rank; // or root
	uint32_t rcomp;
	uint8_t action, policy, algorithm;
	bool confirms, no_retry, zero_copy, blocks;
	struct yonder_lci_part source; // of a collective
	size_t item_size;
};

enum yonder_lci_event_kind {
	// For an operation:
	YONDER_LCI_COMPLETION,
	YONDER_LCI_COMBINE, // a step of a reduction, which waits for yonder_lci_combined
	YONDER_LCI_FAILURE, // or for nothing at all
	// For a completion object:
	YONDER_LCI_SIGNAL,
	YONDER_LCI_SHORT, // an active message inside the event
	YONDER_LCI_LONG,  // in words[0], from malloc
	YONDER_LCI_LIST,  // in words[1] parts at words[0], all from malloc
};

struct yonder_lci_event {
	uintptr_t target;
	int kind, rank;
	uint64_t tag;
	size_t size;
	uintptr_t words[3]; // to combine: dst, left and right. For a failure: its text.
};

enum { YONDER_LCI_EVENTS = 32, YONDER_LCI_SIGNS = 50 };

// What progress needs of a device. All but stirred is for the thread that holds the device.
struct yonder_lci_inbox {
	// Go has nothing to do while stirred is zero and every sign's word still has its value.
	uint32_t stirred, sign_count;
	struct yonder_lci_sign {
		uintptr_t word;
		uint32_t value;
	} signs[YONDER_LCI_SIGNS];
	uint32_t event_count;
	struct yonder_lci_event events[YONDER_LCI_EVENTS];
};

struct yonder_lci_net_status {
	int opcode, rank; // an opcode of zero is an error
	uintptr_t context;
	size_t length;
	uint32_t immediate;
};

#endif
