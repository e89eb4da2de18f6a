//go:build linux

#include "direct.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

__thread struct yonder_thread *yonder_self;

// The list only grows, so it is walked without a lock. A thread that ends leaves its entry to a later one.
static struct yonder_thread *threads;
static pthread_mutex_t enrolling = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t ending;

enum { own_lines = 128 };
_Static_assert(sizeof(struct yonder_thread) <= own_lines, "an entry fits its lines");

static void resign(void *entry)
{
	yonder_self = NULL;
	YONDER_STORE(((struct yonder_thread *)entry)->taken, false);
}

static void out_of(const char *what)
{
	fprintf(stderr, "yonder: out of %s\n", what);
	abort();
}

struct yonder_thread *yonder_enrol(void)
{
	pthread_mutex_lock(&enrolling);
	if (!threads && pthread_key_create(&ending, resign) != 0)
		out_of("thread-specific keys");
	struct yonder_thread *t = threads;
	while (t && YONDER_LOAD(t->taken))
		t = t->next;
	if (!t) {
		if (!(t = aligned_alloc(own_lines, own_lines)))
			out_of("memory");
		*t = (struct yonder_thread){.next = threads};
		YONDER_STORE(threads, t);
	}
	YONDER_STORE(t->taken, true);
	pthread_mutex_unlock(&enrolling);
	pthread_setspecific(ending, t);
	return yonder_self = t;
}

void yonder_quiesce(void)
{
	for (struct yonder_thread *t = YONDER_LOAD(threads); t; t = t->next) {
		uint64_t phase = YONDER_LOAD(t->phase);
		while (phase % 2 && YONDER_LOAD(t->phase) == phase)
			sched_yield();
	}
}

uint64_t yonder_count(int counter)
{
	uint64_t sum = 0;
	for (struct yonder_thread *t = YONDER_LOAD(threads); t; t = t->next)
		sum += YONDER_LOAD(t->counts[counter]);
	return sum;
}
