// A program that does not include GASPI_Ext.h or GASPI_Threads.h may use their names for itself.
#include <PGASPI.h>

static int gaspi_segment_size, gaspi_rw_list_elem_max, gaspi_cpu_frequency, gaspi_set_socket_affinity, gaspi_printf,
	gaspi_print_affinity_mask, gaspi_initialized, gaspi_threads_sync;

int main(void)
{
	gaspi_const_pointer_t none = 0;
	float value;
	pgaspi_threads_sync();
	pgaspi_statistic_print_counters();
	return gaspi_segment_size + gaspi_rw_list_elem_max + gaspi_cpu_frequency + gaspi_set_socket_affinity + gaspi_printf +
		gaspi_print_affinity_mask + gaspi_initialized + gaspi_threads_sync + !none + pgaspi_statistic_counter_get_f(0, 0, &value);
}
