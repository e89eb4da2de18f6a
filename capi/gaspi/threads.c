#define _GNU_SOURCE
#include <limits.h>
#include <pthread.h>
#include <sched.h>

#include "entry.h"

static struct {
	pthread_mutex_t lock;
	pthread_cond_t passed;
	int size, registered, arrived;
	unsigned round;
	gaspi_return_t outcome; // of the last round
} team = {.lock = PTHREAD_MUTEX_INITIALIZER, .passed = PTHREAD_COND_INITIALIZER};

static __thread int own_id = -1;

ENTRY(threads_get_num_cores, gaspi_int *count)
{
	cpu_set_t allowed[16];
	if (sched_getaffinity(0, sizeof allowed, allowed) != 0)
		return GASPI_ERROR;
	return ANSWER(count, CPU_COUNT_S(sizeof allowed, allowed));
}

static gaspi_return_t resize(int size)
{
	YONDER_STORE(team.registered, 0);
	YONDER_STORE(team.size, size);
	return GASPI_SUCCESS;
}

ENTRY(threads_init, gaspi_int *count)
{
	gaspi_return_t code = pgaspi_threads_get_num_cores(count);
	return code == GASPI_SUCCESS ? resize(*count) : code;
}

ENTRY(threads_init_user, unsigned int count)
{
	return count < 1 || count > INT_MAX ? GASPI_ERR_INV_NUM : resize(count);
}

ENTRY(threads_term, void)
{
	return resize(0);
}

ENTRY(threads_get_total, gaspi_int *count)
{
	int size = YONDER_LOAD(team.size);
	return size ? ANSWER(count, size) : GASPI_ERR_NOINIT;
}

ENTRY(threads_run, void *(*function)(void *), void *argument)
{
	pthread_t thread;
	if (!function)
		return GASPI_ERR_NULLPTR;
	if (pthread_create(&thread, NULL, function, argument) != 0)
		return GASPI_ERROR;
	pthread_detach(thread);
	return GASPI_SUCCESS;
}

ENTRY(threads_register, gaspi_int *id)
{
	return ANSWER(id, own_id = __atomic_fetch_add(&team.registered, 1, __ATOMIC_SEQ_CST));
}

ENTRY(threads_get_tid, gaspi_int *id)
{
	return own_id < 0 ? GASPI_ERR_NOINIT : ANSWER(id, own_id);
}

// The last thread to arrive stands for the team in the group's barrier, if there is one, and all return its result.
static gaspi_return_t meet(const gaspi_group_t *group, gaspi_timeout_t timeout)
{
	pthread_mutex_lock(&team.lock);
	unsigned round = team.round;
	if (++team.arrived >= YONDER_LOAD(team.size)) {
		team.outcome = group ? pgaspi_barrier(*group, timeout) : GASPI_SUCCESS;
		team.arrived = 0;
		team.round++;
		pthread_cond_broadcast(&team.passed);
	}
	while (team.round == round)
		pthread_cond_wait(&team.passed, &team.lock);
	gaspi_return_t outcome = team.outcome;
	pthread_mutex_unlock(&team.lock);
	return outcome;
}

ENTRY_RETURNING(void, threads_sync, void)
{
	meet(NULL, GASPI_BLOCK);
}

ENTRY(threads_sync_all, gaspi_group_t group, gaspi_timeout_t timeout)
{
	return meet(&group, timeout);
}
