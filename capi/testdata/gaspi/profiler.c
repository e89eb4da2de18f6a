/* A profiler replaces a call, and reaches the library through its twin. This is both C89 and C++, and uses the names
 * of GPI-2 1.0. */
#include <GASPI.h>
#include <GASPI_Ext.h>
#include <GASPI_Threads.h>
#include <PGASPI.h>
#include <stddef.h>

typedef char config_has_its_size[sizeof(gaspi_config_t) == 144 ? 1 : -1];
typedef char network_has_its_place[offsetof(gaspi_config_t, net_typ) == 64 ? 1 : -1];
typedef char codes_have_their_values[GASPI_QUEUE_FULL == 23 && GASPI_ERR_MEMALLOC == 28 ? 1 : -1];

static int barriers;

gaspi_return_t gaspi_barrier(const gaspi_group_t group, const gaspi_timeout_t timeout)
{
	barriers++;
	return pgaspi_barrier(group, timeout);
}

int main(void)
{
	gaspi_config_t config;
	gaspi_number_t depth = 0;
	enum gaspi_alloc_policy_flags policy = GASPI_MEM_INITIALIZED;
	gaspi_config_get(&config);
	config.queue_depth = GASPI_MAX_QSIZE;
	config.mtu = 2048;
	return gaspi_config_set(config) || pgaspi_proc_init(GASPI_BLOCK) || gaspi_queue_size_max(&depth) || depth != 4096 ||
		gaspi_segment_alloc(0, 8, policy) || gaspi_barrier(GASPI_GROUP_ALL, GASPI_BLOCK) || barriers != 1;
}
