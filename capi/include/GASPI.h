/* GASPI on yonder. Offsets and sizes count bytes. Any thread may make any call.
 * The Fortran module is made from these declarations: the names of parameters are its keywords, and [] marks an array. */
#ifndef YONDER_GASPI_H
#define YONDER_GASPI_H

#include "GASPI_types.h"
#include "GPI2_VERSION.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Starting and ending. gaspi_proc_term waits for the queues, and ends GASPI even if it reports an error of theirs.
 * It is not collective, and gaspi_proc_init works again after it. */
gaspi_return_t gaspi_config_get(gaspi_config_t *config);
gaspi_return_t gaspi_config_set(gaspi_config_t new_config);
gaspi_return_t gaspi_proc_init(gaspi_timeout_t timeout_ms);
gaspi_return_t gaspi_proc_term(gaspi_timeout_t timeout_ms);
gaspi_return_t gaspi_proc_rank(gaspi_rank_t *rank);
gaspi_return_t gaspi_proc_num(gaspi_rank_t *proc_num);

/* Other ranks. Connections make themselves, so connecting is optional. states has an element for each rank. */
gaspi_return_t gaspi_connect(gaspi_rank_t rank, gaspi_timeout_t timeout_ms);
gaspi_return_t gaspi_disconnect(gaspi_rank_t rank, gaspi_timeout_t timeout_ms);
gaspi_return_t gaspi_proc_kill(gaspi_rank_t rank, gaspi_timeout_t timeout_ms);
gaspi_return_t gaspi_state_vec_get(gaspi_state_vector_t state_vector);

/* Groups. Only the commit is collective, and only among the members. */
gaspi_return_t gaspi_group_create(gaspi_group_t *group);
gaspi_return_t gaspi_group_add(gaspi_group_t group, gaspi_rank_t rank);
gaspi_return_t gaspi_group_commit(gaspi_group_t group, gaspi_timeout_t timeout_ms);
gaspi_return_t gaspi_group_delete(gaspi_group_t group);
gaspi_return_t gaspi_group_num(gaspi_number_t *group_num);
gaspi_return_t gaspi_group_size(gaspi_group_t group, gaspi_number_t *group_size);
gaspi_return_t gaspi_group_ranks(gaspi_group_t group, gaspi_rank_t group_ranks[]);

/* Segments. create and use are collective; alloc and bind are not, and need a register for each peer. Ranks on one
 * machine reach allocated memory faster than memory that the program supplies. */
gaspi_return_t gaspi_segment_create(gaspi_segment_id_t segment_id, gaspi_size_t size, gaspi_group_t group,
	gaspi_timeout_t timeout_ms, gaspi_alloc_t alloc_policy);
gaspi_return_t gaspi_segment_use(gaspi_segment_id_t segment_id, gaspi_pointer_t ptr, gaspi_size_t size,
	gaspi_group_t group, gaspi_timeout_t timeout_ms, gaspi_memory_description_t desc);
gaspi_return_t gaspi_segment_alloc(gaspi_segment_id_t segment_id, gaspi_size_t size, gaspi_alloc_t alloc_policy);
gaspi_return_t gaspi_segment_bind(gaspi_segment_id_t segment_id, gaspi_pointer_t ptr, gaspi_size_t size,
	gaspi_memory_description_t desc);
gaspi_return_t gaspi_segment_register(gaspi_segment_id_t segment_id, gaspi_rank_t rank, gaspi_timeout_t timeout_ms);
gaspi_return_t gaspi_segment_delete(gaspi_segment_id_t segment_id);
gaspi_return_t gaspi_segment_ptr(gaspi_segment_id_t segment_id, gaspi_pointer_t *ptr);
gaspi_return_t gaspi_segment_num(gaspi_number_t *segment_num);
gaspi_return_t gaspi_segment_list(gaspi_number_t num, gaspi_segment_id_t segment_id_list[]);

/* Posts. Each takes one slot of its queue until gaspi_wait, or returns GASPI_QUEUE_FULL. None waits for a peer.
 * A write's notification follows all earlier writes to and reads from that rank; a read's is local, and becomes 1. */
gaspi_return_t gaspi_write(gaspi_segment_id_t segment_id_local, gaspi_offset_t offset_local, gaspi_rank_t rank,
	gaspi_segment_id_t segment_id_remote, gaspi_offset_t offset_remote, gaspi_size_t size, gaspi_queue_id_t queue,
	gaspi_timeout_t timeout_ms);
gaspi_return_t gaspi_read(gaspi_segment_id_t segment_id_local, gaspi_offset_t offset_local, gaspi_rank_t rank,
	gaspi_segment_id_t segment_id_remote, gaspi_offset_t offset_remote, gaspi_size_t size, gaspi_queue_id_t queue,
	gaspi_timeout_t timeout_ms);
gaspi_return_t gaspi_write_notify(gaspi_segment_id_t segment_id_local, gaspi_offset_t offset_local, gaspi_rank_t rank,
	gaspi_segment_id_t segment_id_remote, gaspi_offset_t offset_remote, gaspi_size_t size,
	gaspi_notification_id_t notification_id, gaspi_notification_t notification_value, gaspi_queue_id_t queue,
	gaspi_timeout_t timeout_ms);
gaspi_return_t gaspi_read_notify(gaspi_segment_id_t segment_id_local, gaspi_offset_t offset_local, gaspi_rank_t rank,
	gaspi_segment_id_t segment_id_remote, gaspi_offset_t offset_remote, gaspi_size_t size,
	gaspi_notification_id_t notification_id, gaspi_queue_id_t queue, gaspi_timeout_t timeout_ms);
gaspi_return_t gaspi_notify(gaspi_segment_id_t segment_id_remote, gaspi_rank_t rank,
	gaspi_notification_id_t notification_id, gaspi_notification_t notification_value, gaspi_queue_id_t queue,
	gaspi_timeout_t timeout_ms);

/* The same for count transfers with one rank. Each that is not empty takes a slot. */
gaspi_return_t gaspi_write_list(gaspi_number_t num, gaspi_segment_id_t segment_id_local[], gaspi_offset_t offset_local[],
	gaspi_rank_t rank, gaspi_segment_id_t segment_id_remote[], gaspi_offset_t offset_remote[], gaspi_size_t size[],
	gaspi_queue_id_t queue, gaspi_timeout_t timeout_ms);
gaspi_return_t gaspi_read_list(gaspi_number_t num, gaspi_segment_id_t segment_id_local[], gaspi_offset_t offset_local[],
	gaspi_rank_t rank, gaspi_segment_id_t segment_id_remote[], gaspi_offset_t offset_remote[], gaspi_size_t size[],
	gaspi_queue_id_t queue, gaspi_timeout_t timeout_ms);
gaspi_return_t gaspi_write_list_notify(gaspi_number_t num, gaspi_segment_id_t segment_id_local[],
	gaspi_offset_t offset_local[], gaspi_rank_t rank, gaspi_segment_id_t segment_id_remote[], gaspi_offset_t offset_remote[],
	gaspi_size_t size[], gaspi_segment_id_t segment_id_notification, gaspi_notification_id_t notification_id,
	gaspi_notification_t notification_value, gaspi_queue_id_t queue, gaspi_timeout_t timeout_ms);
gaspi_return_t gaspi_read_list_notify(gaspi_number_t num, gaspi_segment_id_t segment_id_local[],
	gaspi_offset_t offset_local[], gaspi_rank_t rank, gaspi_segment_id_t segment_id_remote[], gaspi_offset_t offset_remote[],
	gaspi_size_t size[], gaspi_segment_id_t segment_id_notification, gaspi_notification_id_t notification_id,
	gaspi_queue_id_t queue, gaspi_timeout_t timeout_ms);

/* Receiving notifications. waitsome finds the lowest that is set and clears none. old may be NULL. */
gaspi_return_t gaspi_notify_waitsome(gaspi_segment_id_t segment_id_local, gaspi_notification_id_t notification_begin,
	gaspi_number_t num, gaspi_notification_id_t *first_id, gaspi_timeout_t timeout_ms);
gaspi_return_t gaspi_notify_reset(gaspi_segment_id_t segment_id_local, gaspi_notification_id_t notification_id,
	gaspi_notification_t *old_notification_val);

/* Queues. After gaspi_wait, the data of every earlier post has landed. */
gaspi_return_t gaspi_wait(gaspi_queue_id_t queue, gaspi_timeout_t timeout_ms);
gaspi_return_t gaspi_queue_create(gaspi_queue_id_t *queue, gaspi_timeout_t timeout_ms);
gaspi_return_t gaspi_queue_delete(gaspi_queue_id_t queue);
gaspi_return_t gaspi_queue_purge(gaspi_queue_id_t queue, gaspi_timeout_t timeout_ms);
gaspi_return_t gaspi_queue_size(gaspi_queue_id_t queue, gaspi_number_t *queue_size);
gaspi_return_t gaspi_queue_num(gaspi_number_t *queue_num);

/* Atomics, on offsets that are multiples of 8. */
gaspi_return_t gaspi_atomic_fetch_add(gaspi_segment_id_t segment_id, gaspi_offset_t offset, gaspi_rank_t rank,
	gaspi_atomic_value_t val_add, gaspi_atomic_value_t *val_old, gaspi_timeout_t timeout_ms);
gaspi_return_t gaspi_atomic_compare_swap(gaspi_segment_id_t segment_id, gaspi_offset_t offset, gaspi_rank_t rank,
	gaspi_atomic_value_t comparator, gaspi_atomic_value_t val_new, gaspi_atomic_value_t *val_old,
	gaspi_timeout_t timeout_ms);

/* Passive messages. A send succeeds once a receive has matched it. */
gaspi_return_t gaspi_passive_send(gaspi_segment_id_t segment_id_local, gaspi_offset_t offset_local, gaspi_rank_t rank,
	gaspi_size_t size, gaspi_timeout_t timeout_ms);
gaspi_return_t gaspi_passive_receive(gaspi_segment_id_t segment_id_local, gaspi_offset_t offset_local,
	gaspi_rank_t *rem_rank, gaspi_size_t size, gaspi_timeout_t timeout_ms);
gaspi_return_t gaspi_passive_queue_purge(gaspi_timeout_t timeout_ms);

/* Collectives: a group may have a barrier and a reduction open at once. The buffers are ordinary memory. */
gaspi_return_t gaspi_barrier(gaspi_group_t group, gaspi_timeout_t timeout_ms);
gaspi_return_t gaspi_allreduce(gaspi_const_pointer_t buffer_send, gaspi_pointer_t buffer_receive, gaspi_number_t num,
	gaspi_operation_t operation, gaspi_datatype_t datatyp, gaspi_group_t group, gaspi_timeout_t timeout_ms);
gaspi_return_t gaspi_allreduce_user(gaspi_const_pointer_t buffer_send, gaspi_pointer_t buffer_receive, gaspi_number_t num,
	gaspi_size_t element_size, gaspi_reduce_operation_t reduce_operation, gaspi_reduce_state_t reduce_state,
	gaspi_group_t group, gaspi_timeout_t timeout_ms);

/* Limits and settings. These work before gaspi_proc_init too. */
gaspi_return_t gaspi_version(float *version);
gaspi_return_t gaspi_group_max(gaspi_number_t *group_max);
gaspi_return_t gaspi_segment_max(gaspi_number_t *segment_max);
gaspi_return_t gaspi_queue_max(gaspi_number_t *queue_max);
gaspi_return_t gaspi_queue_size_max(gaspi_number_t *queue_size_max);
gaspi_return_t gaspi_notification_num(gaspi_number_t *notification_num);
gaspi_return_t gaspi_allreduce_elem_max(gaspi_number_t *elem_max);
gaspi_return_t gaspi_allreduce_buf_size(gaspi_size_t *buf_size);
gaspi_return_t gaspi_transfer_size_min(gaspi_size_t *transfer_size_min);
gaspi_return_t gaspi_transfer_size_max(gaspi_size_t *transfer_size_max);
gaspi_return_t gaspi_passive_transfer_size_min(gaspi_size_t *limit);
gaspi_return_t gaspi_passive_transfer_size_max(gaspi_size_t *limit);
gaspi_return_t gaspi_atomic_max(gaspi_atomic_value_t *limit);
gaspi_return_t gaspi_build_infrastructure(gaspi_number_t *topology);
gaspi_return_t gaspi_network_type(gaspi_network_t *network_type);

/* The machine. gaspi_machine_type is from GPI-2 1.0. */
gaspi_return_t gaspi_time_get(gaspi_time_t *wtime);
gaspi_return_t gaspi_time_ticks(gaspi_cycles_t *ticks);
gaspi_return_t gaspi_machine_type(char name[16]);

/* The caller frees the text. */
gaspi_return_t gaspi_print_error(gaspi_return_t code, gaspi_string_t *text);

/* Statistics. Level 0 counts nothing, 1 (the default) calls and bytes, and 2 times too. */
gaspi_return_t gaspi_statistic_verbosity_level(gaspi_number_t verbosity_level_);
gaspi_return_t gaspi_statistic_counter_max(gaspi_number_t *counter_max);
gaspi_return_t gaspi_statistic_counter_info(gaspi_statistic_counter_t counter,
	gaspi_statistic_argument_t *counter_argument, gaspi_string_t *counter_name, gaspi_string_t *counter_description,
	gaspi_number_t *verbosity_level);
gaspi_return_t gaspi_statistic_counter_get(gaspi_statistic_counter_t counter, gaspi_number_t argument,
	unsigned long *value_arg);
gaspi_return_t gaspi_statistic_counter_reset(gaspi_statistic_counter_t counter);

/* Does nothing: it is for a profiler to replace. */
gaspi_return_t gaspi_pcontrol(gaspi_pointer_t argument);

/* GPI-2 declares this twin here, and programs call it. */
gaspi_return_t pgaspi_queue_purge(gaspi_queue_id_t queue, gaspi_timeout_t timeout_ms);

#ifdef __cplusplus
}
#endif

#endif
