// What a C program may do with its process. The argument names a scene, for 3 ranks.
#define _GNU_SOURCE
#include <fcntl.h>
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "check.h"

static void exit_after_wait(void)
{
	enum { size = 8 << 20 };
	start();
	long *m = create(0, size);
	if (me == 0) {
		memset(m, 1, size);
		OK(gaspi_write_notify(0, 0, 1, 0, 0, size, 0, 1, 0, GASPI_BLOCK));
		OK(gaspi_wait(0, GASPI_BLOCK));
		OK(gaspi_notify(0, 2, 0, 1, 0, GASPI_BLOCK)); // not even waited for
		exit(0);
	}
	usleep(50000);
	await(0, 0);
	CHECK(me == 2 || ((char *)m)[size - 1] == 1);
	OK(gaspi_read(0, 0, 0, 0, 0, 8, 0, GASPI_BLOCK));
	OK(gaspi_wait(0, GASPI_BLOCK));
	CHECK(((char *)m)[0] == 1);
}

static void *touch(void *memory)
{
	for (;; usleep(10))
		++*(volatile long *)memory;
	return NULL;
}

static void last_words(void)
{
	barrier();
}

static void exit_while_busy(void)
{
	pthread_t thread;
	atexit(last_words);
	start();
	CHECK(pthread_create(&thread, NULL, touch, create(0, 1 << 20)) == 0);
}

static void exit_in_a_child(void)
{
	int status;
	start();
	if (fork() == 0)
		exit(0);
	CHECK(wait(&status) > 0 && status == 0);
	barrier();
}

static void spin_on_a_flag(void)
{
	static volatile long flags[2] = {0, 1};
	start();
	OK(gaspi_segment_use(0, (void *)flags, sizeof flags, GASPI_GROUP_ALL, GASPI_BLOCK, 0));
	while (me != 0 && !flags[0])
		;
	OK(gaspi_write(0, sizeof(long), next, 0, 0, sizeof(long), 0, GASPI_BLOCK));
	while (!flags[0])
		;
}

static int handled;

static void use_much_stack(int number)
{
	volatile char scratch[12 << 10];
	for (size_t i = 0; i < sizeof scratch; i++)
		scratch[i] = number;
	__atomic_add_fetch(&handled, 1, __ATOMIC_RELAXED);
}

static void handlers(void)
{
	CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = use_much_stack}, NULL) == 0);
	start();
	CHECK(signal(SIGALRM, use_much_stack) == SIG_DFL);
	CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL) == 0);
	for (int least = 0; least < 300;) {
		int mine = __atomic_load_n(&handled, __ATOMIC_RELAXED);
		OK(gaspi_allreduce(&mine, &least, 1, GASPI_OP_MIN, GASPI_TYPE_INT, GASPI_GROUP_ALL, GASPI_BLOCK));
	}
	struct sigaction action;
	CHECK(sigaction(SIGUSR1, NULL, &action) == 0 && action.sa_flags & SA_ONSTACK && action.sa_handler == use_much_stack);
}

// The last rank stays away until rank 0 has timed out.
static void late_start(void)
{
	const char *mark = getenv("MARK");
	int rank = atoi(getenv("PMI_RANK"));
	if (rank == 0) {
		GIVES(GASPI_TIMEOUT, gaspi_proc_init(GASPI_TEST));
		GIVES(GASPI_TIMEOUT, gaspi_proc_init(10));
		CHECK(creat(mark, 0600) >= 0);
	}
	while (rank == 2 && access(mark, F_OK) != 0)
		usleep(1000);
	gaspi_return_t code;
	while ((code = gaspi_proc_init(GASPI_TEST)) == GASPI_TIMEOUT)
		usleep(100);
	OK(code);
	barrier();
}

// The addition waits behind writes to memory that cannot be mapped, and so times out. Its repeats must not add again.
static void resumed_atomic(void)
{
	static char unmappable[1 << 20];
	start();
	long *m = create(0, 8);
	OK(gaspi_segment_use(1, unmappable, sizeof unmappable, GASPI_GROUP_ALL, GASPI_BLOCK, 0));
	for (unsigned long i = 0; i < 10; i++) {
		gaspi_atomic_value_t old;
		OK(gaspi_write(1, 0, next, 1, 0, sizeof unmappable, 0, GASPI_BLOCK));
		while (gaspi_atomic_fetch_add(0, 0, next, 1, &old, GASPI_TEST) == GASPI_TIMEOUT)
			OK(gaspi_wait(0, GASPI_BLOCK));
		CHECK(old == i);
	}
	barrier();
	CHECK(m[0] == 10);
}

// The notification could be stored from C, while the read is Go's.
static void notify_after_read(void)
{
	enum { size = 4 << 20 };
	static char unmappable[size];
	start();
	unmappable[size - 1] = 1;
	char *copy = (char *)create(0, size);
	OK(gaspi_segment_use(1, unmappable, size, GASPI_GROUP_ALL, GASPI_BLOCK, 0));
	OK(gaspi_read(0, 0, next, 1, 0, size, 0, GASPI_BLOCK));
	OK(gaspi_notify(0, next, 0, 1, 0, GASPI_BLOCK));
	await(0, 0);
	unmappable[size - 1] = 2;
	OK(gaspi_wait(0, GASPI_BLOCK));
	CHECK(copy[size - 1] == 1);
}

static void term_after_an_error(void)
{
	start();
	create(0, 8);
	create(1, 8);
	OK(gaspi_segment_delete(1));
	barrier();
	OK(gaspi_write(0, 0, next, 1, 0, 8, 2, GASPI_BLOCK));
	GIVES(GASPI_ERROR, gaspi_proc_term(GASPI_BLOCK));
	ANSWERS(gaspi_number_t, 0, gaspi_initialized);
}

static void *listen_once(void *unused)
{
	await(0, 0);
	return unused;
}

// The other ranks exit meanwhile.
static void wait_for_self(void)
{
	pthread_t thread;
	start();
	create(0, 8);
	CHECK(pthread_create(&thread, NULL, listen_once, NULL) == 0);
	if (me == 0)
		usleep(100000);
	OK(gaspi_notify(0, me, 0, 1, 0, GASPI_BLOCK));
	CHECK(pthread_join(thread, NULL) == 0);
}

static void *listen_for_ever(void *expected)
{
	gaspi_rank_t sender;
	gaspi_return_t code = gaspi_passive_receive(0, 0, &sender, 8, GASPI_BLOCK);
	CHECK(expected && code == GASPI_ERR_NOINIT);
	return NULL;
}

// Rank 0 joins its listener. The others exit meanwhile, and theirs must not hear of the end.
static void term_under_a_listener(void)
{
	pthread_t thread;
	start();
	create(0, 16);
	CHECK(pthread_create(&thread, NULL, listen_for_ever, me == 0 ? &thread : NULL) == 0);
	barrier();
	OK(gaspi_proc_term(GASPI_BLOCK));
	CHECK(me != 0 || pthread_join(thread, NULL) == 0);
}

// For gaspi_run, which lets the others go on.
static void deaths(void)
{
	gaspi_state_t states[3];
	gaspi_notification_id_t id;
	start();
	create(0, 8);
	if (me == 1) {
		// A death would fail the collective at a rank that is still in it.
		await(0, 0);
		await(0, 2);
		exit(3);
	}
	OK(gaspi_notify(0, 1, me, 1, 0, GASPI_BLOCK));
	while (me == 2)
		pause();
	GIVES(GASPI_ERROR, gaspi_notify_waitsome(0, 0, 1, &id, GASPI_BLOCK));
	OK(gaspi_write(0, 0, 1, 0, 0, 8, 0, GASPI_BLOCK));
	GIVES(GASPI_ERROR, gaspi_wait(0, GASPI_BLOCK));
	OK(gaspi_proc_kill(2, GASPI_BLOCK));
	GIVES(GASPI_ERROR, gaspi_proc_ping(2, GASPI_BLOCK));
	OK(gaspi_state_vec_get(states));
	CHECK(states[0] == GASPI_STATE_HEALTHY && states[1] == GASPI_STATE_CORRUPT && states[2] == GASPI_STATE_CORRUPT);
	gaspi_group_t survivors;
	OK(gaspi_group_create(&survivors));
	OK(gaspi_group_add(survivors, 0));
	OK(gaspi_group_commit(survivors, GASPI_BLOCK));
}

// For gaspi_run too, whose status must not show these deaths.
static void kills(void)
{
	start();
	create(0, 8);
	if (me != 0)
		OK(gaspi_notify(0, 0, me, 1, 0, GASPI_BLOCK));
	while (me != 0)
		pause();
	await(0, 1);
	await(0, 2);
	OK(gaspi_proc_kill(1, GASPI_BLOCK));
	OK(gaspi_proc_kill(2, GASPI_BLOCK));
}

// Rank 1 would round the sum up.
static void rounding(void)
{
	start();
	int mode = me == 1 ? FE_UPWARD : FE_TONEAREST;
	CHECK(fesetround(mode) == 0);
	for (int i = 0; i < 20; i++) {
		double mine = me == 0 ? 1 : 0x1p-60, sum;
		gaspi_return_t code;
		while ((code = gaspi_allreduce(&mine, &sum, 1, GASPI_OP_SUM, GASPI_TYPE_DOUBLE, GASPI_GROUP_ALL, i % 2 ? 1 : GASPI_BLOCK)) == GASPI_TIMEOUT)
			;
		OK(code);
		CHECK(sum == 1 && fegetround() == mode);
	}
}

static void printing(void)
{
	gaspi_printf("early %d\n", 1);
	start();
	gaspi_printf("hello from %d, 100%%\033\n", me);
	if (me == 0) {
		gaspi_printf_to(1, "passed %s\n", "on");
		gaspi_print_affinity_mask();
	}
	barrier();
}

int main(int argc, char **argv)
{
#define SCENE(name) if (argc > 1 && !strcmp(argv[1], #name)) return name(), 0
	SCENE(exit_after_wait);
	SCENE(exit_while_busy);
	SCENE(exit_in_a_child);
	SCENE(spin_on_a_flag);
	SCENE(handlers);
	SCENE(late_start);
	SCENE(resumed_atomic);
	SCENE(notify_after_read);
	SCENE(term_after_an_error);
	SCENE(wait_for_self);
	SCENE(term_under_a_listener);
	SCENE(deaths);
	SCENE(kills);
	SCENE(rounding);
	SCENE(printing);
	CHECK(!"there is such a scene");
}
