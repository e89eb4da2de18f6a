// GASPI beside MPI, whose ranks it takes. With an argument, it expects to be refused.
#include <mpi.h>
#include <pthread.h>

#include "check.h"

static pthread_t caller;
static int allgathers;

int MPI_Allgather(const void *mine, int count, MPI_Datatype type, void *all, int each, MPI_Datatype all_type, MPI_Comm comm)
{
	CHECK(pthread_equal(pthread_self(), caller));
	allgathers++;
	return PMPI_Allgather(mine, count, type, all, each, all_type, comm);
}

int main(int argc, char **argv)
{
	int rank, size;
	caller = pthread_self();
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	if (argc > 1) {
		GIVES(GASPI_ERROR, gaspi_proc_init(GASPI_BLOCK));
		return MPI_Finalize();
	}
	for (int session = 0; session < 2; session++) {
		start();
		CHECK(me == rank && ranks == size && allgathers > 0);
		long *m = create(0, 16);
		m[0] = 100 + me;
		MPI_Barrier(MPI_COMM_WORLD);
		// Each rank reads from the next while that sits in MPI.
		for (int turn = 0; turn < size; turn++) {
			if (turn == rank) {
				OK(gaspi_read(0, 8, next, 0, 0, 8, 0, GASPI_BLOCK));
				OK(gaspi_wait(0, GASPI_BLOCK));
				CHECK(m[1] == 100 + next);
			}
			MPI_Barrier(MPI_COMM_WORLD);
		}
		OK(gaspi_proc_term(GASPI_BLOCK));
	}
	return MPI_Finalize();
}
