//go:build linux

// Keeps Go's runtime and the program out of each other's way: floating-point modes, SIGURG and address space.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "float_mode.h"

void crosscall2(void (*function)(void *), void *arguments, int size, size_t context);

// A thread's first call into Go unblocks the signals that Go handles, for good.
static __thread bool has_entered __attribute__((tls_model("initial-exec")));

// Every exported function enters Go through this, since main.go renames cgo's own way in.
void yonder_crosscall(void (*function)(void *), void *arguments, int size, size_t context)
{
	unsigned mode = get_mode();
	if (__builtin_expect(is_default_mode(mode) && has_entered, 1)) {
		crosscall2(function, arguments, size, context);
		return;
	}
	sigset_t mask;
	bool first = !has_entered && pthread_sigmask(SIG_SETMASK, NULL, &mask) == 0;
	has_entered = true;
	set_mode(default_mode);
	crosscall2(function, arguments, size, context);
	set_mode(mode);
	if (first)
		pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

// Go reserves most of this for tables that it barely touches. With less it fails in many ways, over many lines.
static void require_address_space(void)
{
	const size_t needed = (size_t)1100 << 20;
	struct rlimit limit;
	if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
		return;
	void *trial = mmap(NULL, needed, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (trial == MAP_FAILED) {
		fprintf(stderr, "yonder: the address-space limit of %llu MiB is too low, since Go's runtime needs %zu MiB or more: raise ulimit -v\n",
			(unsigned long long)limit.rlim_cur >> 20, needed >> 20);
		_exit(1);
	}
	munmap(trial, needed);
}

static unsigned programs_mode;
static struct sigaction programs_urgent;

// These two run on either side of the runtime's constructor, which has the default priority and is linked first.
__attribute__((constructor(101))) static void before_the_runtime(void)
{
	require_address_space();
	programs_mode = get_mode();
	set_mode(default_mode);
	sigaction(SIGURG, NULL, &programs_urgent);
}

// The library is linked not to preempt goroutines by signal, so Go has no use for the handler that it has installed.
__attribute__((constructor)) static void after_the_runtime(void)
{
	sigaction(SIGURG, &programs_urgent, NULL);
	set_mode(programs_mode);
}
