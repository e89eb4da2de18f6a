//go:build linux

#define _GNU_SOURCE
#include "process.h"

#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "_cgo_export.h"

int yonder_allgather(const struct yonder_ranks *ranks, void *all, const void *mine, int size)
{
	return ranks->allgather(ranks->context, all, mine, size);
}

static int mpi_says(const char *question)
{
	int (*ask)(int *) = dlsym(RTLD_DEFAULT, question);
	int answer = 0;
	return ask && ask(&answer) == 0 && answer;
}

static void *open_beside_this_library(const char *name)
{
	Dl_info self;
	char path[PATH_MAX];
	if (!dladdr(yonder_find_mpi, &self))
		return NULL;
	const char *slash = strrchr(self.dli_fname, '/');
	snprintf(path, sizeof path, "%.*s%s", slash ? (int)(slash + 1 - self.dli_fname) : 0, self.dli_fname, name);
	return dlopen(path, RTLD_LAZY | RTLD_LOCAL);
}

const char *yonder_find_mpi(struct yonder_ranks *ranks)
{
	if (!mpi_says("PMPI_Initialized") || mpi_says("PMPI_Finalized"))
		return NULL;
	void *layer = open_beside_this_library("libyonder-mpi.so");
	if (!layer)
		layer = dlopen("libyonder-mpi.so", RTLD_LAZY | RTLD_LOCAL); // A static program has no library to look beside.
	void (*world)(struct yonder_ranks *) = layer ? dlsym(layer, "yonder_mpi_world") : NULL;
	// A search from the layer finds the MPI that it was linked to, which must be the program's.
	if (!world || dlsym(layer, "PMPI_Initialized") != dlsym(RTLD_DEFAULT, "PMPI_Initialized"))
		return "the program has initialised an MPI that yonder was not installed for: run make install with MPICC set to its compiler";
	world(ranks);
	return NULL;
}

// A child of fork has none of Go's threads, and is no member.
static pid_t member;

void yonder_settle_in(void)
{
	// Hydra tells the survivors of a death with a signal that would kill them. It alone sets MPI_LOCALNRANKS.
	struct sigaction news;
	if (getenv("MPI_LOCALNRANKS") && sigaction(SIGUSR1, NULL, &news) == 0 && news.sa_handler == SIG_DFL)
		signal(SIGUSR1, SIG_IGN);
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;
		if (sigaction(number, NULL, &action) != 0 || action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
			continue;
		action.sa_flags |= SA_ONSTACK;
		sigaction(number, &action, NULL);
	}
	__atomic_store_n(&member, getpid(), __ATOMIC_RELEASE);
}

// A rank that fails goes at once, so that the others hear of it. So does one in a handler, which cannot enter Go.
static void leave(int status, void *unused)
{
	(void)unused;
	stack_t stack;
	if (status != 0 || __atomic_load_n(&member, __ATOMIC_ACQUIRE) != getpid())
		return;
	if (sigaltstack(NULL, &stack) == 0 && stack.ss_flags & SS_ONSTACK)
		return;
	fflush(stdout);
	yonder_leave();
}

// Exit handlers run in reverse, and the loader's, which runs the destructors, is one of them. A handler from the
// constructor comes before those that a program registered ahead of dlopen. One from the destructor comes after all the
// program's, but before those of other libraries' constructors. So there are both, and the later one leaves.
static void leave_second(int status, void *unused)
{
	static int calls;
	if (++calls == 2)
		leave(status, unused);
}

__attribute__((constructor, destructor)) static void leave_last(void)
{
	on_exit(leave_second, NULL);
}
