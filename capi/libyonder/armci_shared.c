//go:build linux

#include "armci_shared.h"

#include <stdlib.h>

struct yonder_armci_state yonder_armci;

char *yonder_armci_problem(void)
{
	static __thread char problem[YONDER_ARMCI_PROBLEM_SIZE];
	return problem;
}

void yonder_armci_publish_part(int rank, uintptr_t address, const struct yonder_remote *remote)
{
	struct yonder_armci_table *old = yonder_armci.peers[rank].table;
	size_t count = old ? old->count : 0, i = 0;
	struct yonder_armci_table *new = malloc(sizeof *new + (count + 1) * sizeof new->parts[0]);
	// With no memory the whole table goes, which leaves that rank's parts to Go.
	if (new) {
		new->count = 0;
		while (i < count && old->parts[i].address < address)
			new->parts[new->count++] = old->parts[i++];
		if (remote)
			new->parts[new->count++] = (struct yonder_armci_part){address, remote};
		if (i < count && old->parts[i].address == address)
			i++;
		while (i < count)
			new->parts[new->count++] = old->parts[i++];
	}
	YONDER_STORE(yonder_armci.peers[rank].table, new);
	yonder_quiesce();
	free(old);
}

void yonder_armci_publish_peers(struct yonder_armci_peer *peers)
{
	struct yonder_armci_peer *old = yonder_armci.peers;
	YONDER_STORE(yonder_armci.aggregating, false);
	YONDER_STORE(yonder_armci.peers, peers);
	yonder_quiesce();
	for (unsigned rank = 0; old && rank < yonder_armci.size; rank++)
		free(old[rank].table);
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
