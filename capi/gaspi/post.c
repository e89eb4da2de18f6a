// Writes, reads, notifications and their queues. A post on mapped memory is over when it returns. Any other, and any
// with a bad argument, goes to Go untouched.
#include "entry.h"

// Inlined into each call, so that the flags and a count of 1 fold away.
#define SPECIALISED static inline __attribute__((always_inline))

enum { longest_list = 255 };

static struct yonder_gaspi_queue *find_queue(gaspi_queue_id_t id)
{
	return id < GASPI_MAX_QP && YONDER_LOAD(yonder_gaspi.queues[id].depth) ? &yonder_gaspi.queues[id] : NULL;
}

// A list longer than the queue fits an empty one.
static bool take_slots(struct yonder_gaspi_queue *q, uint32_t count)
{
	uint32_t direct = YONDER_LOAD(q->direct), depth = YONDER_LOAD(q->depth);
	if (count > depth)
		count = depth;
	do {
		if (YONDER_LOAD(q->posted) + direct + count > depth)
			return false;
	} while (!__atomic_compare_exchange_n(&q->direct, &direct, direct + count, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
	return true;
}

// A wait on another thread may have emptied the queue meanwhile.
static void return_slots(struct yonder_gaspi_queue *q, uint32_t count)
{
	uint32_t direct = YONDER_LOAD(q->direct);
	while (!__atomic_compare_exchange_n(&q->direct, &direct, direct > count ? direct - count : 0, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
	}
}

struct leg {
	void *local, *remote;
	const struct yonder_remote *region;
};

SPECIALISED bool find_leg(struct leg *leg, const struct yonder_gaspi_post *p, gaspi_number_t i)
{
	const struct yonder_gaspi_segment *local = find_segment(p->locals[i], yonder_gaspi.rank);
	const struct yonder_gaspi_segment *remote = find_segment(p->remotes[i], p->rank);
	gaspi_size_t size = p->sizes[i] ? p->sizes[i] : 1; // even no bytes need offsets inside the segments
	if (!local || !remote || size > yonder_gaspi.config.transfer_size_max || !yonder_holds(&local->data, p->local_offsets[i], size))
		return false;
	*leg = (struct leg){local->data.memory + p->local_offsets[i], yonder_reach(&remote->data, p->remote_offsets[i], size), &remote->data};
	return leg->remote;
}

// Sets *sleeper to a rank that needs waking.
SPECIALISED bool post_directly(struct yonder_thread *self, const struct yonder_gaspi_post *p, struct leg *legs, int *sleeper)
{
	struct yonder_gaspi_queue *q = find_queue(p->queue);
	if (!q || (p->notifies && YONDER_LOAD(q->reading)))
		return false;
	if (p->is_list && (p->count - 1 >= yonder_gaspi.config.rw_list_elem_max ||
			!p->locals || !p->local_offsets || !p->remotes || !p->remote_offsets || !p->sizes))
		return false;
	gaspi_size_t bytes = 0;
	uint32_t slots = 0;
	for (gaspi_number_t i = 0; i < p->count; i++) {
		if (!find_leg(&legs[i], p, i))
			return false;
		bytes += p->sizes[i];
		slots += p->sizes[i] > 0;
	}
	const struct yonder_gaspi_segment *notified = NULL;
	uint32_t *cell = NULL;
	if (p->notifies) {
		notified = find_segment(p->notified, p->reads ? yonder_gaspi.rank : p->rank);
		if (!notified || !p->value || !(cell = yonder_reach(&notified->cells, p->id * sizeof *cell, sizeof *cell)))
			return false;
	}
	if (!slots && p->notifies && !p->reads)
		slots = 1;
	if (slots && !take_slots(q, slots))
		return false;

	for (gaspi_number_t i = 0; i < p->count; i++) {
		yonder_copy(p->reads ? legs[i].local : legs[i].remote, p->reads ? legs[i].remote : legs[i].local, p->sizes[i]);
		if (p->reads && !yonder_live(legs[i].region)) {
			return_slots(q, slots);
			return false;
		}
	}
	if (p->notifies) {
		// The full barrier puts the data before the cell, and the cell before the look at sleepers.
		__atomic_exchange_n(cell, p->value, __ATOMIC_SEQ_CST);
		if (yonder_watched(&notified->cells))
			*sleeper = notified->cells.rank;
	}
	if (p->count) {
		count_up(self, p->reads ? YONDER_BYTES_READ : YONDER_BYTES_WRITTEN, bytes);
		count_up(self, (p->reads ? YONDER_READS : YONDER_WRITES) + p->notifies, 1);
	}
	return true;
}

// No post waits, so none has a use for its timeout.
SPECIALISED gaspi_return_t post(const struct yonder_gaspi_post p, struct leg *legs, gaspi_timeout_t timeout)
{
	(void)timeout;
	int sleeper = -1;
	struct yonder_thread *self = yonder_enter();
	bool done = post_directly(self, &p, legs, &sleeper);
	yonder_exit(self);
	if (!done) {
		struct yonder_gaspi_post copy = p; // so that p need not be in memory
		return yonder_gaspi_post(&copy);
	}
	if (sleeper >= 0)
		yonder_nudge(sleeper);
	return GASPI_SUCCESS;
}

#define ONE_TRANSFER gaspi_segment_id_t local, gaspi_offset_t local_offset, gaspi_rank_t rank, \
	gaspi_segment_id_t remote, gaspi_offset_t remote_offset, gaspi_size_t size
#define POST_ONE(...) post((struct yonder_gaspi_post){.rank = rank, .queue = queue, .count = 1, .locals = &local, \
	.local_offsets = &local_offset, .remotes = &remote, .remote_offsets = &remote_offset, .sizes = &size, __VA_ARGS__}, \
	&(struct leg){0}, timeout)

#define TRANSFER_LIST gaspi_number_t count, gaspi_segment_id_t *locals, gaspi_offset_t *local_offsets, gaspi_rank_t rank, \
	gaspi_segment_id_t *remotes, gaspi_offset_t *remote_offsets, gaspi_size_t *sizes
#define POST_LIST(...) post_list((struct yonder_gaspi_post){.is_list = true, .rank = rank, .queue = queue, .count = count, \
	.locals = locals, .local_offsets = local_offsets, .remotes = remotes, .remote_offsets = remote_offsets, .sizes = sizes, \
	__VA_ARGS__}, timeout)

#define ON_QUEUE gaspi_queue_id_t queue, gaspi_timeout_t timeout

static gaspi_return_t post_list(struct yonder_gaspi_post p, gaspi_timeout_t timeout)
{
	struct leg legs[longest_list];
	return post(p, legs, timeout);
}

ENTRY(write, ONE_TRANSFER, ON_QUEUE)
{
	return POST_ONE(.reads = false);
}

ENTRY(read, ONE_TRANSFER, ON_QUEUE)
{
	return POST_ONE(.reads = true);
}

ENTRY(write_notify, ONE_TRANSFER, gaspi_notification_id_t id, gaspi_notification_t value, ON_QUEUE)
{
	return POST_ONE(.notifies = true, .notified = remote, .id = id, .value = value);
}

ENTRY(read_notify, ONE_TRANSFER, gaspi_notification_id_t id, ON_QUEUE)
{
	return POST_ONE(.reads = true, .notifies = true, .notified = local, .id = id, .value = 1);
}

ENTRY(notify, gaspi_segment_id_t remote, gaspi_rank_t rank, gaspi_notification_id_t id, gaspi_notification_t value, ON_QUEUE)
{
	return post((struct yonder_gaspi_post){.rank = rank, .queue = queue, .notifies = true, .notified = remote, .id = id, .value = value},
		NULL, timeout);
}

ENTRY(write_list, TRANSFER_LIST, ON_QUEUE)
{
	return POST_LIST(.reads = false);
}

ENTRY(read_list, TRANSFER_LIST, ON_QUEUE)
{
	return POST_LIST(.reads = true);
}

ENTRY(write_list_notify, TRANSFER_LIST, gaspi_segment_id_t notified, gaspi_notification_id_t id, gaspi_notification_t value, ON_QUEUE)
{
	return POST_LIST(.notifies = true, .notified = notified, .id = id, .value = value);
}

ENTRY(read_list_notify, TRANSFER_LIST, gaspi_segment_id_t notified, gaspi_notification_id_t id, ON_QUEUE)
{
	return POST_LIST(.reads = true, .notifies = true, .notified = notified, .id = id, .value = 1);
}

ENTRY(wait, ON_QUEUE)
{
	struct yonder_gaspi_queue *q = find_queue(queue);
	if (!q || YONDER_LOAD(q->posted))
		return yonder_gaspi_wait(queue, timeout);
	__atomic_store_n(&q->direct, 0, __ATOMIC_RELEASE);
	count_up(yonder_self ? yonder_self : yonder_enrol(), YONDER_WAITS, 1);
	return GASPI_SUCCESS;
}

ENTRY(queue_size, gaspi_queue_id_t queue, gaspi_number_t *count)
{
	struct yonder_gaspi_queue *q = find_queue(queue);
	return q ? ANSWER(count, YONDER_LOAD(q->posted) + YONDER_LOAD(q->direct)) : yonder_gaspi_queue_size(queue, count);
}
