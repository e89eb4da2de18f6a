#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <GASPI_Ext.h>

static gaspi_rank_t me, ranks, next, previous;

#define CHECK(condition) do { \
	if (!(condition)) { \
		fprintf(stderr, "%s:%d: rank %d: not true: %s\n", __FILE__, __LINE__, me, #condition); \
		exit(1); \
	} \
} while (0)

#define GIVES(want, call) do { \
	gaspi_return_t got = (call); \
	if (got != (want)) { \
		fprintf(stderr, "%s:%d: rank %d: %s gave %d, not %s\n", __FILE__, __LINE__, me, #call, got, #want); \
		exit(1); \
	} \
} while (0)

#define OK(call) GIVES(GASPI_SUCCESS, call)

// Checks the value that a function returns through its last argument.
#define ANSWERS(type, want, function, ...) do { \
	type answer = (type)77; \
	OK(function(__VA_ARGS__ __VA_OPT__(,) &answer)); \
	CHECK(answer == (type)(want)); \
} while (0)

static inline void start(void)
{
	OK(gaspi_proc_init(GASPI_BLOCK));
	OK(gaspi_proc_rank(&me));
	OK(gaspi_proc_num(&ranks));
	next = (me + 1) % ranks;
	previous = (me + ranks - 1) % ranks;
}

static inline void barrier(void)
{
	OK(gaspi_barrier(GASPI_GROUP_ALL, GASPI_BLOCK));
}

static inline long *memory_of(gaspi_segment_id_t segment)
{
	gaspi_pointer_t memory;
	OK(gaspi_segment_ptr(segment, &memory));
	return (long *)memory;
}

static inline long *create(gaspi_segment_id_t segment, gaspi_size_t size)
{
	OK(gaspi_segment_create(segment, size, GASPI_GROUP_ALL, GASPI_BLOCK, GASPI_MEM_INITIALIZED));
	return memory_of(segment);
}

static inline gaspi_notification_t await(gaspi_segment_id_t segment, gaspi_notification_id_t id)
{
	gaspi_notification_id_t found;
	gaspi_notification_t value;
	OK(gaspi_notify_waitsome(segment, id, 1, &found, GASPI_BLOCK));
	OK(gaspi_notify_reset(segment, found, &value));
	CHECK(found == id);
	return value;
}
