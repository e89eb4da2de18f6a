/* The solver of examples/cg in C with MPI, step for step, from zero. Usage: cg SIZE FILE. It writes the bare elements. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static MPI_Comm cube;
static MPI_Datatype faces[3];
static int count[3], sides[3][2];
static long stride[3];
static double talking;

#define TALK(call) (talking -= MPI_Wtime(), (call), talking += MPI_Wtime())

static void stencil(double *restrict out, const double *restrict p, long first, long n, double source, double sign, double *dots) {
    double po = 0, oo = 0;
    for (long c = first, x = stride[0], y = stride[1]; c < first + n; c++) {
        double v = source + sign * (6 * p[c] - p[c - 1] - p[c + 1] - p[c - y] - p[c + y] - p[c - x] - p[c + x]);
        out[c] = v, po += p[c] * v, oo += v * v;
    }
    dots[0] += po, dots[1] += oo;
}

static void start_ghosts(double *p, MPI_Request *requests) {
    double *first = p + stride[0] + stride[1] + 1;
    for (int d = 0; d < 3; d++) {
        MPI_Irecv(first - stride[d], 1, faces[d], sides[d][0], 0, cube, requests++);
        MPI_Irecv(first + count[d] * stride[d], 1, faces[d], sides[d][1], 1, cube, requests++);
        MPI_Isend(first, 1, faces[d], sides[d][0], 1, cube, requests++);
        MPI_Isend(first + (count[d] - 1) * stride[d], 1, faces[d], sides[d][1], 0, cube, requests++);
    }
}

static void apply(double *out, double *p, double source, double sign, double *dots) {
    MPI_Request requests[12];
    MPI_Status statuses[12];
    dots[0] = dots[1] = 0;
    for (int half = 0; half < 2; half++) {
        TALK(half ? (void)MPI_Waitall(12, requests, statuses) : start_ghosts(p, requests));
        for (int i = 1, nk = count[2]; i <= count[0]; i++)
            for (int j = 1; j <= count[1]; j++) {
                long c = i * stride[0] + j * stride[1] + 1;
                int inner = 1 < i && i < count[0] && 1 < j && j < count[1] && nk > 2;
                if (inner && !half) {
                    stencil(out, p, c + 1, nk - 2, source, sign, dots);
                } else if (inner) {
                    stencil(out, p, c, 1, source, sign, dots);
                    stencil(out, p, c + nk - 1, 1, source, sign, dots);
                } else if (half) {
                    stencil(out, p, c, nk, source, sign, dots);
                }
            }
    }
    TALK(MPI_Allreduce(MPI_IN_PLACE, dots, 2, MPI_DOUBLE, MPI_SUM, cube));
}

static MPI_Datatype subarray(const int *sizes, const int *counts, const int *starts) {
    MPI_Datatype type;
    MPI_Type_create_subarray(3, sizes, counts, starts, MPI_ORDER_C, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    return type;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    double began = MPI_Wtime();
    int n = argc == 3 ? atoi(argv[1]) : 0, ranks, rank, blocks[3] = {0}, place[3], lo[3], extent[3], zeros[3] = {0};
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (n < ranks) MPI_Abort(MPI_COMM_WORLD, 2);
    MPI_Dims_create(ranks, 3, blocks);
    MPI_Cart_create(MPI_COMM_WORLD, 3, blocks, zeros, 0, &cube);
    MPI_Cart_coords(cube, rank, 3, place);
    long cells = 1;
    for (int d = 2; d >= 0; d--) {
        lo[d] = n * place[d] / blocks[d], count[d] = n * (place[d] + 1) / blocks[d] - lo[d];
        extent[d] = count[d] + 2, stride[d] = cells, cells *= extent[d];
        MPI_Cart_shift(cube, d, 1, &sides[d][0], &sides[d][1]);
    }
    for (int d = 0; d < 3; d++) faces[d] = subarray(extent, (int[]){d == 0 ? 1 : count[0], d == 1 ? 1 : count[1], d == 2 ? 1 : count[2]}, zeros);

    double *p = calloc(cells, 8), *x = calloc(cells, 8), *r = calloc(cells, 8), *q = calloc(cells, 8), dots[2];
    apply(r, p, 1, -1, dots);
    memcpy(p, r, cells * 8);
    int steps = 0;
    for (double rr = dots[1], goal = 1e-16 * n * n * n; rr > goal && steps < 20 * n; steps++) {
        apply(q, p, 0, 1, dots);
        double alpha = rr / dots[0], before = rr, sum = 0;
        for (long i = 0; i < cells; i++) r[i] -= alpha * q[i], sum += r[i] * r[i];
        TALK(MPI_Allreduce(&sum, &rr, 1, MPI_DOUBLE, MPI_SUM, cube));
        double beta = rr / before;
        for (long i = 0; i < cells; i++) x[i] += alpha * p[i], p[i] = r[i] + beta * p[i];
    }
    apply(r, x, 1, -1, dots);
    double residual = sqrt(dots[1] / n / n / n);

    MPI_File file;
    if (!(residual < 2e-8) || MPI_File_open(cube, argv[2], MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file)) MPI_Abort(cube, 1);
    MPI_File_set_view(file, 0, MPI_DOUBLE, subarray((int[]){n, n, n}, count, lo), "native", MPI_INFO_NULL);
    MPI_File_write_all(file, x, 1, subarray(extent, count, (int[]){1, 1, 1}), MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_File_close(&file);
    if (rank == 0) printf("verified after %d steps in %.3f s: the residual is %.1e\n", steps, MPI_Wtime() - began, residual);
    printf("rank %d spent %.1f ms in ghosts and sums\n", rank, 1e3 * talking);
    MPI_Finalize();
    return 0;
}
