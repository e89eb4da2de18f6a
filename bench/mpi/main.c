/* A rank that measures the rows its driver asks for. The protocol and the timing are those of internal/bench. */
#define _GNU_SOURCE
#include "trial.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum { PROTOCOL = 1, BATCHES = 7, SETTLING_MICROSECONDS = 200000 };

static char row[128] = "start-up";

void fail(const char *format, ...) {
    va_list args;
    va_start(args, format);
    fprintf(stderr, "%s: ", row);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

void *allocate(size_t words) {
    void *data;
    if (posix_memalign(&data, 4096, words * 8 + 8)) fail("no memory for %zu words", words);
    return memset(data, 0, words * 8);
}

void fill(uint64_t *data, int words, uint64_t seed) {
    for (int i = 0; i < words; i++) data[i] = pattern(seed, i);
}

static int spinning;

/* Replaces the C library's. MPICH yields at every poll and has no setting against it, which costs a rank that has a
 * core to itself ten times its latency. */
int sched_yield(void) { return spinning ? 0 : (int)syscall(SYS_sched_yield); }

static int64_t now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000000L + t.tv_nsec;
}

/* Runs n iterations and returns rank 0's time on every rank. */
static int64_t batch(const trial *t, state *s, long n) {
    s->seed++;
    if (t->prepare) t->prepare(s);
    if (s->win != MPI_WIN_NULL) MPI_Win_sync(s->win);
    MPI_Barrier(s->comm);
    int64_t start = now();
    t->run(s, n);
    int64_t elapsed = now() - start;
    MPI_Bcast(&elapsed, 1, MPI_INT64_T, 0, s->comm);
    if (s->win != MPI_WIN_NULL) MPI_Win_sync(s->win);
    if (t->check) t->check(s, n);
    return elapsed;
}

static int ascending(const void *a, const void *b) {
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

/* Returns the nanoseconds of one operation in the median batch, and adds the timed operations to *total. */
static double pace(const trial *t, state *s, int64_t budget, long *total) {
    int64_t goal = budget / (BATCHES + 3), times[BATCHES];
    long n = 1;
    batch(t, s, n);
    for (int slow = 0; slow < 2;) {
        int64_t elapsed = batch(t, s, n);
        if (elapsed >= goal / 2) {
            slow++;
        } else {
            slow = 0;
            n *= elapsed * 16 < goal ? 16 : goal / elapsed;
        }
    }
    for (int i = 0; i < BATCHES; i++) times[i] = batch(t, s, n);
    qsort(times, BATCHES, sizeof *times, ascending);
    *total += BATCHES * n * t->operations;
    return (double)(times[BATCHES / 2] - n * s->computing) / (double)(n * t->operations);
}

static double measure(const trial *t, state *s, int64_t budget, long *total) {
    MPI_Comm_rank(s->comm, &s->rank);
    MPI_Comm_size(s->comm, &s->ranks);
    if (t->setup) t->setup(s);
    double best = 0;
    if (budget == 0) {
        t->prepare(s);
        t->run(s, 1);
        t->check(s, 1);
    } else {
        best = INFINITY;
        for (s->idiom = 0; s->idiom < t->idioms; s->idiom++) best = fmin(best, pace(t, s, budget, total));
    }
    if (t->close) t->close(s);
    if (s->win != MPI_WIN_NULL) {
        MPI_Win_unlock_all(s->win);
        MPI_Win_free(&s->win);
    }
    free(s->out);
    free(s->in);
    return best;
}

static const trial *find(const char *name) {
    const trial *lists[] = {message_trials, onesided_trials, collective_trials, solver_trials, irregular_trials,
                            program_trials};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        for (const trial *t = lists[i]; t->name; t++)
            if (!strcmp(t->name, name)) return t;
    fail("there is no trial named %s", name);
}

/* Has every rank talk to every other, then returns the communicator of the first few. */
static MPI_Comm retire_all_but(int active, int rank) {
    state everyone = {.comm = MPI_COMM_WORLD, .win = MPI_WIN_NULL, .words = 1};
    measure(find("alltoall"), &everyone, 0, NULL);
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, rank < active ? 0 : MPI_UNDEFINED, rank, &comm);
    if (comm != MPI_COMM_NULL) usleep(SETTLING_MICROSECONDS);
    return comm;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (argc != 3 || strlen(argv[2]) >= sizeof address.sun_path) fail("usage: %s spin|yield DRIVER-SOCKET", argv[0]);
    strcpy(address.sun_path, argv[2]);
    int driver = socket(AF_UNIX, SOCK_STREAM, 0), rank;
    if (connect(driver, (struct sockaddr *)&address, sizeof address)) fail("connect to %s: %m", argv[2]);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    dprintf(driver, "%d %d %d\n", PROTOCOL, rank, getpid());

    FILE *orders = fdopen(driver, "r");
    char name[64];
    int bytes, backlog, active;
    long budget;
    while (fscanf(orders, "%127s %63s %d %d %d %ld", row, name, &bytes, &backlog, &active, &budget) == 6) {
        state s = {.win = MPI_WIN_NULL, .words = bytes / 8, .backlog = backlog};
        s.comm = active ? retire_all_but(active, rank) : MPI_COMM_WORLD;
        long total = 0;
        double nanoseconds = 0;
        if (s.comm != MPI_COMM_NULL) {
            spinning = !strcmp(argv[1], "spin");
            nanoseconds = measure(find(name), &s, budget, &total);
            spinning = 0;
            if (active) MPI_Comm_free(&s.comm);
        }
        dprintf(driver, "%f %ld 0\n", nanoseconds, total);
    }
    MPI_Finalize();
    return 0;
}
