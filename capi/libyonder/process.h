// What it takes to live in a C program's process.
#ifndef YONDER_PROCESS_H
#define YONDER_PROCESS_H

// Ranks that something else has started, and a way to reach them.
struct yonder_ranks {
	int rank, size;
	// Fills all with each rank's size bytes, and returns 0. It is called only while joining, on the thread that joins.
	int (*allgather)(void *context, void *all, const void *mine, int size);
	void *context;
};

int yonder_allgather(const struct yonder_ranks *ranks, void *all, const void *mine, int size);

// Fills ranks from MPI_COMM_WORLD if MPI is running, and otherwise leaves it alone. Returns NULL, or what is wrong.
const char *yonder_find_mpi(struct yonder_ranks *ranks);

// In libyonder-mpi.so.
void yonder_mpi_world(struct yonder_ranks *ranks);

// Adds SA_ONSTACK to the handlers installed so far, and has this process leave the job when it exits.
void yonder_settle_in(void);

#endif
