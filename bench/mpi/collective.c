#include "trial.h"

static void barrier_run(state *s, long n) {
    for (long i = 0; i < n; i++) MPI_Barrier(s->comm);
}

static void allreduce_setup(state *s) {
    s->out = allocate(s->words);
    s->in = allocate(s->words);
}

static void allreduce_prepare(state *s) {
    for (int i = 0; i < s->words; i++) ((double *)s->out)[i] = term(s->seed, i) * (s->rank + 1);
}

static void allreduce_run(state *s, long n) {
    double *src = (double *)s->out, *dst = (double *)s->in;
    for (long i = 0; i < n; i++) {
        src[0] = i + 1;
        MPI_Allreduce(src, dst, s->words, MPI_DOUBLE, MPI_SUM, s->comm);
        expect_sum(dst[0], (i + 1) * s->ranks, 0);
    }
}

static void allreduce_check(state *s, long n) {
    int weight = s->ranks * (s->ranks + 1) / 2;
    for (int i = 1; i < s->words; i++) expect_sum(((double *)s->in)[i], term(s->seed, i) * weight, i);
}

static void alltoall_setup(state *s) {
    s->out = allocate(s->words * s->ranks);
    s->in = allocate(s->words * s->ranks);
}

static void alltoall_prepare(state *s) { fill(s->out, s->words * s->ranks, s->seed * s->ranks + s->rank); }

static void alltoall_run(state *s, long n) {
    for (long i = 0; i < n; i++) MPI_Alltoall(s->out, s->words, MPI_UINT64_T, s->in, s->words, MPI_UINT64_T, s->comm);
}

static void alltoall_check(state *s, long n) {
    for (int i = 0; i < s->words * s->ranks; i++)
        expect(s->in[i], pattern(s->seed * s->ranks + i / s->words, s->rank * s->words + i % s->words), i);
}

const trial collective_trials[] = {
    {"barrier", 1, 1, NULL, NULL, barrier_run, NULL, NULL},
    {"allreduce", 1, 1, allreduce_setup, allreduce_prepare, allreduce_run, allreduce_check, NULL},
    {"alltoall", 1, 1, alltoall_setup, alltoall_prepare, alltoall_run, alltoall_check, NULL},
    {0},
};
