#include <pthread.h>
#include <sched.h>

#include <GASPI_Threads.h>

#include "check.h"

enum { team = 3, rounds = 300, large = 1 << 20 };

static int arrivals;

static void *member(void *unused)
{
	gaspi_int id;
	gaspi_atomic_value_t old;
	OK(gaspi_threads_register(&id));
	ANSWERS(gaspi_int, id, gaspi_threads_get_tid);
	__atomic_add_fetch(&arrivals, 1, __ATOMIC_RELAXED);
	gaspi_threads_sync();
	CHECK(arrivals == team && id < team);
	for (int i = 0; i < rounds; i++) {
		OK(gaspi_atomic_fetch_add(0, 0, next, 1, &old, GASPI_BLOCK));
		OK(gaspi_notify(0, next, id * rounds + i, i + 1, 0, GASPI_BLOCK));
		OK(gaspi_wait(0, GASPI_BLOCK));
		CHECK(await(0, id * rounds + i) == i + 1u);
	}
	OK(gaspi_threads_sync_all(GASPI_GROUP_ALL, GASPI_BLOCK));
	CHECK(memory_of(0)[0] == team * rounds);
	return unused;
}

static int copies, stop;

// The segment comes and goes under these calls. They may fail, but must not touch memory that has gone.
static void *copy(void *unused)
{
	gaspi_notification_id_t id;
	while (!__atomic_load_n(&stop, __ATOMIC_RELAXED)) {
		if (gaspi_write_notify(1, 0, me, 1, large, large, 0, 1, 1, GASPI_BLOCK) == GASPI_SUCCESS)
			__atomic_add_fetch(&copies, 1, __ATOMIC_RELAXED);
		else
			sched_yield();
		gaspi_notify_waitsome(1, 1, 1000, &id, GASPI_TEST);
		gaspi_wait(1, GASPI_BLOCK);
	}
	return unused;
}

static void delete_under_a_copy(void)
{
	pthread_t copier;
	CHECK(pthread_create(&copier, NULL, copy, NULL) == 0);
	for (int i = 0; i < 20; i++) {
		OK(gaspi_segment_alloc(1, 2 * large, GASPI_ALLOC_DEFAULT));
		for (int before = __atomic_load_n(&copies, __ATOMIC_RELAXED); __atomic_load_n(&copies, __ATOMIC_RELAXED) == before;)
			usleep(100);
		OK(gaspi_segment_delete(1));
	}
	__atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
	CHECK(pthread_join(copier, NULL) == 0);
}

int main(void)
{
	gaspi_int cores;
	start();
	create(0, 8);
	OK(gaspi_threads_get_num_cores(&cores));
	CHECK(cores >= 1);
	ANSWERS(gaspi_int, cores, gaspi_threads_init);
	OK(gaspi_threads_term());
	GIVES(GASPI_ERR_NOINIT, gaspi_threads_get_total(&cores));
	OK(gaspi_threads_init_user(team));
	ANSWERS(gaspi_int, team, gaspi_threads_get_total);
	for (int i = 1; i < team; i++)
		OK(gaspi_threads_run(member, NULL));
	member(NULL);
	if (me == 0)
		delete_under_a_copy();
	// The team may still be using segment 0, so there is no term.
}
