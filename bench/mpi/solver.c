/* Two cubes with one layer of ghosts exchange the face at which they meet: packed by hand, or as a datatype. */
#include "trial.h"

#include <math.h>
#include <stdlib.h>

static struct {
    double *cells;
    int side;
    size_t outer, inner; /* the strides within a face */
    size_t edge, ghost;  /* where the two faces begin */
    MPI_Datatype face;
} cube;

static void setup(state *s, int along) {
    int side = cube.side = (int)sqrt(s->words), n = side + 2;
    size_t strides[] = {(size_t)n * n, n, 1};
    cube.cells = allocate((size_t)n * n * n);
    cube.outer = strides[along == 0 ? 1 : 0];
    cube.inner = strides[along == 0 ? 2 : 1];
    cube.edge = (s->rank ? 1 : side) * strides[along] + cube.outer + cube.inner;
    cube.ghost = (s->rank ? 0 : side + 1) * strides[along] + cube.outer + cube.inner;
    int sizes[] = {n, n, n}, counts[] = {side, side, side}, starts[] = {0, 0, 0};
    counts[along] = 1;
    MPI_Type_create_subarray(3, sizes, counts, starts, MPI_ORDER_C, MPI_DOUBLE, &cube.face);
    MPI_Type_commit(&cube.face);
    s->out = allocate(s->words);
    s->in = allocate(s->words);
}

static void first_setup(state *s) { setup(s, 0); }
static void last_setup(state *s) { setup(s, 2); }

static double *cell(size_t face, int i) { return cube.cells + face + i / cube.side * cube.outer + i % cube.side * cube.inner; }

static void prepare(state *s) {
    for (int i = 0; i < s->words; i++) *cell(cube.edge, i) = term(2 * s->seed + s->rank, i);
}

static void copy_face(double *restrict to, size_t to_outer, size_t to_inner, const double *restrict from, size_t from_outer,
                      size_t from_inner) {
    int side = cube.side;
    for (int i = 0; i < side; i++, to += to_outer, from += from_outer) {
        if (to_inner == from_inner)
            __builtin_memcpy(to, from, side * sizeof *to);
        else
            for (int j = 0; j < side; j++) to[j * to_inner] = from[j * from_inner];
    }
}

static void run(state *s, long n) {
    int peer = 1 - s->rank;
    double *edge = cube.cells + cube.edge, *ghost = cube.cells + cube.ghost, *out = (double *)s->out, *in = (double *)s->in;
    for (long i = 0; i < n; i++) {
        if (s->idiom == 1) {
            MPI_Sendrecv(edge, 1, cube.face, peer, 0, ghost, 1, cube.face, peer, 0, s->comm, MPI_STATUS_IGNORE);
            continue;
        }
        copy_face(out, cube.side, 1, edge, cube.outer, cube.inner);
        MPI_Sendrecv(out, s->words, MPI_DOUBLE, peer, 0, in, s->words, MPI_DOUBLE, peer, 0, s->comm, MPI_STATUS_IGNORE);
        copy_face(ghost, cube.outer, cube.inner, in, cube.side, 1);
    }
}

static void check(state *s, long n) {
    for (int i = 0; i < s->words; i++) expect_sum(*cell(cube.ghost, i), term(2 * s->seed + 1 - s->rank, i), i);
}

static void close_cube(state *s) {
    MPI_Type_free(&cube.face);
    free(cube.cells);
}

const trial solver_trials[] = {
    {"ghosts-first", 1, 2, first_setup, prepare, run, check, close_cube},
    {"ghosts-last", 1, 2, last_setup, prepare, run, check, close_cube},
    {0},
};
