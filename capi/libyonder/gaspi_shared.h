// What the two halves of GASPI share. Go writes all of it, save where a comment says otherwise.
#ifndef YONDER_GASPI_SHARED_H
#define YONDER_GASPI_SHARED_H

#include "../include/GASPI_types.h"
#include "direct.h"

// As mirror.Slots, which says who writes what.
struct yonder_gaspi_queue {
	uint32_t depth, posted, direct, reading;
	char padding[112];
};

struct yonder_gaspi_segment {
	struct yonder_remote data, cells;
};

// The counters that direct operations add to, numbered as in package gaspi.
enum {
	YONDER_BYTES_WRITTEN, YONDER_BYTES_READ, YONDER_WAITS = 3, YONDER_WRITES, YONDER_NOTIFIED_WRITES, YONDER_READS,
	YONDER_NOTIFIED_READS, YONDER_DIRECT_COUNTERS
};

struct yonder_gaspi {
	struct yonder_gaspi_queue queues[GASPI_MAX_QP];
	// By id, then by rank. The second level is made on first use and never freed.
	struct yonder_gaspi_segment **segments[256];
	uint32_t rank, size; // set before the first segment is shown, and never changed
	uint32_t initialized;
	uint32_t verbosity;
	// Set if a notification may arrive in a frame, which a caller that only looked at its cell would leave unread.
	uint32_t needs_polling;
	// Set by C once an atomic on mapped memory has timed out. Only Go knows which later call goes on with it.
	uint32_t atomic_pending;
	gaspi_config_t config; // valid after any call into Go, and fixed while initialized
};

extern struct yonder_gaspi yonder_gaspi;

// Any of the nine calls that post.
struct yonder_gaspi_post {
	bool reads, is_list, notifies;
	gaspi_rank_t rank;
	gaspi_queue_id_t queue;

	gaspi_number_t count;
	gaspi_segment_id_t *locals, *remotes;
	gaspi_offset_t *local_offsets, *remote_offsets;
	gaspi_size_t *sizes;

	gaspi_segment_id_t notified;
	gaspi_notification_id_t id;
	gaspi_notification_t value;
};

struct yonder_gaspi_operator {
	gaspi_reduce_operation_t function;
	gaspi_reduce_state_t state;
	gaspi_number_t count;
	gaspi_size_t element_size;
	gaspi_timeout_t timeout;
};

gaspi_return_t yonder_gaspi_apply(const struct yonder_gaspi_operator *op, void *left, void *right, void *result);

// Replaces an entry of the table with a copy of segment, or with nothing if that is NULL.
void yonder_gaspi_replace(gaspi_segment_id_t id, uint32_t rank, const struct yonder_gaspi_segment *segment);

#endif
