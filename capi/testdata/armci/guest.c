// A host that loads the library late, and has its own ideas about signals, variables, arithmetic and exit handlers.
// The argument is the library.
#include <dlfcn.h>
#include <fenv.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "armci.h"

static void *library;
#define CALL(name, ...) ((__typeof__(name) *)dlsym(library, #name))(__VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s is false\n", __LINE__, #condition), _exit(1)))

static volatile sig_atomic_t urgent;

static void on_urgent(int number)
{
	urgent += number == SIGURG;
}

static void last_words(void)
{
	int ranks = 1;
	CALL(armci_msg_igop, &ranks, 1, "+");
	CALL(ARMCI_Finalize);
	printf("passed on one of %d\n", ranks);
}

static void be_sloppy(void)
{
	fesetround(FE_UPWARD);
#ifdef __x86_64__
	__builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040); // subnormals count as zero
#endif
}

int main(int argc, char **argv)
{
	sigset_t mask;
	sigemptyset(&mask);
	sigaddset(&mask, SIGCHLD);
	sigprocmask(SIG_BLOCK, &mask, NULL);
	sigaction(SIGURG, &(struct sigaction){.sa_handler = on_urgent}, NULL);
	atexit(last_words);
	be_sloppy();
	CHECK(argc == 2 && (library = dlopen(argv[1], RTLD_NOW)));

	// The test starts the job with a transport that does not exist.
	setenv("YONDER_TRANSPORT", "tcp", 1);
	CALL(ARMCI_Init);
	int me = CALL(armci_msg_me), other = 1 - me;
	CHECK(CALL(armci_domain_count, ARMCI_DOMAIN_SMP) == 2);

	// Long enough for Go to want to preempt, and for its own threads to do some of the adding.
	enum { N = 1 << 20 };
	static double x[N];
	const double rounded[2] = {1, 0x1p-1073}, one = 1;
	double *table[2];
	CALL(ARMCI_Malloc, (void **)table, sizeof x);
	for (int round = 0; round < 5; round++) {
		x[0] = table[me][0] = me ? 0x1p-60 : 1;
		x[1] = table[me][1] = 0x1p-1074;
		CALL(armci_msg_barrier);
		CALL(ARMCI_Acc, ARMCI_ACC_DBL, (void *)&one, x, table[other], sizeof x, other);
		CALL(armci_msg_dgop, x, N, "+");
		CALL(armci_msg_barrier);
		CHECK(!memcmp(x, rounded, sizeof rounded) && !memcmp(table[me], rounded, sizeof rounded));
	}
	volatile double tiny = 0x1p-60;
	CHECK(1 + tiny > 1);

	CHECK(urgent == 0 && raise(SIGURG) == 0 && urgent == 1);
	CHECK(sigprocmask(SIG_BLOCK, NULL, &mask) == 0 && sigismember(&mask, SIGCHLD));
}
