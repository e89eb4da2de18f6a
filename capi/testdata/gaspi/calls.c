// Every call that succeeds, with its effect.
#include "check.h"

enum { words = 64, word = sizeof(long), depth = 20 };

static void configure(void)
{
	gaspi_config_t config;
	OK(gaspi_config_get(&config));
	CHECK(config.logger == 1 && config.sn_port == 12121 && config.sn_timeout == 30000 && config.network == GASPI_ETHERNET);
	CHECK(config.dev_config.params.tcp.port == 19000 && config.netdev_id == -1 && config.queue_depth == 1024 && config.qp_count == 8);
	CHECK(config.passive_queue_size_max == 1024 && config.allreduce_buf_size == 2040 && !config.user_defined);
	config.queue_size_max = depth;
	config.queue_num = 3;
	config.group_max = 5;
	config.segment_max = 6;
	config.transfer_size_max = 7000;
	config.notification_num = 800;
	config.passive_transfer_size_max = 900;
	config.allreduce_elem_max = 10;
	config.rw_list_elem_max = 11;
	config.build_infrastructure = GASPI_TOPOLOGY_DYNAMIC;
	OK(gaspi_config_set(config));
}

static void limits(void)
{
	ANSWERS(gaspi_number_t, depth, gaspi_queue_size_max);
	ANSWERS(gaspi_number_t, 3, gaspi_queue_num);
	ANSWERS(gaspi_number_t, 16, gaspi_queue_max);
	ANSWERS(gaspi_number_t, 5, gaspi_group_max);
	ANSWERS(gaspi_number_t, 6, gaspi_segment_max);
	ANSWERS(gaspi_size_t, 0, gaspi_transfer_size_min);
	ANSWERS(gaspi_size_t, 7000, gaspi_transfer_size_max);
	ANSWERS(gaspi_number_t, 800, gaspi_notification_num);
	ANSWERS(gaspi_size_t, 1, gaspi_passive_transfer_size_min);
	ANSWERS(gaspi_size_t, 900, gaspi_passive_transfer_size_max);
	ANSWERS(gaspi_number_t, 10, gaspi_allreduce_elem_max);
	ANSWERS(gaspi_size_t, 80, gaspi_allreduce_buf_size);
	ANSWERS(gaspi_number_t, 11, gaspi_rw_list_elem_max);
	ANSWERS(gaspi_number_t, GASPI_TOPOLOGY_DYNAMIC, gaspi_build_infrastructure);
	ANSWERS(gaspi_atomic_value_t, -1, gaspi_atomic_max);
	ANSWERS(gaspi_network_t, GASPI_ETHERNET, gaspi_network_type);
	ANSWERS(float, 1.6f, gaspi_version);
}

static void machine(void)
{
	gaspi_time_t before, after;
	gaspi_cycles_t first, last;
	gaspi_float megahertz;
	OK(gaspi_cpu_frequency(&megahertz));
	OK(gaspi_time_get(&before));
	OK(gaspi_time_ticks(&first));
	usleep(5000);
	gaspi_delay();
	OK(gaspi_time_ticks(&last));
	OK(gaspi_time_get(&after));
	CHECK(after - before > 4.9f && (last - first) / megahertz > 4900);

	char name[16];
	OK(gaspi_machine_type(name));
	CHECK(!strcmp(name, "x86_64") || !strcmp(name, "aarch64"));
	ANSWERS(gaspi_rank_t, me, gaspi_proc_local_rank);
	ANSWERS(gaspi_rank_t, ranks, gaspi_proc_local_num);
	GIVES(access("/sys/devices/system/node/node0", F_OK) ? GASPI_ERROR : GASPI_SUCCESS, gaspi_set_socket_affinity(0));

	gaspi_string_t text;
	OK(gaspi_print_error(GASPI_QUEUE_FULL, &text));
	CHECK(strstr(text, "full") && !strcmp(text, gaspi_error_str(GASPI_QUEUE_FULL)));
	free(text);
	OK(gaspi_pcontrol(NULL));
}

static void peers(void)
{
	gaspi_state_t states[ranks];
	memset(states, 1, sizeof states);
	OK(gaspi_connect(next, GASPI_BLOCK));
	OK(gaspi_proc_ping(next, GASPI_BLOCK));
	OK(gaspi_disconnect(next, GASPI_BLOCK));
	OK(gaspi_state_vec_get(states));
	CHECK(states[0] == GASPI_STATE_HEALTHY && states[ranks - 1] == GASPI_STATE_HEALTHY);
}

static gaspi_return_t shift_in(void *left, void *right, void *result, void *state, gaspi_number_t count, gaspi_size_t size,
	gaspi_timeout_t timeout)
{
	CHECK(count == 2 && size == sizeof(short) && timeout == GASPI_BLOCK && *(int *)state == 42);
	short *l = left, *r = right, *out = result; // a number and its length in bits
	out[0] = l[0] << r[1] | r[0];
	out[1] = l[1] + r[1];
	return GASPI_SUCCESS;
}

#define REDUCES(type, datatype, operation, mine, want) do { \
	type source[2] = {mine, 1}, result[3] = {0, 0, 9}; \
	OK(gaspi_allreduce(source, result, 2, operation, datatype, GASPI_GROUP_ALL, GASPI_BLOCK)); \
	CHECK(result[0] == (type)(want) && result[1] == (type)(operation == GASPI_OP_SUM ? ranks : 1) && result[2] == 9); \
} while (0)

static void collectives(void)
{
	REDUCES(int, GASPI_TYPE_INT, GASPI_OP_MIN, me - 1, -1);
	REDUCES(unsigned, GASPI_TYPE_UINT, GASPI_OP_MAX, me - 1, -1);
	REDUCES(long, GASPI_TYPE_LONG, GASPI_OP_MIN, me - 1, -1);
	REDUCES(unsigned long, GASPI_TYPE_ULONG, GASPI_OP_MAX, me - 1, -1);
	REDUCES(float, GASPI_TYPE_FLOAT, GASPI_OP_SUM, 0.5, ranks * 0.5);
	REDUCES(double, GASPI_TYPE_DOUBLE, GASPI_OP_SUM, me, ranks * (ranks - 1) / 2);
	short bit[2] = {me == 0, 1}, bits[2];
	OK(gaspi_allreduce_user(bit, bits, 2, sizeof(short), shift_in, &(int){42}, GASPI_GROUP_ALL, GASPI_BLOCK));
	CHECK(bits[0] == 1 << (ranks - 1) && bits[1] == ranks);

	gaspi_group_t alike;
	gaspi_rank_t members[ranks];
	int count = 0, sum;
	OK(gaspi_group_create(&alike));
	for (int rank = me % 2; rank < ranks; rank += 2, count++)
		OK(gaspi_group_add(alike, rank));
	OK(gaspi_group_commit(alike, GASPI_BLOCK));
	ANSWERS(gaspi_number_t, count, gaspi_group_size, alike);
	OK(gaspi_group_ranks(alike, members));
	CHECK(members[me / 2] == me);
	OK(gaspi_allreduce(&(int){1}, &sum, 1, GASPI_OP_SUM, GASPI_TYPE_INT, alike, GASPI_BLOCK));
	CHECK(sum == count);
	ANSWERS(gaspi_number_t, 2, gaspi_group_num);
	OK(gaspi_group_delete(alike));
	ANSWERS(gaspi_number_t, 1, gaspi_group_num);
}

static long value(int rank, int i)
{
	return 1000 * (rank + 1) + i;
}

// Words 0 to 7 of segment s are sources. Each kind of post lands in words of its own.
static void transfers(gaspi_segment_id_t s)
{
	long *m = memory_of(s);
	for (int i = 0; i < 8; i++)
		m[i] = value(me, i);
	barrier();
	gaspi_segment_id_t ids[] = {s, s, s};
	gaspi_offset_t sources[] = {0, word, 5 * word};
	gaspi_size_t sizes[] = {word, 0, 2 * word};
#define AT(i) (gaspi_offset_t[]){(i) * word, 0, ((i) + 1) * word}
	OK(gaspi_write(s, word, next, s, 10 * word, 2 * word, 1, GASPI_TEST));
	OK(gaspi_write_list(3, ids, sources, next, ids, AT(12), sizes, 1, GASPI_BLOCK));
	OK(gaspi_notify(s, next, 799, 5, 1, GASPI_BLOCK));
	OK(gaspi_write_notify(s, 3 * word, next, s, 15 * word, word, 1, 6, 1, GASPI_BLOCK));
	OK(gaspi_write_list_notify(3, ids, sources, next, ids, AT(16), sizes, s, 2, 7, 1, GASPI_BLOCK));
	OK(gaspi_write_notify(s, 0, next, s, 19 * word, 0, 3, 8, 1, GASPI_BLOCK));
	OK(gaspi_write(s, 0, next, s, 19 * word, 0, 1, GASPI_BLOCK));
	ANSWERS(gaspi_number_t, 8, gaspi_queue_size, 1);
	CHECK(await(s, 799) == 5 && m[10] == value(previous, 1) && m[11] == value(previous, 2));
	CHECK(m[12] == value(previous, 0) && m[14] == value(previous, 6));
	CHECK(await(s, 1) == 6 && m[15] == value(previous, 3));
	CHECK(await(s, 2) == 7 && m[16] == value(previous, 0) && m[18] == value(previous, 6));
	CHECK(await(s, 3) == 8 && m[19] == 0);

	OK(gaspi_read_notify(s, 20 * word, next, s, 4 * word, word, 4, 2, GASPI_BLOCK));
	CHECK(await(s, 4) == 1 && m[20] == value(next, 4));
	OK(gaspi_read_list_notify(3, ids, AT(21), next, ids, sources, sizes, s, 5, 2, GASPI_BLOCK));
	CHECK(await(s, 5) == 1 && m[21] == value(next, 0) && m[23] == value(next, 6));
	OK(gaspi_read(s, 24 * word, next, s, 7 * word, word, 2, GASPI_BLOCK));
	OK(gaspi_read_list(3, ids, AT(25), next, ids, sources, sizes, 2, GASPI_BLOCK));
	OK(gaspi_wait(2, GASPI_BLOCK));
	CHECK(m[24] == value(next, 7) && m[25] == value(next, 0) && m[27] == value(next, 6) && m[28] == 0);
	OK(gaspi_wait(1, GASPI_BLOCK));
	ANSWERS(gaspi_number_t, 0, gaspi_queue_size, 1);

	gaspi_atomic_value_t old;
	OK(gaspi_atomic_fetch_add(s, 30 * word, 0, 3, &old, GASPI_BLOCK));
	CHECK(old % 3 == 0 && old < 3ul * ranks);
	OK(gaspi_atomic_compare_swap(s, 0, next, 1, 2, &old, GASPI_BLOCK));
	CHECK((long)old == value(next, 0));
	OK(gaspi_atomic_compare_swap(s, 31 * word, next, 0, me + 1, &old, GASPI_BLOCK));
	barrier();
	CHECK(old == 0 && m[0] == value(me, 0) && m[31] == previous + 1 && m[30] == (me ? 0 : 3 * ranks));
}

static void segments(void)
{
	static long used[words], bound[words];
	create(0, words * word);
	OK(gaspi_segment_use(1, used, sizeof used, GASPI_GROUP_ALL, GASPI_BLOCK, 0));
	OK(gaspi_segment_bind(4, bound, sizeof bound, 0));
	OK(gaspi_segment_alloc(5, words * word + me, GASPI_ALLOC_DEFAULT));
	for (int rank = 0; rank < ranks; rank++) {
		OK(gaspi_segment_register(4, rank, GASPI_BLOCK));
		OK(gaspi_segment_register(5, rank, GASPI_BLOCK));
	}
	barrier();
	CHECK(memory_of(1) == used && memory_of(4) == bound);
	ANSWERS(gaspi_size_t, words * word + next, gaspi_segment_size, 5, next);
	ANSWERS(gaspi_segment_id_t, 2, gaspi_segment_avail_local);
	gaspi_segment_id_t ids[4];
	OK(gaspi_segment_list(4, ids));
	CHECK(!memcmp(ids, "\0\1\4\5", 4));
	for (int i = 0; i < 4; i++)
		transfers(ids[i]);
	OK(gaspi_segment_delete(5));
	ANSWERS(gaspi_number_t, 3, gaspi_segment_num);
}

static void notifications(void)
{
	gaspi_notification_id_t found = 77;
	OK(gaspi_notify_waitsome(0, 0, 0, &found, GASPI_BLOCK));
	GIVES(GASPI_TIMEOUT, gaspi_notify_waitsome(0, 0, 800, &found, GASPI_TEST));
	GIVES(GASPI_TIMEOUT, gaspi_notify_waitsome(0, 0, 800, &found, 2));
	CHECK(found == 77);
	barrier();
	if (me == 0)
		usleep(30000); // so that the next rank is asleep
	OK(gaspi_notify(0, next, 400, 1, 0, GASPI_BLOCK));
	OK(gaspi_notify(0, next, 500, 1, 0, GASPI_BLOCK));
	OK(gaspi_notify(0, next, 600, 1, 0, GASPI_BLOCK));
	OK(gaspi_notify_waitsome(0, 450, 100, &found, GASPI_BLOCK));
	while (gaspi_notify_waitsome(0, 600, 1, &found, GASPI_TEST) == GASPI_TIMEOUT)
		;
	OK(gaspi_notify_reset(0, 400, NULL));
	OK(gaspi_notify_waitsome(0, 100, 700, &found, GASPI_TEST));
	CHECK(found == 500);
	ANSWERS(gaspi_notification_t, 0, gaspi_notify_reset, 0, 400);

	OK(gaspi_notify_reset(0, 500, NULL));
	OK(gaspi_notify_reset(0, 600, NULL));
	for (gaspi_notification_id_t id = 800; id--;) {
		OK(gaspi_notify(0, me, id, 1, 0, GASPI_BLOCK));
		OK(gaspi_wait(0, GASPI_BLOCK));
		OK(gaspi_notify_waitsome(0, 0, 800, &found, GASPI_TEST));
		CHECK(found == id);
	}
	barrier();
}

// Posts on segment 0 may stay in C, and those on segment 1 cannot. They fill one queue together.
static void queues(void)
{
	gaspi_queue_id_t queue;
	OK(gaspi_queue_create(&queue, GASPI_BLOCK));
	CHECK(queue == 3);
	for (int mixed = 0; mixed < 2; mixed++) {
		for (int i = 0; i < depth; i++)
			OK(gaspi_write(0, 0, next, mixed && i >= depth / 2, 40 * word, word, queue, GASPI_BLOCK));
		GIVES(GASPI_QUEUE_FULL, gaspi_write(0, 0, next, 0, 40 * word, word, queue, GASPI_BLOCK));
		ANSWERS(gaspi_number_t, depth, gaspi_queue_size, queue);
		OK(mixed ? gaspi_queue_purge(queue, GASPI_BLOCK) : gaspi_wait(queue, GASPI_BLOCK));
		ANSWERS(gaspi_number_t, 0, gaspi_queue_size, queue);
	}
	OK(gaspi_queue_delete(queue));
	GIVES(GASPI_ERR_INV_QUEUE, gaspi_write(0, 0, next, 0, 0, word, queue, GASPI_BLOCK));
}

static void passive(void)
{
	gaspi_rank_t sender;
	if (me == 0) {
		for (int i = 1; i < ranks; i++) {
			OK(gaspi_passive_receive(0, 50 * word, &sender, word, GASPI_BLOCK));
			CHECK(memory_of(0)[50] == value(sender, 2));
		}
	} else {
		OK(gaspi_passive_send(0, 2 * word, 0, word, GASPI_BLOCK));
	}
	GIVES(GASPI_TIMEOUT, gaspi_passive_send(0, 0, me, word, 1));
	OK(gaspi_passive_queue_purge(GASPI_BLOCK));
	GIVES(GASPI_TIMEOUT, gaspi_passive_receive(0, 0, &sender, word, 1));
}

static unsigned long counted(const char *wanted)
{
	gaspi_number_t count, level;
	OK(gaspi_statistic_counter_max(&count));
	for (gaspi_statistic_counter_t counter = 0; counter < count; counter++) {
		gaspi_statistic_argument_t argument;
		gaspi_string_t name, description;
		unsigned long value;
		OK(gaspi_statistic_counter_info(counter, &argument, &name, &description, &level));
		if (!strcmp(name, wanted)) {
			OK(gaspi_statistic_counter_get(counter, 0, &value));
			OK(gaspi_statistic_counter_reset(counter));
			return value;
		}
	}
	CHECK(!"there is such a counter");
}

static void statistics(void)
{
	const char *names[] = {"bytes_written", "bytes_read", "num_write", "num_write_notify", "num_read", "num_read_notify", "num_wait"};
	const unsigned long want[] = {1 + 2 * 2, 3 * 3 + 4 * 4, 1, 2, 3, 4, 10};
	for (int i = 0; i < 7; i++)
		CHECK(counted(names[i]) > 0);
	for (int level = 0; level < 2; level++) {
		OK(gaspi_statistic_verbosity_level(level));
		for (int i = 0; i < 10; i++) {
			OK(i < 1   ? gaspi_write(0, 0, next, 0, 60 * word, 1, 0, GASPI_BLOCK)
			   : i < 3 ? gaspi_write_notify(0, 0, next, 0, 60 * word, 2, 9, 1, 0, GASPI_BLOCK)
			   : i < 6 ? gaspi_read(0, 61 * word, next, i % 2, 0, 3, 0, GASPI_BLOCK)
			           : gaspi_read_notify(0, 61 * word, next, 0, 0, 4, 9, 0, GASPI_BLOCK));
			OK(gaspi_wait(0, GASPI_BLOCK));
		}
		for (int i = 0; i < 7; i++)
			CHECK(counted(names[i]) == level * want[i]);
	}
}

int main(void)
{
	configure();
	limits();
	ANSWERS(gaspi_number_t, 0, gaspi_initialized);
	start();
	ANSWERS(gaspi_number_t, 1, gaspi_initialized);
	limits();
	machine();
	peers();
	collectives();
	segments();
	notifications();
	queues();
	passive();
	statistics();
	barrier();
	OK(gaspi_proc_term(GASPI_BLOCK));
	ANSWERS(gaspi_number_t, 0, gaspi_initialized);

	start();
	ANSWERS(gaspi_number_t, 0, gaspi_segment_num);
	CHECK(counted("num_write") == 0);
	create(0, words * word);
	transfers(0);
	OK(gaspi_proc_term(GASPI_BLOCK));
}
