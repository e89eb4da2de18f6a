// Rank 1 cannot get to what rank 0 waits for until rank 0's MPI has taken a long message.
#include <pthread.h>

#include "check.h"

enum { BYTES = 1 << 22 };
static int *table[MAX_RANKS], level, strays;
static pthread_t main_thread;

// The library asks MPI by this name, so that profilers do not see it.
int PMPI_Iprobe(int source, int tag, MPI_Comm comm, int *found, MPI_Status *status)
{
	strays += !pthread_equal(pthread_self(), main_thread);
	return MPI_Iprobe(source, tag, comm, found, status);
}

static void barrier(void)
{
	ARMCI_Barrier();
}

static void message(void)
{
	if (me == 0)
		armci_msg_rcv(1, NULL, 0, NULL, 1);
	else
		armci_msg_snd(1, NULL, 0, 0);
}

static void lock(void)
{
	if (me == 0)
		ARMCI_Lock(0, 0);
	ARMCI_Unlock(0, 0);
}

static void poll(void)
{
	if (me == 1)
		ARMCI_PutValueInt(1, table[0], 0);
	while (me == 0 && !ARMCI_GetValueInt(table[0], 0))
		;
}

static void *wait_aside(void *unused)
{
	if (me == 1)
		for (double until = armci_timer() + 0.02; armci_timer() < until;)
			;
	ARMCI_Barrier();
	return unused;
}

int main(int argc, char **argv)
{
	static char data[BYTES];
	main_thread = pthread_self();
	MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
	ARMCI_Init();
	find_neighbours();
	ARMCI_Malloc((void **)table, sizeof(int));
	ARMCI_Create_mutexes(1);
	if (me == 1)
		ARMCI_Lock(0, 0);
	void (*waits[])(void) = {barrier, message, lock, poll};
	for (size_t i = 0; i < sizeof waits / sizeof *waits; i++) {
		MPI_Request request = MPI_REQUEST_NULL;
		if (me == 0)
			MPI_Irecv(data, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
		ARMCI_Barrier();
		if (me == 1)
			MPI_Send(data, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
		waits[i]();
		MPI_Wait(&request, MPI_STATUS_IGNORE);
	}

	// Only the main thread may call MPI.
	pthread_t other;
	CHECK(pthread_create(&other, NULL, wait_aside, NULL) == 0 && pthread_join(other, NULL) == 0);
	CHECK(level == MPI_THREAD_FUNNELED && strays == 0);
	ARMCI_Finalize();
	MPI_Finalize();
	return passed();
}
