// Ending. Programs leave a thread listening while they call gaspi_proc_term and exit, and have it abort on any error,
// since GPI-2 never wakes it. Others join such a thread afterwards. So its call fails, but only if the process stays.
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "entry.h"

static bool ended, exiting;
static __thread bool ended_it;

static void note_exit(void)
{
	YONDER_STORE(exiting, true);
}

static void watch_for_exit(void)
{
	atexit(note_exit);
}

ENTRY(proc_term, gaspi_timeout_t timeout)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, watch_for_exit);
	ended_it = true;
	YONDER_STORE(ended, true);
	return yonder_gaspi_proc_term(timeout);
}

gaspi_return_t yonder_gaspi_linger(gaspi_timeout_t timeout, gaspi_return_t code)
{
	if (code != GASPI_ERR_NOINIT || timeout != GASPI_BLOCK || !YONDER_LOAD(ended) || ended_it)
		return code;
	for (struct timespec left = {.tv_sec = 1}; nanosleep(&left, &left) != 0;)
		continue;
	while (YONDER_LOAD(exiting))
		pause();
	return code;
}
