#include "trial.h"

/* Opens a window in memory that the library allocates, for passive access, with every hint that lets it go faster. */
void open_window(state *s, int words, int single_words) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "same_size", "true");
    MPI_Info_set(info, "same_disp_unit", "true");
    MPI_Info_set(info, "alloc_shared_noncontig", "true");
    MPI_Info_set(info, "accumulate_ordering", "none");
    MPI_Info_set(info, "accumulate_ops", "same_op");
    MPI_Info_set(info, "which_accumulate_ops", "sum");
    if (single_words) MPI_Info_set(info, "acc_single_intrinsic", "true");
    MPI_Win_allocate((MPI_Aint)(words + 7) / 8 * 64, 8, info, s->comm, &s->exposed, &s->win);
    MPI_Info_free(&info);
    for (int i = 0; i < words; i++) s->exposed[i] = 0;
    MPI_Win_lock_all(MPI_MODE_NOCHECK, s->win);
}

static void expose(state *s, int words) { open_window(s, words, words == 1); }

/* MPI has no notified put. The data is flushed, then a flag is put, or an empty message sent. */
enum { FLAG_SPINNING, FLAG_PROGRESSING, EMPTY_MESSAGE, NOTIFY_IDIOMS };

static void notify_setup(state *s) { expose(s, 2); }

static void notify_prepare(state *s) { s->exposed[1] = 0; }

static void put_notify(state *s, uint64_t word, uint64_t flag) {
    int peer = 1 - s->rank;
    MPI_Put(&word, 1, MPI_UINT64_T, peer, 0, 1, MPI_UINT64_T, s->win);
    MPI_Win_flush(peer, s->win);
    if (s->idiom == EMPTY_MESSAGE) {
        MPI_Send(NULL, 0, MPI_BYTE, peer, 0, s->comm);
    } else {
        MPI_Put(&flag, 1, MPI_UINT64_T, peer, 1, 1, MPI_UINT64_T, s->win);
        MPI_Win_flush_local(peer, s->win);
    }
}

static uint64_t wait_notify(state *s, uint64_t flag) {
    if (s->idiom == EMPTY_MESSAGE) {
        MPI_Recv(NULL, 0, MPI_BYTE, 1 - s->rank, 0, s->comm, MPI_STATUS_IGNORE);
    } else {
        int found, mask = s->idiom == FLAG_SPINNING ? 1023 : 0;
        for (int spins = 1; __atomic_load_n(&s->exposed[1], __ATOMIC_ACQUIRE) != flag; spins++)
            if (!(spins & mask)) MPI_Iprobe(1 - s->rank, 0, s->comm, &found, MPI_STATUS_IGNORE);
    }
    return __atomic_load_n(&s->exposed[0], __ATOMIC_ACQUIRE);
}

static void notify_run(state *s, long n) {
    for (long i = 0; i < n; i++) {
        uint64_t word = pattern(s->seed, i);
        if (s->rank == 0) put_notify(s, word, i + 1);
        expect(wait_notify(s, i + 1), word, 0);
        if (s->rank == 1) put_notify(s, word, i + 1);
    }
    MPI_Win_flush(1 - s->rank, s->win);
}

static void window_setup(state *s) { expose(s, WINDOW); }

static void get_prepare(state *s) { fill(s->exposed, WINDOW, s->seed); }

static void get_run(state *s, long n) {
    for (long i = 0; s->rank == 0 && i < n; i++) {
        uint64_t word;
        MPI_Get(&word, 1, MPI_UINT64_T, 1, i % WINDOW, 1, MPI_UINT64_T, s->win);
        MPI_Win_flush_local(1, s->win);
        expect(word, pattern(s->seed, i % WINDOW), i % WINDOW);
    }
}

static void fetch_add_setup(state *s) { expose(s, 1); }

static void fetch_add_prepare(state *s) { s->exposed[0] = s->seed; }

static void fetch_add_run(state *s, long n) {
    for (long i = 0; s->rank == 0 && i < n; i++) {
        uint64_t one = 1, old;
        MPI_Fetch_and_op(&one, &old, MPI_UINT64_T, 1, 0, MPI_SUM, s->win);
        MPI_Win_flush_local(1, s->win);
        expect(old, s->seed + i, 0);
    }
    if (s->rank == 0) MPI_Win_flush(1, s->win);
}

static void rate_run(state *s, long n) {
    uint64_t words[WINDOW];
    for (long i = 0; s->rank == 0 && i < n; i++) {
        uint64_t first = pattern(s->seed, i);
        for (int j = 0; j < WINDOW; j++) {
            words[j] = first + j;
            MPI_Put(&words[j], 1, MPI_UINT64_T, 1, j, 1, MPI_UINT64_T, s->win);
        }
        MPI_Win_flush(1, s->win);
    }
}

static void rate_check(state *s, long n) {
    for (int j = 0; s->rank == 1 && j < WINDOW; j++) expect(s->exposed[j], pattern(s->seed, n - 1) + j, j);
}

static void block_setup(state *s) {
    s->out = allocate(s->words);
    expose(s, s->words);
}

static void put_prepare(state *s) { fill(s->out, s->words, s->seed); }

static void put_run(state *s, long n) {
    for (long i = 0; s->rank == 0 && i < n; i++) {
        MPI_Put(s->out, s->words, MPI_UINT64_T, 1, 0, s->words, MPI_UINT64_T, s->win);
        MPI_Win_flush(1, s->win);
    }
}

static void put_check(state *s, long n) {
    for (int i = 0; s->rank == 1 && i < s->words; i++) expect(s->exposed[i], pattern(s->seed, i), i);
}

static void accumulate_prepare(state *s) {
    for (int i = 0; i < s->words; i++) {
        ((double *)s->out)[i] = term(s->seed, i);
        ((double *)s->exposed)[i] = 0;
    }
}

static void accumulate_run(state *s, long n) {
    for (long i = 0; s->rank == 0 && i < n; i++) {
        MPI_Accumulate(s->out, s->words, MPI_DOUBLE, 1, 0, s->words, MPI_DOUBLE, MPI_SUM, s->win);
        MPI_Win_flush(1, s->win);
    }
}

static void accumulate_check(state *s, long n) {
    for (int i = 0; s->rank == 1 && i < s->words; i++) expect_sum(((double *)s->exposed)[i], n * term(s->seed, i), i);
}

enum { VECTOR_TYPE, PUT_EACH, STRIDED_IDIOMS };

static void strided_setup(state *s) {
    s->out = allocate(s->words);
    expose(s, s->words * STRIDE);
    MPI_Type_vector(s->words, 1, STRIDE, MPI_UINT64_T, &s->column);
    MPI_Type_commit(&s->column);
}

static void strided_run(state *s, long n) {
    for (long i = 0; s->rank == 0 && i < n; i++) {
        if (s->idiom == VECTOR_TYPE)
            MPI_Put(s->out, s->words, MPI_UINT64_T, 1, 0, 1, s->column, s->win);
        else
            for (int j = 0; j < s->words; j++)
                MPI_Put(&s->out[j], 1, MPI_UINT64_T, 1, j * STRIDE, 1, MPI_UINT64_T, s->win);
        MPI_Win_flush(1, s->win);
    }
}

static void strided_check(state *s, long n) {
    for (int i = 0; s->rank == 1 && i < s->words * STRIDE; i++)
        expect(s->exposed[i], i % STRIDE ? 0 : pattern(s->seed, i / STRIDE), i);
}

static void strided_close(state *s) { MPI_Type_free(&s->column); }

const trial onesided_trials[] = {
    {"put-notify", 2, NOTIFY_IDIOMS, notify_setup, notify_prepare, notify_run, NULL, NULL},
    {"get", 1, 1, window_setup, get_prepare, get_run, NULL, NULL},
    {"fetch-add", 1, 1, fetch_add_setup, fetch_add_prepare, fetch_add_run, NULL, NULL},
    {"put-rate", WINDOW, 1, window_setup, NULL, rate_run, rate_check, NULL},
    {"put", 1, 1, block_setup, put_prepare, put_run, put_check, NULL},
    {"accumulate", 1, 1, block_setup, accumulate_prepare, accumulate_run, accumulate_check, NULL},
    {"strided-put", 1, STRIDED_IDIOMS, strided_setup, put_prepare, strided_run, strided_check, strided_close},
    {0},
};
