// The receiving end of notifications.
#include "entry.h"

enum {
	spin_looks = 256,    // a few microseconds
	cells_per_look = 64, // a look at more counts as several
	cells_per_block = 256,
	longest_abstention = 255,
	tests_per_poll = 64,
};

// Spinning here is of no use while notifications come in frames or their sender needs this core. So each spin that
// finds nothing doubles the number of waits that go straight to Go.
static __thread struct {
	unsigned abstention, abstain, tests;
} pace __attribute__((tls_model("initial-exec")));

// Returns the cell of notification begin if this rank's segment has count from there on, or NULL.
static uint32_t *own_cells(gaspi_segment_id_t segment, gaspi_notification_id_t begin, gaspi_number_t count)
{
	const struct yonder_gaspi_segment *own = find_segment(segment, yonder_gaspi.rank);
	if (!own || !count || !yonder_holds(&own->cells, begin * sizeof(uint32_t), count * sizeof(uint32_t)))
		return NULL;
	return (uint32_t *)own->cells.memory + begin;
}

// Returns the first cell that is set, or count. Programs wait on all their cells at once, so it skips clear blocks with
// vector loads, which order nothing.
static inline gaspi_number_t first_set(const uint32_t *cells, gaspi_number_t count)
{
	static const uint32_t clear[cells_per_block];
	for (gaspi_number_t i = 0; i < count;) {
		gaspi_number_t end = count - i < cells_per_block ? count : i + cells_per_block;
		if (end - i == cells_per_block && memcmp(&cells[i], clear, sizeof clear) == 0)
			i = end;
		for (; i < end; i++) {
			if (__atomic_load_n(&cells[i], __ATOMIC_ACQUIRE))
				return i;
		}
	}
	return count;
}

static gaspi_number_t spin(const uint32_t *cells, gaspi_number_t count)
{
	if (pace.abstain) {
		pace.abstain--;
		return count;
	}
	for (unsigned looks = spin_looks / (1 + count / cells_per_look); looks; looks--) {
		relax();
		gaspi_number_t first = first_set(cells, count);
		if (first < count) {
			pace.abstention = 0;
			return first;
		}
	}
	pace.abstain = pace.abstention;
	if (pace.abstention < longest_abstention)
		pace.abstention = 2 * pace.abstention + 1;
	return count;
}

ENTRY(notify_waitsome, gaspi_segment_id_t segment, gaspi_notification_id_t begin, gaspi_number_t count,
	gaspi_notification_id_t *found, gaspi_timeout_t timeout)
{
	struct yonder_thread *self = yonder_enter();
	const uint32_t *cells = found ? own_cells(segment, begin, count) : NULL;
	gaspi_number_t first = cells ? first_set(cells, count) : count;
	bool timed = YONDER_LOAD(yonder_gaspi.verbosity) > 1; // Go keeps the times
	if (cells && first == count && timeout != GASPI_TEST && !timed)
		first = spin(cells, count);
	yonder_exit(self);
	if (first < count)
		return ANSWER(found, begin + first);
	// Even where there is nothing to poll, Go gets a turn now and then, to give up a core that others need.
	if (cells && timeout == GASPI_TEST && !YONDER_LOAD(yonder_gaspi.needs_polling) && ++pace.tests % tests_per_poll)
		return GASPI_TIMEOUT;
	return yonder_gaspi_linger(timeout, yonder_gaspi_notify_waitsome(segment, begin, count, found, timeout));
}

ENTRY(notify_reset, gaspi_segment_id_t segment, gaspi_notification_id_t id, gaspi_notification_t *old)
{
	gaspi_notification_t ignored;
	if (!old)
		old = &ignored;
	struct yonder_thread *self = yonder_enter();
	uint32_t *cell = own_cells(segment, id, 1);
	if (cell) // Programs poll with this, and a swap each time would take the line from under the notifier.
		*old = YONDER_LOAD(*cell) ? __atomic_exchange_n(cell, 0, __ATOMIC_SEQ_CST) : 0;
	yonder_exit(self);
	return cell ? GASPI_SUCCESS : yonder_gaspi_notify_reset(segment, id, old);
}
