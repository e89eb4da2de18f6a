// libyonder-mpi.so: all that depends on one MPI's binary interface, for taking the ranks from it.
#include <mpi.h>

#include "process.h"

static int allgather(void *context, void *all, const void *mine, int size)
{
	(void)context;
	return MPI_Allgather(mine, size, MPI_BYTE, all, size, MPI_BYTE, MPI_COMM_WORLD);
}

void yonder_mpi_world(struct yonder_ranks *ranks)
{
	*ranks = (struct yonder_ranks){.allgather = allgather};
	MPI_Comm_rank(MPI_COMM_WORLD, &ranks->rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks->size);
}
