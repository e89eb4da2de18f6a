//go:build linux

// What a C program expects of its process, whatever the launcher and Go's runtime do.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static sigset_t programs_mask;

// Go's threads take their mask from the thread that runs the runtime's constructor, and unblock only what the runtime
// needs. With all else blocked they never take a signal that is meant for the program, or that it has blocked.
__attribute__((constructor(101))) static void before_go_starts(void)
{
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &programs_mask);
}

// The runtime's constructor has the same priority, and is linked first.
__attribute__((constructor)) static void after_go_starts(void)
{
	pthread_sigmask(SIG_SETMASK, &programs_mask, NULL);

	// Into the launcher's pipe stdio would hold back 4 KiB, which a rank loses if it crashes or the job is ended.
	struct stat output;
	if (getenv("YONDER_PMI") && fstat(fileno(stdout), &output) == 0 && S_ISFIFO(output.st_mode))
		setvbuf(stdout, NULL, _IOLBF, 0);
}
