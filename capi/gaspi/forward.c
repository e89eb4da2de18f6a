// The calls that Go does entirely.
#include "entry.h"

#pragma GCC diagnostic ignored "-Wunused-parameter" // policies, memory descriptions, and timeouts of what never waits

#define FORWARD(name, arguments, ...) ENTRY(name, __VA_ARGS__) { return yonder_gaspi_##name arguments; }

FORWARD(config_set, (&config), gaspi_config_t config)
FORWARD(proc_init, (timeout), gaspi_timeout_t timeout)
FORWARD(proc_local_rank, (rank), gaspi_rank_t *rank)
FORWARD(proc_local_num, (count), gaspi_rank_t *count)
FORWARD(proc_kill, (rank, timeout), gaspi_rank_t rank, gaspi_timeout_t timeout)
FORWARD(proc_ping, (rank, timeout), gaspi_rank_t rank, gaspi_timeout_t timeout)
FORWARD(connect, (rank, timeout), gaspi_rank_t rank, gaspi_timeout_t timeout)
FORWARD(disconnect, (rank, timeout), gaspi_rank_t rank, gaspi_timeout_t timeout)
FORWARD(state_vec_get, (states), gaspi_state_vector_t states)
FORWARD(numa_socket, (node), gaspi_uchar *node)
FORWARD(set_socket_affinity, (node), gaspi_uchar node)

FORWARD(group_create, (group), gaspi_group_t *group)
FORWARD(group_add, (group, rank), gaspi_group_t group, gaspi_rank_t rank)
FORWARD(group_commit, (group, timeout), gaspi_group_t group, gaspi_timeout_t timeout)
FORWARD(group_delete, (group), gaspi_group_t group)
FORWARD(group_num, (count), gaspi_number_t *count)
FORWARD(group_size, (group, count), gaspi_group_t group, gaspi_number_t *count)
FORWARD(group_ranks, (group, ranks), gaspi_group_t group, gaspi_rank_t *ranks)

FORWARD(barrier, (group, timeout), gaspi_group_t group, gaspi_timeout_t timeout)
FORWARD(allreduce, (source, result, count, operation, type, group, timeout),
	gaspi_const_pointer_t source, gaspi_pointer_t result, gaspi_number_t count, gaspi_operation_t operation, gaspi_datatype_t type,
	gaspi_group_t group, gaspi_timeout_t timeout)
FORWARD(allreduce_user, (source, result, &(struct yonder_gaspi_operator){operation, state, count, element_size, timeout}, group),
	gaspi_const_pointer_t source, gaspi_pointer_t result, gaspi_number_t count, gaspi_size_t element_size,
	gaspi_reduce_operation_t operation, gaspi_reduce_state_t state, gaspi_group_t group, gaspi_timeout_t timeout)

FORWARD(segment_alloc, (id, size), gaspi_segment_id_t id, gaspi_size_t size, gaspi_alloc_t policy)
FORWARD(segment_create, (id, size, group, timeout),
	gaspi_segment_id_t id, gaspi_size_t size, gaspi_group_t group, gaspi_timeout_t timeout, gaspi_alloc_t policy)
FORWARD(segment_bind, (id, memory, size),
	gaspi_segment_id_t id, gaspi_pointer_t memory, gaspi_size_t size, gaspi_memory_description_t description)
FORWARD(segment_use, (id, memory, size, group, timeout), gaspi_segment_id_t id, gaspi_pointer_t memory, gaspi_size_t size,
	gaspi_group_t group, gaspi_timeout_t timeout, gaspi_memory_description_t description)
FORWARD(segment_register, (id, rank, timeout), gaspi_segment_id_t id, gaspi_rank_t rank, gaspi_timeout_t timeout)
FORWARD(segment_delete, (id), gaspi_segment_id_t id)
FORWARD(segment_ptr, (id, (uintptr_t *)memory), gaspi_segment_id_t id, gaspi_pointer_t *memory)
FORWARD(segment_size, (id, rank, size), gaspi_segment_id_t id, gaspi_rank_t rank, gaspi_size_t *size)
FORWARD(segment_num, (count), gaspi_number_t *count)
FORWARD(segment_list, (count, ids), gaspi_number_t count, gaspi_segment_id_t *ids)
FORWARD(segment_avail_local, (id), gaspi_segment_id_t *id)

FORWARD(queue_create, (queue), gaspi_queue_id_t *queue, gaspi_timeout_t timeout)
FORWARD(queue_delete, (queue), gaspi_queue_id_t queue)
FORWARD(queue_purge, (queue), gaspi_queue_id_t queue, gaspi_timeout_t timeout)

FORWARD(passive_send, (local, offset, rank, size, timeout),
	gaspi_segment_id_t local, gaspi_offset_t offset, gaspi_rank_t rank, gaspi_size_t size, gaspi_timeout_t timeout)
ENTRY(passive_receive, gaspi_segment_id_t local, gaspi_offset_t offset, gaspi_rank_t *sender, gaspi_size_t size, gaspi_timeout_t timeout)
{
	return yonder_gaspi_linger(timeout, yonder_gaspi_passive_receive(local, offset, sender, size, timeout));
}
FORWARD(passive_queue_purge, (), gaspi_timeout_t timeout)

FORWARD(statistic_counter_get, (counter, value), gaspi_statistic_counter_t counter, gaspi_number_t argument, unsigned long *value)
FORWARD(statistic_counter_reset, (counter), gaspi_statistic_counter_t counter)
