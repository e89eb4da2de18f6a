// Finding what is mapped, between yonder_enter and yonder_exit. NULL means that Go must do the call.
#ifndef YONDER_ARMCI_MAPPED_H
#define YONDER_ARMCI_MAPPED_H

#include "entry.h"

static inline const struct yonder_armci_peer *find_peer(int proc)
{
	const struct yonder_armci_peer *peers = YONDER_LOAD(yonder_armci.peers);
	return peers && (unsigned)proc < yonder_armci.size ? &peers[proc] : NULL;
}

// Returns the only part of proc's that can hold an address. yonder_reach says whether it does.
static inline const struct yonder_remote *find_part(int proc, uintptr_t address, size_t *offset)
{
	const struct yonder_armci_peer *peer = find_peer(proc);
	if (!peer)
		return NULL;
	const struct yonder_armci_part *part = &peer->parts, *next;
	for (unsigned level = YONDER_LOAD(peer->levels); level-- > 0;)
		while ((next = YONDER_LOAD(part->next[level])) && next->address <= address)
			part = next;
	*offset = address - part->address;
	return part->remote;
}

// Call it after yonder_exit. A program that polls remote memory is waiting, perhaps for a rank that waits for its MPI
// requests.
static inline void polled(const struct yonder_thread *self)
{
	if (__builtin_expect(self->phase % 8192 == 0, 0))
		armci_mpi_progress(false);
}

// A handle whose mark is neither of these has not been initialised, and counts as idle.
enum { PLAIN_HANDLE = 0x796e6448, AGGREGATE_HANDLE = 0x796e6441 };

static inline armci_hdl_t *validated(armci_hdl_t *handle)
{
	if (handle && handle->mark != PLAIN_HANDLE && handle->mark != AGGREGATE_HANDLE)
		*handle = (armci_hdl_t){.mark = PLAIN_HANDLE};
	return handle;
}

#endif
