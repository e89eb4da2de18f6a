//go:build linux

#include "armci_shared.h"

#include <stdlib.h>

struct yonder_armci_state yonder_armci;

char *yonder_armci_problem(void)
{
	static __thread char problem[YONDER_ARMCI_PROBLEM_SIZE];
	return problem;
}

// Each level has a quarter of the parts of the one below.
static unsigned levels_of(uintptr_t address)
{
	uint64_t hash = address * 0x9e3779b97f4a7c15;
	hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
	return 1 + (unsigned)__builtin_clzll(hash | 1ULL << (65 - 2 * YONDER_ARMCI_LEVELS)) / 2;
}

void yonder_armci_publish_part(int rank, uintptr_t address, const struct yonder_remote *remote)
{
	struct yonder_armci_peer *peer = &yonder_armci.peers[rank];
	struct yonder_armci_part *before[YONDER_ARMCI_LEVELS], *part = &peer->parts;
	for (int level = YONDER_ARMCI_LEVELS; level-- > 0; before[level] = part)
		while (part->next[level] && part->next[level]->address < address)
			part = part->next[level];

	if (!remote) {
		if (!(part = part->next[0]) || part->address != address)
			return;
		for (int level = 0; level < YONDER_ARMCI_LEVELS && before[level]->next[level] == part; level++)
			YONDER_STORE(before[level]->next[level], part->next[level]);
		while (peer->levels > 0 && !peer->parts.next[peer->levels - 1])
			YONDER_STORE(peer->levels, peer->levels - 1);
		yonder_quiesce();
		free(part);
		return;
	}

	// With no memory, the part is left to Go.
	if (!(part = calloc(1, sizeof *part)))
		return;
	part->address = address;
	part->remote = remote;
	for (unsigned level = 0, limit = peer->levels + 1; level < levels_of(address) && level < limit; level++) {
		part->next[level] = before[level]->next[level];
		YONDER_STORE(before[level]->next[level], part);
		if (level == peer->levels)
			YONDER_STORE(peer->levels, level + 1);
	}
}

// Every part has been removed before its peer is.
void yonder_armci_publish_peers(struct yonder_armci_peer *peers)
{
	struct yonder_armci_peer *old = yonder_armci.peers;
	YONDER_STORE(yonder_armci.aggregating, false);
	YONDER_STORE(yonder_armci.peers, peers);
	yonder_quiesce();
	free(old);
}

void yonder_armci_publish_mutexes(const struct yonder_remote *hosts)
{
	for (unsigned rank = 0; rank < yonder_armci.size; rank++)
		YONDER_STORE(yonder_armci.peers[rank].mutexes, hosts ? &hosts[rank] : NULL);
	yonder_quiesce();
}

void yonder_armci_note_aggregating(void)
{
	YONDER_STORE(yonder_armci.aggregating, true);
}

void yonder_armci_progress(bool in_collective)
{
	yonder_armci.progress(in_collective);
}
