// A bad call gives its code and changes nothing, whether or not C could have done a good one by itself.
#include "check.h"

enum { size = 4096, most = 1024 };

static void refused_outside_a_session(void)
{
	gaspi_rank_t rank;
	gaspi_notification_id_t id;
	gaspi_atomic_value_t old;
	GIVES(GASPI_ERR_NOINIT, gaspi_proc_rank(&rank));
	GIVES(GASPI_ERR_NOINIT, gaspi_write(0, 0, 0, 0, 0, 8, 0, GASPI_BLOCK));
	GIVES(GASPI_ERR_NOINIT, gaspi_wait(0, GASPI_BLOCK));
	GIVES(GASPI_ERR_NOINIT, gaspi_notify_waitsome(0, 0, 1, &id, GASPI_TEST));
	GIVES(GASPI_ERR_NOINIT, gaspi_notify_reset(0, 0, NULL));
	GIVES(GASPI_ERR_NOINIT, gaspi_atomic_fetch_add(0, 0, 0, 1, &old, GASPI_BLOCK));
	GIVES(GASPI_ERR_NOINIT, gaspi_barrier(GASPI_GROUP_ALL, GASPI_BLOCK));
	GIVES(GASPI_ERR_NOINIT, gaspi_proc_term(GASPI_BLOCK));
}

static void bad_posts(void)
{
	const gaspi_size_t huge = -1;
	GIVES(GASPI_ERR_INV_LOC_OFF, gaspi_write(0, size, next, 0, 0, 0, 0, GASPI_BLOCK));
	GIVES(GASPI_ERR_INV_LOC_OFF, gaspi_read(0, huge, next, 0, 0, 8, 0, GASPI_BLOCK));
	GIVES(GASPI_ERR_INV_REM_OFF, gaspi_write(0, 0, next, 0, huge - 3, 8, 0, GASPI_BLOCK));
	GIVES(GASPI_ERR_INV_COMMSIZE, gaspi_write(0, 0, next, 0, size - 7, 8, 0, GASPI_BLOCK));
	GIVES(GASPI_ERR_INV_COMMSIZE, gaspi_read(0, size - 7, next, 0, 0, 8, 0, GASPI_BLOCK));
	GIVES(GASPI_ERR_INV_COMMSIZE, gaspi_write(0, 1, next, 0, 1, huge, 0, GASPI_BLOCK));
	GIVES(GASPI_ERR_INV_COMMSIZE, gaspi_write(0, 0, next, 0, 0, most + 1, 0, GASPI_BLOCK));
	GIVES(GASPI_ERR_INV_RANK, gaspi_write(0, 0, ranks, 0, 0, 8, 0, GASPI_BLOCK));
	GIVES(GASPI_ERR_NULLPTR, gaspi_write(0, 0, next, 9, 0, 8, 0, GASPI_BLOCK));
	GIVES(GASPI_ERR_INV_SEG, gaspi_write(255, 0, next, 0, 0, 8, 0, GASPI_BLOCK));
	GIVES(GASPI_ERR_INV_QUEUE, gaspi_write(0, 0, next, 0, 8, 8, 8, GASPI_BLOCK));
	GIVES(GASPI_ERR_INV_QUEUE, gaspi_wait(255, GASPI_BLOCK));
	GIVES(GASPI_ERR_INV_NOTIF_VAL, gaspi_write_notify(0, 0, next, 0, 8, 8, 0, 0, 0, GASPI_BLOCK));
	GIVES(GASPI_ERR_INV_NOTIF_ID, gaspi_write_notify(0, 0, next, 0, 8, 8, 65536, 1, 0, GASPI_BLOCK));
	GIVES(GASPI_ERR_INV_NOTIF_ID, gaspi_notify(0, next, 1 << 30, 1, 0, GASPI_BLOCK));

	gaspi_segment_id_t ids[] = {0, 0};
	gaspi_offset_t from[] = {0, 0}, to[] = {8, size};
	gaspi_size_t sizes[] = {8, 8};
	GIVES(GASPI_ERR_INV_REM_OFF, gaspi_write_list(2, ids, from, next, ids, to, sizes, 0, GASPI_BLOCK));
	GIVES(GASPI_ERR_INV_NUM, gaspi_write_list(0, ids, from, next, ids, to, sizes, 0, GASPI_BLOCK));
	GIVES(GASPI_ERR_INV_NUM, gaspi_read_list(256, ids, from, next, ids, to, sizes, 0, GASPI_BLOCK));
	GIVES(GASPI_ERR_NULLPTR, gaspi_write_list(1, ids, from, next, ids, to, NULL, 0, GASPI_BLOCK));
	ANSWERS(gaspi_number_t, 0, gaspi_queue_size, 0);
}

static gaspi_return_t unused(void *l, void *r, void *out, void *state, gaspi_number_t n, gaspi_size_t s, gaspi_timeout_t t)
{
	CHECK(!l && !r && !out && !state && !n && !s && !t);
	return GASPI_ERROR;
}

static void bad_calls(long *m)
{
	gaspi_notification_id_t id;
	gaspi_atomic_value_t old;
	gaspi_uchar node;
	GIVES(GASPI_ERR_INV_NOTIF_ID, gaspi_notify_waitsome(0, 65535, 2, &id, GASPI_TEST));
	GIVES(GASPI_ERR_INV_NOTIF_ID, gaspi_notify_waitsome(0, 1, -1, &id, GASPI_TEST));
	GIVES(GASPI_ERR_NULLPTR, gaspi_notify_waitsome(0, 0, 1, NULL, GASPI_TEST));
	GIVES(GASPI_ERR_INV_NOTIF_ID, gaspi_notify_reset(0, 65536, NULL));
	GIVES(GASPI_ERR_UNALIGN_OFF, gaspi_atomic_fetch_add(0, 12, next, 1, &old, GASPI_BLOCK));
	GIVES(GASPI_ERR_INV_REM_OFF, gaspi_atomic_compare_swap(0, size, next, 0, 1, &old, GASPI_BLOCK));
	GIVES(GASPI_ERR_NULLPTR, gaspi_atomic_fetch_add(0, 8, next, 1, NULL, GASPI_BLOCK));
	GIVES(GASPI_ERR_NULLPTR, gaspi_proc_num(NULL));
	GIVES(GASPI_ERR_NULLPTR, gaspi_group_ranks(GASPI_GROUP_ALL, NULL));
	GIVES(GASPI_ERR_NULLPTR, gaspi_segment_bind(1, NULL, 8, 0));
	GIVES(GASPI_ERR_INV_SEGSIZE, gaspi_segment_bind(1, m, -1, 0));
	GIVES(GASPI_ERR_MEMALLOC, gaspi_segment_alloc(1, -1, GASPI_ALLOC_DEFAULT));
	GIVES(GASPI_ERROR, gaspi_segment_list(2, (gaspi_segment_id_t[2]){0}));
	GIVES(GASPI_ERROR, gaspi_allreduce(m, m, 1, GASPI_OP_SUM, 6, GASPI_GROUP_ALL, GASPI_BLOCK));
	GIVES(GASPI_ERR_INV_NUM, gaspi_allreduce(m, m, -1, GASPI_OP_SUM, GASPI_TYPE_LONG, GASPI_GROUP_ALL, GASPI_BLOCK));
	GIVES(GASPI_ERR_INV_SIZE, gaspi_allreduce_user(m, m, 2, 1ul << 63, unused, NULL, GASPI_GROUP_ALL, GASPI_BLOCK));
	GIVES(GASPI_ERR_NULLPTR, gaspi_allreduce_user(m, m, 1, 8, NULL, NULL, GASPI_GROUP_ALL, GASPI_BLOCK));
	GIVES(GASPI_ERR_ENV, gaspi_numa_socket(&node));
	GIVES(GASPI_ERR_INITED, gaspi_proc_init(GASPI_BLOCK));
}

int main(void)
{
	refused_outside_a_session();
	gaspi_config_t config;
	OK(gaspi_config_get(&config));
	config.queue_num = 17;
	GIVES(GASPI_ERR_CONFIG, gaspi_config_set(config));
	ANSWERS(gaspi_number_t, 8, gaspi_queue_num);
	config.queue_num = 8;
	config.transfer_size_max = most;
	OK(gaspi_config_set(config));
	start();
	GIVES(GASPI_ERR_INITED, gaspi_config_set(config));

	long *m = create(0, size);
	m[0] = -1;
	bad_posts();
	bad_calls(m);
	barrier();
	for (size_t i = 1; i < size / sizeof *m; i++)
		CHECK(m[i] == 0);

	create(1, size);
	OK(gaspi_segment_delete(1));
	GIVES(GASPI_ERR_INV_LOC_OFF, gaspi_write(1, 0, next, 0, 0, 8, 0, GASPI_BLOCK));
	barrier();
	OK(gaspi_read(0, 0, next, 1, 0, 8, 0, GASPI_BLOCK));
	GIVES(GASPI_ERROR, gaspi_wait(0, GASPI_BLOCK));
	CHECK(m[0] == -1);
	barrier();
	OK(gaspi_proc_term(GASPI_BLOCK));
	refused_outside_a_session();
}
