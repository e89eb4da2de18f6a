// Does to its process what the argument names, and says what comes of that.
#include <GASPI.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	sigset_t term;
	sigemptyset(&term);
	sigaddset(&term, SIGTERM);
	sigprocmask(SIG_BLOCK, &term, NULL);
	gaspi_rank_t me;
	if (argc < 2 || gaspi_proc_init(GASPI_BLOCK) || gaspi_proc_rank(&me) || gaspi_barrier(GASPI_GROUP_ALL, GASPI_BLOCK))
		return 2;
	if (!strcmp(argv[1], "signal")) {
		kill(getpid(), SIGTERM);
		printf("pending %d\n", sigwaitinfo(&term, NULL));
		return 0;
	}
	if (me == 1) {
		if (fork() == 0) { // The child holds the rank's sockets until the launcher goes.
			close(STDOUT_FILENO), close(STDERR_FILENO);
			setsid();
			const int lifeline = 11;
			_exit(read(lifeline, &(char){0}, 1));
		}
		printf("last words\n");
		raise(SIGKILL);
	}
	printf("barrier %s\n", gaspi_barrier(GASPI_GROUP_ALL, GASPI_BLOCK) ? "fails" : "passes");
	return 0;
}
