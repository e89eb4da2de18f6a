// Rank 1 is killed. The others notice, and outstay the signal that a launcher sends them for it.
#include <GASPI.h>
#include <GASPI_Ext.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(void)
{
	gaspi_rank_t me;
	if (gaspi_proc_init(GASPI_BLOCK) != GASPI_SUCCESS || gaspi_proc_rank(&me) != GASPI_SUCCESS)
		return 1;
	gaspi_barrier(GASPI_GROUP_ALL, GASPI_BLOCK);
	if (me == 1)
		raise(SIGKILL);
	while (gaspi_proc_ping(1, GASPI_BLOCK) == GASPI_SUCCESS)
		usleep(1000);
	usleep(300000);
	printf("rank %d survived\n", me);
	return 0;
}
