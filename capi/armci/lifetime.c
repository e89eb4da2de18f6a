// Starting, ending and failing.
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "entry.h"

ARMCI_Group armci_world, armci_default_group;

// ARMCI runs while either count is above zero. Libraries nest their calls of ARMCI_Init and armci_msg_init.
static int inits, message_inits;
static pthread_mutex_t counting = PTHREAD_MUTEX_INITIALIZER;

static void join(const char *caller, int *count, const void *comm)
{
	pthread_mutex_lock(&counting);
	bool starting = inits + message_inits == 0;
	struct yonder_ranks *ranks = armci_mpi_choose(caller, comm, starting);
	if (starting) {
		check_for(caller, yonder_armci_join(ranks));
		armci_world = (ARMCI_Group){.id = YONDER_ARMCI_WORLD, .rank = yonder_armci.rank, .size = yonder_armci.size};
		armci_mpi_open_world(&armci_world);
		armci_default_group = armci_world;
		check_for(caller, yonder_armci_start());
	}
	YONDER_STORE(*count, *count + 1);
	pthread_mutex_unlock(&counting);
}

static void leave(const char *caller, int *count)
{
	pthread_mutex_lock(&counting);
	if (*count > 0) {
		YONDER_STORE(*count, *count - 1);
		if (inits + message_inits == 0) {
			check_for(caller, yonder_armci_stop(true));
			armci_mpi_close_group(&armci_world);
			armci_mpi_forget_choice();
		}
	}
	pthread_mutex_unlock(&counting);
}

void armci_init(const char *caller, const void *comm)
{
	join(caller, &inits, comm);
}

ENTRY(int, Init, void)
{
	armci_init(CALLER, NULL);
	return 0;
}

ENTRY(int, Init_args, int *argc, char ***argv)
{
	(void)argc, (void)argv;
	armci_init(CALLER, NULL);
	return 0;
}

ENTRY(int, Init_thread, int level)
{
	(void)level;
	armci_init(CALLER, NULL);
	return 0;
}

ENTRY(int, Initialized, void)
{
	return YONDER_LOAD(inits) > 0;
}

ENTRY(int, Finalize, void)
{
	leave(CALLER, &inits);
	return 0;
}

ENTRY(void, Cleanup, void)
{
	pthread_mutex_lock(&counting);
	if (inits + message_inits > 0)
		CHECK(yonder_armci_stop(false));
	YONDER_STORE(inits, 0);
	message_inits = 0;
	armci_mpi_forget_choice();
	pthread_mutex_unlock(&counting);
}

void armci_msg_init(int *argc, char ***argv)
{
	armci_mpi_init(argc, argv);
	join(CALLER, &message_inits, NULL);
}

void armci_msg_finalize(void)
{
	leave(CALLER, &message_inits);
	if (YONDER_LOAD(message_inits) == 0)
		armci_mpi_finalize();
}

// Programs ask before ARMCI_Init, and after ARMCI_Finalize.
static void find_place(const char *caller, int *rank, int *size)
{
	if (yonder_armci.size == 0) {
		if (armci_mpi_place(rank, size))
			return;
		check_for(caller, yonder_armci_join(NULL));
	}
	*rank = (int)yonder_armci.rank;
	*size = (int)yonder_armci.size;
}

int armci_msg_me(void)
{
	int rank, size;
	find_place(CALLER, &rank, &size);
	return rank;
}

int armci_msg_nproc(void)
{
	int rank, size;
	find_place(CALLER, &rank, &size);
	return size;
}

void ARMCIX_Progress(void)
{
	CHECK(yonder_armci_poll());
	armci_mpi_progress(true);
}

double armci_timer(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void armci_report(const char *caller, const char *problem)
{
	char rank[32] = "";
	if (yonder_armci.size > 0)
		snprintf(rank, sizeof rank, "rank %u: ", yonder_armci.rank);
	fprintf(stderr, "yonder: %s%s: %s\n", rank, caller, problem);
}

// The exit handlers do not run, since they might wait for ranks that are waiting for this one.
static _Noreturn void end_job(int code)
{
	int status = code & 0xff ? code & 0xff : 1;
	fflush(stdout);
	fflush(stderr);
	armci_mpi_abort(status);
	_exit(status);
}

void armci_fail(const char *caller, const char *format, ...)
{
	char problem[YONDER_ARMCI_PROBLEM_SIZE];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(problem, sizeof problem, format, arguments);
	va_end(arguments);
	armci_report(caller, problem);
	end_job(1);
}

static _Noreturn void give_up(const char *caller, const char *message, int code)
{
	char problem[2 * YONDER_ARMCI_PROBLEM_SIZE];
	snprintf(problem, sizeof problem, "%.1000s (code %d)", message ? message : "the program gave up", code);
	armci_report(caller, problem);
	end_job(code);
}

ENTRY(void, Error, const char *message, int code)
{
	give_up(CALLER, message, code);
}

void armci_msg_abort(int code)
{
	give_up(CALLER, NULL, code);
}
