// Both APIs in one program, on one Go runtime.
#include <GASPI.h>
#include <armci.h>
#include <message.h>
#include <stdio.h>

int main(void)
{
	int one = 1, ranks = 0;
	if (gaspi_proc_init(GASPI_BLOCK) || ARMCI_Init())
		return 1;
	if (gaspi_allreduce(&one, &ranks, 1, GASPI_OP_SUM, GASPI_TYPE_INT, GASPI_GROUP_ALL, GASPI_BLOCK))
		return 1;
	armci_msg_igop(&ranks, 1, "+");
	printf("squared: %d\n", ranks);
	ARMCI_Finalize();
	return gaspi_proc_term(GASPI_BLOCK);
}
