/* The MPI twin of internal/bench. Each trial does the work of the Go trial of the same name, and checks it alike. */
#ifndef TRIAL_H
#define TRIAL_H

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>

enum { WINDOW = 64, STRIDE = 8 };

/* What a trial works on. Its setup fills in what it needs, and the harness frees it. */
typedef struct {
    MPI_Comm comm;
    int rank, ranks;
    int words, backlog; /* from the row */
    int idiom;          /* which way to write it, where MPI has several */
    long computing;     /* nanoseconds of an iteration that do not count */
    uint64_t seed;      /* differs for each batch */
    uint64_t *out, *in;
    uint64_t *exposed; /* this rank's part of win */
    MPI_Win win;
    MPI_Datatype column;
    MPI_Request *requests;
    uint64_t *parked;
} state;

typedef struct {
    const char *name;
    int operations; /* in one iteration */
    int idioms;     /* all are timed, and the fastest counts */
    void (*setup)(state *);
    void (*prepare)(state *);
    void (*run)(state *, long n);
    void (*check)(state *, long n);
    void (*close)(state *);
} trial;

/* Each list ends with a null name. */
extern const trial message_trials[], onesided_trials[], collective_trials[], solver_trials[], irregular_trials[],
    program_trials[];

_Noreturn void fail(const char *format, ...);
void *allocate(size_t words);
void fill(uint64_t *data, int words, uint64_t seed);
void open_window(state *s, int words, int single_words);

static inline uint64_t pattern(uint64_t seed, uint64_t i) { return (seed << 32 | i) * 0x9e3779b97f4a7c15u; }

/* Whole numbers this small add without rounding, in any order. */
static inline double term(uint64_t seed, uint64_t i) { return (double)(pattern(seed, i) >> 54) + 1; }

static inline void expect(uint64_t got, uint64_t want, long i) {
    if (got != want) fail("wrong data: element %ld is %lu, not %lu", i, got, want);
}

static inline void expect_sum(double got, double want, long i) {
    if (got != want) fail("wrong data: element %ld is %g, not %g", i, got, want);
}

#endif
