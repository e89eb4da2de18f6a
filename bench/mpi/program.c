#include "trial.h"

#include <stdlib.h>
#include <string.h>

enum { TAG = 0, COLD_WORDS = (96 << 20) / 8 };

static void buffers_setup(state *s) {
    s->out = allocate(s->words);
    s->in = allocate(s->words);
}

static void swap(state *s) {
    MPI_Request requests[2];
    MPI_Irecv(s->in, s->words, MPI_UINT64_T, 1 - s->rank, TAG, s->comm, &requests[0]);
    MPI_Isend(s->out, s->words, MPI_UINT64_T, 1 - s->rank, TAG, s->comm, &requests[1]);
    MPI_Status statuses[2];
    MPI_Waitall(2, requests, statuses);
}

static void exchange_prepare(state *s) { fill(s->out, s->words, s->seed); }

static void exchange_run(state *s, long n) {
    for (long i = 0; i < n; i++) {
        swap(s);
        uint64_t *received = s->in;
        received[0]++;
        s->in = s->out;
        s->out = received;
    }
}

static void exchange_check(state *s, long n) {
    s->out[0] -= n;
    for (int i = 0; i < s->words; i++) expect(s->out[i], pattern(s->seed, i), i);
}

static void cold_setup(state *s) { s->out = allocate(COLD_WORDS); }

static void cold_run(state *s, long n) {
    static long at;
    for (long hop = 0; hop < 2 * n; hop++) {
        at += s->words;
        if (at + s->words > COLD_WORDS) at = 0;
        uint64_t *buffer = s->out + at, want = pattern(s->seed, hop);
        if (hop % 2 == s->rank) {
            buffer[s->words - 1] = want;
            MPI_Send(buffer, s->words, MPI_UINT64_T, 1 - s->rank, TAG, s->comm);
        } else {
            MPI_Recv(buffer, s->words, MPI_UINT64_T, 1 - s->rank, TAG, s->comm, MPI_STATUS_IGNORE);
            expect(buffer[s->words - 1], want, s->words - 1);
        }
    }
}

static void step_setup(state *s) {
    buffers_setup(s);
    s->computing = 2000L * s->backlog;
}

static void compute(state *s, long turn) {
    double seconds = s->backlog * 1e-6 / (1 + (turn + s->rank) % 2);
    for (double start = MPI_Wtime(); MPI_Wtime() - start < seconds;) continue;
}

static void step_run(state *s, long n) {
    for (long i = 0; i < n; i++) {
        compute(s, s->seed + i);
        s->out[0] = pattern(s->seed, i);
        swap(s);
        compute(s, s->seed + i + 1);
        double sum = term(s->seed, i);
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, s->comm);
        expect(s->in[0], s->out[0], 0);
        expect_sum(sum, 2 * term(s->seed, i), 0);
    }
}

/* Class A of FT on two ranks. A row is NX complex numbers. */
enum { ROW = 2 * 256, NY = 256, NZ = 128, MINE = NZ / 2, ROWS = NY / 2, PART = MINE * NY * ROW };

static void ft_setup(state *s) {
    s->out = allocate(PART);
    s->in = allocate(PART);
    s->parked = allocate(2 * PART);
}

static void ft_prepare(state *s) {
    for (long i = 0; i < MINE * NY; i++) s->out[i * ROW] = pattern(s->seed, s->rank * MINE * NY + i);
}

/* A type that walks one rank's share of the rows, in the order of the planes that they come from. */
static MPI_Datatype share(MPI_Aint row_stride, MPI_Aint plane_stride, MPI_Aint extent) {
    MPI_Datatype rows, planes, resized;
    MPI_Type_create_hvector(ROWS, ROW, 8 * ROW * row_stride, MPI_UINT64_T, &rows);
    MPI_Type_create_hvector(MINE, 1, 8 * ROW * plane_stride, rows, &planes);
    MPI_Type_create_resized(planes, 0, 8 * ROW * extent, &resized);
    MPI_Type_commit(&resized);
    MPI_Type_free(&rows);
    MPI_Type_free(&planes);
    return resized;
}

/* The first idiom leaves the rearranging to datatypes. The second packs and unpacks, as the NAS code does. */
static void ft_run(state *s, long n) {
    MPI_Datatype sent = share(1, NY, ROWS), received = share(NZ, 1, MINE);
    uint64_t *packed = s->parked, *arrived = s->parked + PART;
    for (long i = 0; i < n; i++) {
        if (s->idiom == 0) {
            MPI_Alltoall(s->out, 1, sent, s->in, 1, received, s->comm);
            continue;
        }
        for (long z = 0; z < MINE; z++)
            for (long rank = 0; rank < 2; rank++)
                memcpy(packed + (rank * MINE + z) * ROWS * ROW, s->out + (z * NY + rank * ROWS) * ROW, 8 * ROWS * ROW);
        MPI_Alltoall(packed, PART / 2, MPI_UINT64_T, arrived, PART / 2, MPI_UINT64_T, s->comm);
        for (long z = 0; z < NZ; z++)
            for (long y = 0; y < ROWS; y++) memcpy(s->in + (y * NZ + z) * ROW, arrived + (z * ROWS + y) * ROW, 8 * ROW);
    }
    MPI_Type_free(&sent);
    MPI_Type_free(&received);
}

static void ft_check(state *s, long n) {
    (void)n;
    for (long i = 0; i < ROWS * NZ; i++) expect(s->in[i * ROW], pattern(s->seed, i % NZ * NY + s->rank * ROWS + i / NZ), i * ROW);
}

static void ft_close(state *s) { free(s->parked); }

const trial program_trials[] = {
    {"exchange", 1, 1, buffers_setup, exchange_prepare, exchange_run, exchange_check, NULL},
    {"cold", 2, 1, cold_setup, NULL, cold_run, NULL, NULL},
    {"step", 1, 1, step_setup, NULL, step_run, NULL, NULL},
    {"ft-transpose", 1, 2, ft_setup, ft_prepare, ft_run, ft_check, ft_close},
    {0},
};
