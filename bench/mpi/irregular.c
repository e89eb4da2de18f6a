#include "trial.h"

enum { BINS = 1 << 17, SAMPLES = 1 << 15, INDEXED = 1 << 12, LONGEST_BATCH = 16384 };

/* A random rank of a pair, above a random bin. */
static uint64_t sample(uint64_t seed, int rank, int i) {
    uint64_t x = pattern(seed, rank * SAMPLES + i);
    x = (x ^ x >> 32) * 0xbf58476d1ce4e5b9u;
    return x >> 63 << 32 | (x >> 32) % BINS;
}

/* The histogram aggregated by hand. Each rank has two batches, so that one fills while the other is sent, and this rank's own
 * never goes through MPI. A short batch is the last. Each idiom is a length of batch. */
static const int batch_lengths[] = {500, 1000, 4096, LONGEST_BATCH};

typedef struct {
    uint64_t *table, *arriving;
    int length, peer, ended;
    MPI_Request receive;
} receiver;

static void count(uint64_t *table, const uint64_t *items, int n) {
    for (int i = 0; i < n; i++) table[(uint32_t)items[i]]++;
}

static void take_arrivals(state *s, receiver *r) {
    MPI_Status status;
    for (int arrived, n; !r->ended && (MPI_Test(&r->receive, &arrived, &status), arrived);) {
        MPI_Get_count(&status, MPI_UINT64_T, &n);
        count(r->table, r->arriving, n);
        if (!(r->ended = n < r->length)) MPI_Irecv(r->arriving, r->length, MPI_UINT64_T, r->peer, 0, s->comm, &r->receive);
    }
}

static void finish_send(state *s, receiver *r, MPI_Request *send) {
    int sent;
    do {
        take_arrivals(s, r);
        MPI_Test(send, &sent, MPI_STATUS_IGNORE);
    } while (!sent);
}

static void push_setup(state *s) {
    s->out = allocate(SAMPLES + 4 * LONGEST_BATCH);
    s->in = allocate(BINS);
}

static void push_prepare(state *s) {
    for (int i = 0; i < SAMPLES; i++) s->out[i] = sample(s->seed, s->rank, i);
}

static void push_run(state *s, long n) {
    const int length = batch_lengths[s->idiom], me = s->rank, peer = 1 - me;
    const uint64_t *items = s->out;
    uint64_t *room = s->out + SAMPLES, *filling[2] = {room, room + length}, *sending = room + 2 * length;
    receiver r = {.table = s->in, .arriving = room + 3 * length, .length = length, .peer = peer};
    MPI_Request send = MPI_REQUEST_NULL;
    int filled[2] = {0, 0};
    MPI_Irecv(r.arriving, length, MPI_UINT64_T, peer, 0, s->comm, &r.receive);
    while (n--)
        for (int i = 0; i < SAMPLES; i++) {
            int to = items[i] >> 32;
            filling[to][filled[to]++] = items[i];
            if (filled[to] < length) continue;
            uint64_t *full = filling[to];
            filled[to] = 0;
            if (to == me) {
                count(r.table, full, length);
                take_arrivals(s, &r);
            } else {
                finish_send(s, &r, &send);
                MPI_Isend(full, length, MPI_UINT64_T, peer, 0, s->comm, &send);
                filling[to] = sending;
                sending = full;
            }
        }
    count(r.table, filling[me], filled[me]);
    finish_send(s, &r, &send);
    MPI_Isend(filling[peer], filled[peer], MPI_UINT64_T, peer, 0, s->comm, &send);
    finish_send(s, &r, &send);
    while (!r.ended) take_arrivals(s, &r);
    MPI_Barrier(s->comm);
}

static void expect_empty(const uint64_t *table) {
    for (int i = 0; i < BINS; i++) expect(table[i], 0, i);
}

static void push_check(state *s, long n) {
    for (int from = 0; from < 2; from++)
        for (int i = 0; i < SAMPLES; i++) {
            uint64_t item = sample(s->seed, from, i);
            if ((int)(item >> 32) == s->rank) s->in[(uint32_t)item] -= n;
        }
    expect_empty(s->in);
}

/* The rest take an element at a time, and flush once an iteration. */
static void indexed_setup(state *s) {
    s->out = allocate(INDEXED);
    s->in = allocate(INDEXED);
    open_window(s, BINS, 1);
}

static void update_prepare(state *s) {
    for (int i = 0; i < INDEXED; i++) s->out[i] = (uint32_t)sample(s->seed, 0, i);
}

static void update_run(state *s, long n) {
    static const uint64_t one = 1;
    while (s->rank == 0 && n--) {
        for (int i = 0; i < INDEXED; i++) MPI_Accumulate(&one, 1, MPI_UINT64_T, 1, s->out[i], 1, MPI_UINT64_T, MPI_SUM, s->win);
        MPI_Win_flush(1, s->win);
    }
}

static void update_check(state *s, long n) {
    for (int i = 0; s->rank == 1 && i < INDEXED; i++) s->exposed[s->out[i]] -= n;
    expect_empty(s->exposed);
}

static void get_prepare(state *s) {
    update_prepare(s);
    fill(s->exposed, BINS, s->seed);
}

static void get_run(state *s, long n) {
    while (s->rank == 0 && n--) {
        for (int i = 0; i < INDEXED; i++) MPI_Get(&s->in[i], 1, MPI_UINT64_T, 1, s->out[i], 1, MPI_UINT64_T, s->win);
        MPI_Win_flush_local(1, s->win);
    }
}

static void get_check(state *s, long n) {
    for (int i = 0; s->rank == 0 && i < INDEXED; i++) expect(s->in[i], pattern(s->seed, s->out[i]), i);
}

const trial irregular_trials[] = {
    {"histogram-push", SAMPLES, sizeof batch_lengths / sizeof *batch_lengths, push_setup, push_prepare, push_run, push_check, NULL},
    {"indexed-update", INDEXED, 1, indexed_setup, update_prepare, update_run, update_check, NULL},
    {"indexed-get", INDEXED, 1, indexed_setup, get_prepare, get_run, get_check, NULL},
    {0},
};
