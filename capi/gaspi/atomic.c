#include "entry.h"

// Adds operand, or swaps it in if there is a value to expect.
static inline gaspi_return_t update(gaspi_segment_id_t segment, gaspi_offset_t offset, gaspi_rank_t rank,
	gaspi_atomic_value_t *expected, gaspi_atomic_value_t operand, gaspi_atomic_value_t *old, gaspi_timeout_t timeout)
{
	struct yonder_thread *self = yonder_enter();
	const struct yonder_gaspi_segment *target = find_segment(segment, rank);
	bool mapped = target && target->data.memory;
	gaspi_atomic_value_t *word = NULL;
	if (mapped && old && offset % sizeof *word == 0 && !YONDER_LOAD(yonder_gaspi.atomic_pending))
		word = yonder_word(&target->data, offset, sizeof *word);
	if (word && expected)
		*old = __sync_val_compare_and_swap(word, *expected, operand);
	else if (word)
		*old = __atomic_fetch_add(word, operand, __ATOMIC_SEQ_CST);
	bool done = word && yonder_live(&target->data); // or the old value was not the segment's
	yonder_exit(self);
	if (done)
		return GASPI_SUCCESS; // GASPI has no wait for a word of data, so nobody needs waking

	gaspi_return_t code = yonder_gaspi_atomic(segment, offset, rank, expected, operand, old, timeout);
	if (code == GASPI_TIMEOUT && mapped)
		YONDER_STORE(yonder_gaspi.atomic_pending, 1);
	return code;
}

ENTRY(atomic_fetch_add, gaspi_segment_id_t segment, gaspi_offset_t offset, gaspi_rank_t rank,
	gaspi_atomic_value_t delta, gaspi_atomic_value_t *old, gaspi_timeout_t timeout)
{
	return update(segment, offset, rank, NULL, delta, old, timeout);
}

ENTRY(atomic_compare_swap, gaspi_segment_id_t segment, gaspi_offset_t offset, gaspi_rank_t rank,
	gaspi_atomic_value_t expected, gaspi_atomic_value_t value, gaspi_atomic_value_t *old, gaspi_timeout_t timeout)
{
	return update(segment, offset, rank, &expected, value, old, timeout);
}
