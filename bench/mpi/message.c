#include "trial.h"

#include <stdlib.h>

enum { TAG = 0, BACKLOG_TAG = 1 };

static void pingpong_setup(state *s) {
    s->out = allocate(s->words);
    s->in = allocate(s->words);
}

static void pingpong_prepare(state *s) {
    if (s->rank == 0) fill(s->out, s->words, s->seed);
}

static void pingpong_run(state *s, long n) {
    uint64_t *out = s->out, *in = s->in;
    for (long i = 0; i < n; i++) {
        if (s->rank == 0) MPI_Send(out, s->words, MPI_UINT64_T, 1, TAG, s->comm);
        MPI_Recv(in, s->words, MPI_UINT64_T, 1 - s->rank, TAG, s->comm, MPI_STATUS_IGNORE);
        in[0]++;
        if (s->rank == 0) {
            uint64_t *sent = out;
            out = in;
            in = sent;
        } else {
            MPI_Send(in, s->words, MPI_UINT64_T, 0, TAG, s->comm);
        }
    }
    s->out = out;
    s->in = in;
}

static void pingpong_check(state *s, long n) {
    if (s->rank != 0) return;
    s->out[0] -= 2 * n;
    for (int i = 0; i < s->words; i++) expect(s->out[i], pattern(s->seed, i), i);
}

static void backlog_setup(state *s) {
    pingpong_setup(s);
    s->parked = allocate(s->backlog);
    s->requests = allocate(s->backlog);
}

static void backlog_close(state *s) {
    MPI_Waitall(s->backlog, s->requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < s->backlog; i++) expect(s->parked[i], pattern(0, i), i);
    free(s->parked);
    free(s->requests);
}

static void pending_setup(state *s) {
    backlog_setup(s);
    for (int i = 0; i < s->backlog; i++)
        MPI_Irecv(&s->parked[i], 1, MPI_UINT64_T, 1 - s->rank, BACKLOG_TAG + i, s->comm, &s->requests[i]);
}

static void pending_close(state *s) {
    for (int i = 0; i < s->backlog; i++) {
        uint64_t word = pattern(0, i);
        MPI_Send(&word, 1, MPI_UINT64_T, 1 - s->rank, BACKLOG_TAG + i, s->comm);
    }
    backlog_close(s);
}

static void unmatched_setup(state *s) {
    backlog_setup(s);
    fill(s->parked, s->backlog, 0);
    /* Waiting for each window keeps the library from walking a long queue of sends that have not left. */
    for (int i = 0; i < s->backlog; i++) {
        MPI_Isend(&s->parked[i], 1, MPI_UINT64_T, 1 - s->rank, BACKLOG_TAG + i, s->comm, &s->requests[i]);
        if (i % WINDOW == WINDOW - 1) MPI_Barrier(s->comm);
    }
}

static void unmatched_close(state *s) {
    for (int i = 0; i < s->backlog; i++) {
        uint64_t word;
        MPI_Recv(&word, 1, MPI_UINT64_T, 1 - s->rank, BACKLOG_TAG + i, s->comm, MPI_STATUS_IGNORE);
        expect(word, pattern(0, i), i);
    }
    backlog_close(s);
}

static void rate_run(state *s, long n) {
    MPI_Request requests[WINDOW];
    uint64_t words[WINDOW];
    for (long i = 0; i < n; i++) {
        uint64_t first = pattern(s->seed, i);
        if (s->rank == 0) {
            for (int j = 0; j < WINDOW; j++) {
                words[j] = first + j;
                MPI_Isend(&words[j], 1, MPI_UINT64_T, 1, TAG, s->comm, &requests[j]);
            }
            MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
            MPI_Recv(NULL, 0, MPI_UINT64_T, 1, TAG, s->comm, MPI_STATUS_IGNORE);
        } else {
            for (int j = 0; j < WINDOW; j++) MPI_Irecv(&words[j], 1, MPI_UINT64_T, 0, TAG, s->comm, &requests[j]);
            MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
            MPI_Send(NULL, 0, MPI_UINT64_T, 0, TAG, s->comm);
            for (int j = 0; j < WINDOW; j++) expect(words[j], first + j, j);
        }
    }
}

const trial message_trials[] = {
    {"pingpong", 2, 1, pingpong_setup, pingpong_prepare, pingpong_run, pingpong_check, NULL},
    {"pending", 2, 1, pending_setup, pingpong_prepare, pingpong_run, pingpong_check, pending_close},
    {"unmatched", 2, 1, unmatched_setup, pingpong_prepare, pingpong_run, pingpong_check, unmatched_close},
    {"message-rate", WINDOW, 1, NULL, NULL, rate_run, NULL, NULL},
    {0},
};
