// How libGPI2.so defines its functions.
#ifndef YONDER_GASPI_ENTRY_H
#define YONDER_GASPI_ENTRY_H

#include "GASPI_Ext.h"
#include "GASPI_Threads.h"
#include "PGASPI.h"
#include "libyonder.h"

// Begins the definition of pgaspi_NAME, and makes gaspi_NAME a weak alias of it, which a profiler may replace.
#define ENTRY_RETURNING(type, name, ...) \
	type gaspi_##name(__VA_ARGS__) __attribute__((weak, alias("pgaspi_" #name))); \
	type pgaspi_##name(__VA_ARGS__)
#define ENTRY(...) ENTRY_RETURNING(gaspi_return_t, __VA_ARGS__)

// Returns a value through a pointer that may be NULL.
#define ANSWER(out, value) ((out) ? (*(out) = (value), GASPI_SUCCESS) : GASPI_ERR_NULLPTR)

static inline bool initialized(void)
{
	return YONDER_LOAD(yonder_gaspi.initialized);
}

// Passes on the result of a wait for any rank, which another thread's gaspi_proc_term may have cut short: see lifetime.c.
__attribute__((visibility("hidden"))) gaspi_return_t yonder_gaspi_linger(gaspi_timeout_t timeout, gaspi_return_t code);

static inline gaspi_config_t configuration(void)
{
	if (initialized())
		return yonder_gaspi.config;
	gaspi_config_t config;
	yonder_gaspi_config_get(&config);
	return config;
}

// The result is valid until yonder_exit.
static inline const struct yonder_gaspi_segment *find_segment(gaspi_segment_id_t id, uint32_t rank)
{
	struct yonder_gaspi_segment **holders = YONDER_LOAD(yonder_gaspi.segments[id]);
	return holders && rank < yonder_gaspi.size ? YONDER_LOAD(holders[rank]) : NULL;
}

static inline void count_up(struct yonder_thread *self, int counter, uint64_t by)
{
	if (YONDER_LOAD(yonder_gaspi.verbosity))
		__atomic_store_n(&self->counts[counter], self->counts[counter] + by, __ATOMIC_RELAXED);
}

static inline void relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

#endif
