/* GASPI on yonder. Offsets and sizes count bytes. Any thread may make any call. */
#ifndef YONDER_GASPI_H
#define YONDER_GASPI_H

#include "GASPI_types.h"
#include "GPI2_VERSION.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Starting and ending. gaspi_proc_term waits for no other rank, and gaspi_proc_init works again after it. */
gaspi_return_t gaspi_config_get(gaspi_config_t *config);
gaspi_return_t gaspi_config_set(gaspi_config_t config);
gaspi_return_t gaspi_proc_init(gaspi_timeout_t timeout);
gaspi_return_t gaspi_proc_term(gaspi_timeout_t timeout);
gaspi_return_t gaspi_proc_rank(gaspi_rank_t *rank);
gaspi_return_t gaspi_proc_num(gaspi_rank_t *count);

/* Other ranks. Connections make themselves, so connecting is optional. states has an element for each rank. */
gaspi_return_t gaspi_connect(gaspi_rank_t rank, gaspi_timeout_t timeout);
gaspi_return_t gaspi_disconnect(gaspi_rank_t rank, gaspi_timeout_t timeout);
gaspi_return_t gaspi_proc_kill(gaspi_rank_t rank, gaspi_timeout_t timeout);
gaspi_return_t gaspi_state_vec_get(gaspi_state_vector_t states);

/* Groups. Only the commit is collective, and only among the members. */
gaspi_return_t gaspi_group_create(gaspi_group_t *group);
gaspi_return_t gaspi_group_add(gaspi_group_t group, gaspi_rank_t rank);
gaspi_return_t gaspi_group_commit(gaspi_group_t group, gaspi_timeout_t timeout);
gaspi_return_t gaspi_group_delete(gaspi_group_t group);
gaspi_return_t gaspi_group_num(gaspi_number_t *count);
gaspi_return_t gaspi_group_size(gaspi_group_t group, gaspi_number_t *count);
gaspi_return_t gaspi_group_ranks(gaspi_group_t group, gaspi_rank_t *ranks);

/* Segments. create and use are collective; alloc and bind are not, and need a register for each peer. Ranks on one
 * machine reach allocated memory faster than memory that the program supplies. */
gaspi_return_t gaspi_segment_create(gaspi_segment_id_t segment, gaspi_size_t size, gaspi_group_t group,
	gaspi_timeout_t timeout, gaspi_alloc_t policy);
gaspi_return_t gaspi_segment_use(gaspi_segment_id_t segment, gaspi_pointer_t memory, gaspi_size_t size,
	gaspi_group_t group, gaspi_timeout_t timeout, gaspi_memory_description_t ignored);
gaspi_return_t gaspi_segment_alloc(gaspi_segment_id_t segment, gaspi_size_t size, gaspi_alloc_t policy);
gaspi_return_t gaspi_segment_bind(gaspi_segment_id_t segment, gaspi_pointer_t memory, gaspi_size_t size,
	gaspi_memory_description_t ignored);
gaspi_return_t gaspi_segment_register(gaspi_segment_id_t segment, gaspi_rank_t rank, gaspi_timeout_t timeout);
gaspi_return_t gaspi_segment_delete(gaspi_segment_id_t segment);
gaspi_return_t gaspi_segment_ptr(gaspi_segment_id_t segment, gaspi_pointer_t *memory);
gaspi_return_t gaspi_segment_size(gaspi_segment_id_t segment, gaspi_rank_t rank, gaspi_size_t *size);
gaspi_return_t gaspi_segment_num(gaspi_number_t *count);
gaspi_return_t gaspi_segment_list(gaspi_number_t count, gaspi_segment_id_t *segments);

/* Posts. Each takes one slot of its queue until gaspi_wait, or returns GASPI_QUEUE_FULL. None waits for a peer.
 * A write's notification follows all earlier writes to that rank; a read's is local, and becomes 1. */
gaspi_return_t gaspi_write(gaspi_segment_id_t local, gaspi_offset_t local_offset, gaspi_rank_t rank,
	gaspi_segment_id_t remote, gaspi_offset_t remote_offset, gaspi_size_t size,
	gaspi_queue_id_t queue, gaspi_timeout_t timeout);
gaspi_return_t gaspi_read(gaspi_segment_id_t local, gaspi_offset_t local_offset, gaspi_rank_t rank,
	gaspi_segment_id_t remote, gaspi_offset_t remote_offset, gaspi_size_t size,
	gaspi_queue_id_t queue, gaspi_timeout_t timeout);
gaspi_return_t gaspi_write_notify(gaspi_segment_id_t local, gaspi_offset_t local_offset, gaspi_rank_t rank,
	gaspi_segment_id_t remote, gaspi_offset_t remote_offset, gaspi_size_t size,
	gaspi_notification_id_t id, gaspi_notification_t value, gaspi_queue_id_t queue, gaspi_timeout_t timeout);
gaspi_return_t gaspi_read_notify(gaspi_segment_id_t local, gaspi_offset_t local_offset, gaspi_rank_t rank,
	gaspi_segment_id_t remote, gaspi_offset_t remote_offset, gaspi_size_t size,
	gaspi_notification_id_t id, gaspi_queue_id_t queue, gaspi_timeout_t timeout);
gaspi_return_t gaspi_notify(gaspi_segment_id_t remote, gaspi_rank_t rank,
	gaspi_notification_id_t id, gaspi_notification_t value, gaspi_queue_id_t queue, gaspi_timeout_t timeout);

/* The same for count transfers with one rank. Each that is not empty takes a slot. */
gaspi_return_t gaspi_write_list(gaspi_number_t count, gaspi_segment_id_t *locals, gaspi_offset_t *local_offsets,
	gaspi_rank_t rank, gaspi_segment_id_t *remotes, gaspi_offset_t *remote_offsets, gaspi_size_t *sizes,
	gaspi_queue_id_t queue, gaspi_timeout_t timeout);
gaspi_return_t gaspi_read_list(gaspi_number_t count, gaspi_segment_id_t *locals, gaspi_offset_t *local_offsets,
	gaspi_rank_t rank, gaspi_segment_id_t *remotes, gaspi_offset_t *remote_offsets, gaspi_size_t *sizes,
	gaspi_queue_id_t queue, gaspi_timeout_t timeout);
gaspi_return_t gaspi_write_list_notify(gaspi_number_t count, gaspi_segment_id_t *locals, gaspi_offset_t *local_offsets,
	gaspi_rank_t rank, gaspi_segment_id_t *remotes, gaspi_offset_t *remote_offsets, gaspi_size_t *sizes,
	gaspi_segment_id_t notified, gaspi_notification_id_t id, gaspi_notification_t value,
	gaspi_queue_id_t queue, gaspi_timeout_t timeout);
gaspi_return_t gaspi_read_list_notify(gaspi_number_t count, gaspi_segment_id_t *locals, gaspi_offset_t *local_offsets,
	gaspi_rank_t rank, gaspi_segment_id_t *remotes, gaspi_offset_t *remote_offsets, gaspi_size_t *sizes,
	gaspi_segment_id_t notified, gaspi_notification_id_t id, gaspi_queue_id_t queue, gaspi_timeout_t timeout);

/* Receiving notifications. waitsome finds the lowest that is set and clears none. old may be NULL. */
gaspi_return_t gaspi_notify_waitsome(gaspi_segment_id_t segment, gaspi_notification_id_t begin, gaspi_number_t count,
	gaspi_notification_id_t *found, gaspi_timeout_t timeout);
gaspi_return_t gaspi_notify_reset(gaspi_segment_id_t segment, gaspi_notification_id_t id, gaspi_notification_t *old);

/* Queues. After gaspi_wait, the data of every earlier post has landed. */
gaspi_return_t gaspi_wait(gaspi_queue_id_t queue, gaspi_timeout_t timeout);
gaspi_return_t gaspi_queue_create(gaspi_queue_id_t *queue, gaspi_timeout_t timeout);
gaspi_return_t gaspi_queue_delete(gaspi_queue_id_t queue);
gaspi_return_t gaspi_queue_purge(gaspi_queue_id_t queue, gaspi_timeout_t timeout);
gaspi_return_t gaspi_queue_size(gaspi_queue_id_t queue, gaspi_number_t *count);
gaspi_return_t gaspi_queue_num(gaspi_number_t *count);

/* Atomics, on offsets that are multiples of 8. */
gaspi_return_t gaspi_atomic_fetch_add(gaspi_segment_id_t segment, gaspi_offset_t offset, gaspi_rank_t rank,
	gaspi_atomic_value_t delta, gaspi_atomic_value_t *old, gaspi_timeout_t timeout);
gaspi_return_t gaspi_atomic_compare_swap(gaspi_segment_id_t segment, gaspi_offset_t offset, gaspi_rank_t rank,
	gaspi_atomic_value_t expected, gaspi_atomic_value_t value, gaspi_atomic_value_t *old, gaspi_timeout_t timeout);

/* Passive messages. A send succeeds once a receive has matched it. */
gaspi_return_t gaspi_passive_send(gaspi_segment_id_t local, gaspi_offset_t offset, gaspi_rank_t rank,
	gaspi_size_t size, gaspi_timeout_t timeout);
gaspi_return_t gaspi_passive_receive(gaspi_segment_id_t local, gaspi_offset_t offset, gaspi_rank_t *sender,
	gaspi_size_t size, gaspi_timeout_t timeout);
gaspi_return_t gaspi_passive_queue_purge(gaspi_timeout_t timeout);

/* Collectives, one at a time on each group. The buffers are ordinary memory. */
gaspi_return_t gaspi_barrier(gaspi_group_t group, gaspi_timeout_t timeout);
gaspi_return_t gaspi_allreduce(const void *source, gaspi_pointer_t result, gaspi_number_t count,
	gaspi_operation_t operation, gaspi_datatype_t type, gaspi_group_t group, gaspi_timeout_t timeout);
gaspi_return_t gaspi_allreduce_user(const void *source, gaspi_pointer_t result, gaspi_number_t count,
	gaspi_size_t element_size, gaspi_reduce_operation_t operation, gaspi_reduce_state_t state,
	gaspi_group_t group, gaspi_timeout_t timeout);

/* Limits and settings. These work before gaspi_proc_init too. */
gaspi_return_t gaspi_version(float *version);
gaspi_return_t gaspi_group_max(gaspi_number_t *limit);
gaspi_return_t gaspi_segment_max(gaspi_number_t *limit);
gaspi_return_t gaspi_queue_max(gaspi_number_t *limit);
gaspi_return_t gaspi_queue_size_max(gaspi_number_t *limit);
gaspi_return_t gaspi_notification_num(gaspi_number_t *limit);
gaspi_return_t gaspi_rw_list_elem_max(gaspi_number_t *limit);
gaspi_return_t gaspi_allreduce_elem_max(gaspi_number_t *limit);
gaspi_return_t gaspi_allreduce_buf_size(gaspi_size_t *limit);
gaspi_return_t gaspi_transfer_size_min(gaspi_size_t *limit);
gaspi_return_t gaspi_transfer_size_max(gaspi_size_t *limit);
gaspi_return_t gaspi_passive_transfer_size_min(gaspi_size_t *limit);
gaspi_return_t gaspi_passive_transfer_size_max(gaspi_size_t *limit);
gaspi_return_t gaspi_atomic_max(gaspi_atomic_value_t *limit);
gaspi_return_t gaspi_build_infrastructure(gaspi_number_t *topology);
gaspi_return_t gaspi_network_type(gaspi_network_t *network);

/* The machine. */
gaspi_return_t gaspi_time_get(gaspi_time_t *milliseconds);
gaspi_return_t gaspi_time_ticks(gaspi_cycles_t *cycles);
gaspi_return_t gaspi_cpu_frequency(gaspi_float *megahertz);
gaspi_return_t gaspi_machine_type(char name[16]);
gaspi_return_t gaspi_set_socket_affinity(gaspi_uchar numa_node);

/* Printing, to standard output and to gaspi_logger. The caller frees the text of gaspi_print_error. */
void gaspi_printf(const char *format, ...);
void gaspi_print_affinity_mask(void);
gaspi_return_t gaspi_print_error(gaspi_return_t code, gaspi_string_t *text);

/* Statistics. Level 0 counts nothing, 1 (the default) calls and bytes, and 2 times too. */
gaspi_return_t gaspi_statistic_verbosity_level(gaspi_number_t level);
gaspi_return_t gaspi_statistic_counter_max(gaspi_number_t *count);
gaspi_return_t gaspi_statistic_counter_info(gaspi_statistic_counter_t counter, gaspi_statistic_argument_t *argument,
	gaspi_string_t *name, gaspi_string_t *description, gaspi_number_t *level);
gaspi_return_t gaspi_statistic_counter_get(gaspi_statistic_counter_t counter, gaspi_number_t ignored, unsigned long *value);
gaspi_return_t gaspi_statistic_counter_reset(gaspi_statistic_counter_t counter);

/* Does nothing: it is for a profiler to replace. */
gaspi_return_t gaspi_pcontrol(gaspi_pointer_t argument);

/* GPI-2 declares this twin here, and programs call it. */
gaspi_return_t pgaspi_queue_purge(gaspi_queue_id_t queue, gaspi_timeout_t timeout);

#ifdef __cplusplus
}
#endif

#endif
