//go:build linux

#include "gaspi_shared.h"

#include <stdlib.h>

_Alignas(128) struct yonder_gaspi yonder_gaspi = {.verbosity = 1};

gaspi_return_t yonder_gaspi_apply(const struct yonder_gaspi_operator *op, void *left, void *right, void *result)
{
	return op->function(left, right, result, op->state, op->count, op->element_size, op->timeout);
}

// Out of memory, the segment stays out of the table, and Go does its operations.
void yonder_gaspi_replace(gaspi_segment_id_t id, uint32_t rank, const struct yonder_gaspi_segment *segment)
{
	struct yonder_gaspi_segment **holders = yonder_gaspi.segments[id], *copy = NULL;
	if (!holders) {
		if (!(holders = calloc(yonder_gaspi.size, sizeof *holders)))
			return;
		YONDER_STORE(yonder_gaspi.segments[id], holders);
	}
	if (segment && (copy = malloc(sizeof *copy)))
		*copy = *segment;
	struct yonder_gaspi_segment *old = __atomic_exchange_n(&holders[rank], copy, __ATOMIC_SEQ_CST);
	if (old) {
		yonder_quiesce();
		free(old);
	}
}
