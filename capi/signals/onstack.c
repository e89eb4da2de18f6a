// A handler without SA_ONSTACK runs on whatever stack it interrupts, and would overrun a goroutine's. These wrappers
// add the flag to every handler that the program or its libraries install. They belong in the library that the program
// names when it links, since the loader searches that before libc, and libyonder.so after.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stddef.h>

typedef int sigaction_function(int, const struct sigaction *, struct sigaction *);

static sigaction_function *next_sigaction;

// dlsym is not safe in a handler, so this runs at load, unless another library's constructor needs it sooner.
__attribute__((constructor)) static void find_next_sigaction(void)
{
	__atomic_store_n(&next_sigaction, (sigaction_function *)dlsym(RTLD_NEXT, "sigaction"), __ATOMIC_RELAXED);
}

int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	struct sigaction changed;
	if (action) {
		changed = *action;
		changed.sa_flags |= SA_ONSTACK;
		action = &changed;
	}
	if (!__atomic_load_n(&next_sigaction, __ATOMIC_RELAXED))
		find_next_sigaction();
	return __atomic_load_n(&next_sigaction, __ATOMIC_RELAXED)(number, action, old);
}

static sighandler_t install(int number, sighandler_t handler, int flags)
{
	struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, old;
	return sigaction(number, &action, &old) == 0 ? old.sa_handler : SIG_ERR;
}

sighandler_t signal(int number, sighandler_t handler)
{
	return install(number, handler, SA_RESTART);
}

// glibc's headers turn signal into this under a strict -std.
sighandler_t __sysv_signal(int number, sighandler_t handler)
{
	return install(number, handler, SA_RESETHAND | SA_NODEFER);
}
