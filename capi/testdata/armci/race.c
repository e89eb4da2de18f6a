// Times calls from rank 0 to rank 1, which waits in a barrier, and prints each one's name and nanoseconds.
#include <mpi.h>

#include "check.h"

enum { BYTES = 1 << 20, BLOCKS = 1024, BATCHES = 9 };

static double *local, *remote;
static long last;

static void put_fence(void)
{
	ARMCI_Put(local, remote, 8, next);
	ARMCI_Fence(next);
}

static void get(void)
{
	ARMCI_Get(remote, local + 1, 8, next);
}

static void fetch_add(void)
{
	ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &last, remote + BYTES / 8, 1, next);
}

static void strided_put(void)
{
	ARMCI_PutS(local, (int[]){16}, remote, (int[]){16}, (int[]){8, BLOCKS}, 1, next);
	ARMCI_Fence(next);
}

static void lock_unlock(void)
{
	ARMCI_Lock(0, next);
	ARMCI_Unlock(0, next);
}

static void accumulate_bytes(int bytes)
{
	ARMCI_Acc(ARMCI_ACC_DBL, &(double){1}, local, remote, bytes, next);
	ARMCI_Fence(next);
}

static void accumulate(void)
{
	accumulate_bytes(BYTES);
}

static void accumulate_page(void)
{
	accumulate_bytes(8000);
}

static void accumulate_word(void)
{
	accumulate_bytes(8);
}

// 100 by 100 elements of an array that is 500 wide.
static void accumulate_patch(void)
{
	ARMCI_AccS(ARMCI_ACC_DBL, &(double){1}, local, (int[]){800}, remote, (int[]){4000}, (int[]){800, 100}, 1, next);
	ARMCI_Fence(next);
}

static int ascending(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double batch(void (*call)(void), long n)
{
	double start = MPI_Wtime();
	for (long i = 0; i < n; i++)
		call();
	return MPI_Wtime() - start;
}

// Prints the median of batches that take 2 ms or more, and returns how many calls it made.
static long measure(const char *name, void (*call)(void))
{
	long n = 1;
	call();
	while (batch(call, n) < 2e-3)
		n *= 2;
	double seconds[BATCHES];
	for (int i = 0; i < BATCHES; i++)
		seconds[i] = batch(call, n);
	qsort(seconds, BATCHES, sizeof *seconds, ascending);
	printf("time %s %f\n", name, 1e9 * seconds[BATCHES / 2] / (double)n);
	return (2 + BATCHES) * n;
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	ARMCI_Init();
	find_neighbours();
	void *table[MAX_RANKS];
	CHECK(ARMCI_Malloc(table, BYTES + 8) == 0);
	memset(table[me], 0, BYTES + 8);
	remote = table[next];
	local = ARMCI_Malloc_local(BYTES);
	for (int i = 0; i < BYTES / 8; i++)
		local[i] = i != 1;
	ARMCI_Create_mutexes(1);
	ARMCI_Barrier();
	if (me == 0) {
		measure("put+fence", put_fence);
		measure("get", get);
		CHECK(local[1] == 1);
		CHECK(measure("fetch-add", fetch_add) == last + 1);
		measure("strided-put", strided_put);
		measure("lock+unlock", lock_unlock);
		long accumulates = measure("acc-1MiB", accumulate);
		double got[2];
		ARMCI_Get(remote + 2 * BLOCKS - 2, got, 16, next);
		CHECK(got[0] == accumulates + 1 && got[1] == accumulates);
		accumulates += measure("acc-8B", accumulate_word) + measure("acc-8kB", accumulate_page) + measure("acc-patch", accumulate_patch);
		CHECK(ARMCI_GetValueDouble(remote, next) == accumulates + 1);
	}
	ARMCI_Barrier();
	ARMCI_Destroy_mutexes();
	ARMCI_Free_local(local);
	ARMCI_Free(table[me]);
	ARMCI_Finalize();
	MPI_Finalize();
	return passed();
}
