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

/* The rest have room for a block to or from each rank, and use what they need of it. */

static void terms_prepare(state *s) {
    for (int i = 0; i < s->words * s->ranks; i++) ((double *)s->out)[i] = term(s->seed, i) * (s->rank + 1);
}

static void expect_sums(state *s, int from) {
    int weight = s->ranks * (s->ranks + 1) / 2;
    for (int i = 0; i < s->words; i++) expect_sum(((double *)s->in)[i], term(s->seed, from + i) * weight, i);
}

static void started_run(state *s, long n) {
    for (long i = 0; i < n; i++) {
        MPI_Request request;
        MPI_Iallreduce(s->out, s->in, s->words, MPI_DOUBLE, MPI_SUM, s->comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void started_check(state *s, long n) { expect_sums(s, 0); }

static void reduce_run(state *s, long n) {
    for (long i = 0; i < n; i++) MPI_Reduce(s->out, s->in, s->words, MPI_DOUBLE, MPI_SUM, 0, s->comm);
}

static void reduce_check(state *s, long n) {
    if (s->rank == 0) expect_sums(s, 0);
}

static void reduce_scatter_run(state *s, long n) {
    for (long i = 0; i < n; i++) MPI_Reduce_scatter_block(s->out, s->in, s->words, MPI_DOUBLE, MPI_SUM, s->comm);
}

static void reduce_scatter_check(state *s, long n) { expect_sums(s, s->rank * s->words); }

static void broadcast_prepare(state *s) { fill(s->out, s->words, s->seed + s->ranks - 1 - s->rank); }

static void broadcast_run(state *s, long n) {
    for (long i = 0; i < n; i++) MPI_Bcast(s->out, s->words, MPI_UINT64_T, s->ranks - 1, s->comm);
}

static void broadcast_check(state *s, long n) {
    for (int i = 0; i < s->words; i++) expect(s->out[i], pattern(s->seed, i), i);
}

static void allgather_run(state *s, long n) {
    for (long i = 0; i < n; i++) MPI_Allgather(s->out, s->words, MPI_UINT64_T, s->in, s->words, MPI_UINT64_T, s->comm);
}

/* The lengths go first, but the result lands in the same buffer every time. */
static void allgatherv_run(state *s, long n) {
    int counts[s->ranks], starts[s->ranks];
    for (long i = 0; i < n; i++) {
        MPI_Allgather(&s->words, 1, MPI_INT, counts, 1, MPI_INT, s->comm);
        for (int r = 0, sum = 0; r < s->ranks; sum += counts[r++]) starts[r] = sum;
        MPI_Allgatherv(s->out, s->words, MPI_UINT64_T, s->in, counts, starts, MPI_UINT64_T, s->comm);
    }
}

static void allgather_check(state *s, long n) {
    for (int i = 0; i < s->words * s->ranks; i++) expect(s->in[i], pattern(s->seed * s->ranks + i / s->words, i % s->words), i);
}

const trial collective_trials[] = {
    {"started-allreduce", 1, 1, alltoall_setup, terms_prepare, started_run, started_check, NULL},
    {"reduce", 1, 1, alltoall_setup, terms_prepare, reduce_run, reduce_check, NULL},
    {"reduce-scatter", 1, 1, alltoall_setup, terms_prepare, reduce_scatter_run, reduce_scatter_check, NULL},
    {"broadcast", 1, 1, alltoall_setup, broadcast_prepare, broadcast_run, broadcast_check, NULL},
    {"allgather", 1, 1, alltoall_setup, alltoall_prepare, allgather_run, allgather_check, NULL},
    {"allgatherv", 1, 1, alltoall_setup, alltoall_prepare, allgatherv_run, allgather_check, NULL},
    {"barrier", 1, 1, NULL, NULL, barrier_run, NULL, NULL},
    {"allreduce", 1, 1, allreduce_setup, allreduce_prepare, allreduce_run, allreduce_check, NULL},
    {"alltoall", 1, 1, alltoall_setup, alltoall_prepare, alltoall_run, alltoall_check, NULL},
    {0},
};
