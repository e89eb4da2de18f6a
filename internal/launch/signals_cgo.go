package launch

/*
#include <signal.h>

unsigned yonder_ignored_signals, yonder_blocked_signals;

// Go's runtime installs handlers and unblocks signals before any Go code can look.
__attribute__((constructor)) static void note_signals(void)
{
	sigset_t mask;
	sigprocmask(SIG_BLOCK, 0, &mask);
	for (int number = 1; number < 32; number++) {
		struct sigaction action;
		if (sigaction(number, 0, &action) == 0 && action.sa_handler == SIG_IGN)
			yonder_ignored_signals |= 1u << number;
		if (sigismember(&mask, number) == 1)
			yonder_blocked_signals |= 1u << number;
	}
}
*/
import "C"

func inheritedSignals() inheritance {
	return inheritance{signalSet(C.yonder_ignored_signals), signalSet(C.yonder_blocked_signals)}
}
