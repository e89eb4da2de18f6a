// Operations on memory that this process has mapped, done without entering Go. Each returns false if it cannot be
// done here, for whatever reason. The caller then hands the whole call to Go, which does it or says what is wrong.
//
//	struct yonder_thread *self = yonder_enter();
//	const struct yonder_remote *r = ...;    // load it from a table with YONDER_LOAD
//	bool done = r && yonder_put(r, offset, source, size);
//	yonder_exit(self);
//
// Whoever takes an entry out of such a table calls yonder_quiesce before freeing it or unmapping its memory.
#ifndef YONDER_DIRECT_H
#define YONDER_DIRECT_H

#include <stdbool.h>
#include <string.h>

#include "layout.h"

#define YONDER_LOAD(word) __atomic_load_n(&(word), __ATOMIC_SEQ_CST)
#define YONDER_STORE(word, value) __atomic_store_n(&(word), value, __ATOMIC_SEQ_CST)

// A region as this rank reaches it: see expose in direct.go.
struct yonder_remote {
	char *memory; // NULL unless it is mapped
	size_t size;
	struct yonder_region_header *header;
	const uint32_t *gate; // not zero if the rank has failed, or a direct operation would overtake earlier writes
	int rank;
};

struct yonder_thread {
	uint64_t phase; // odd between yonder_enter and yonder_exit
	struct yonder_thread *next;
	bool taken;
	uint64_t counts[8]; // of GASPI's direct operations; only this thread writes them
};

extern __thread struct yonder_thread *yonder_self __attribute__((tls_model("initial-exec")));
struct yonder_thread *yonder_enrol(void);

// Returns once every thread that was between yonder_enter and yonder_exit has left.
void yonder_quiesce(void);

// Sums one of the counts over all threads, past and present.
uint64_t yonder_count(int counter);

// Until yonder_exit, the caller must not wait, enter again or call Go. The exchange keeps its loads from the tables
// behind the store, so that either it misses a removed entry or yonder_quiesce sees it inside.
static inline struct yonder_thread *yonder_enter(void)
{
	struct yonder_thread *self = yonder_self;
	if (__builtin_expect(!self, 0))
		self = yonder_enrol();
	__atomic_exchange_n(&self->phase, self->phase + 1, __ATOMIC_SEQ_CST);
	return self;
}

static inline void yonder_exit(struct yonder_thread *self)
{
	__atomic_store_n(&self->phase, self->phase + 1, __ATOMIC_RELEASE);
}

static inline bool yonder_holds(const struct yonder_remote *r, size_t offset, size_t size)
{
	return offset <= r->size && size <= r->size - offset;
}

// Whether the owner still has the region. Reads of a freed one give zeros, so a reader asks afterwards.
static inline bool yonder_live(const struct yonder_remote *r)
{
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return YONDER_LOAD(r->header->live);
}

// Returns where size bytes at offset lie, or NULL if they cannot be touched directly now.
static inline void *yonder_reach(const struct yonder_remote *r, size_t offset, size_t size)
{
	if (!r->memory || !yonder_holds(r, offset, size) || YONDER_LOAD(*r->gate) || !YONDER_LOAD(r->header->live))
		return NULL;
	return r->memory + offset;
}

// yonder_reach for an atomic, which must be aligned. Use __ATOMIC_SEQ_CST on the word, and then ask yonder_watched.
static inline void *yonder_word(const struct yonder_remote *r, size_t offset, size_t width)
{
	void *word = yonder_reach(r, offset, width);
	return (uintptr_t)word % width ? NULL : word;
}

// Whether the owner sleeps until a word changes. If so, call yonder_nudge(r->rank), after yonder_exit.
static inline bool yonder_watched(const struct yonder_remote *r)
{
	return YONDER_LOAD(r->header->watchers);
}

static inline void yonder_copy(void *to, const void *from, size_t size)
{
	if (size == 8)
		memmove(to, from, 8); // inlined
	else
		memmove(to, from, size);
}

static inline bool yonder_put(const struct yonder_remote *r, size_t offset, const void *source, size_t size)
{
	void *target = yonder_reach(r, offset, size);
	if (target)
		yonder_copy(target, source, size);
	return target;
}

static inline bool yonder_get(const struct yonder_remote *r, size_t offset, void *target, size_t size)
{
	const void *source = yonder_reach(r, offset, size);
	if (source)
		yonder_copy(target, source, size);
	return source && yonder_live(r);
}

#endif
