/* A profiler defines gaspi_NAME itself, and calls pgaspi_NAME for the work. */
#ifndef YONDER_PGASPI_H
#define YONDER_PGASPI_H

#include "GASPI.h"

#ifdef __cplusplus
extern "C" {
#endif

#define YONDER_TWIN(name) extern __typeof__(gaspi_##name) pgaspi_##name
YONDER_TWIN(allreduce);
YONDER_TWIN(allreduce_buf_size);
YONDER_TWIN(allreduce_elem_max);
YONDER_TWIN(allreduce_user);
YONDER_TWIN(atomic_compare_swap);
YONDER_TWIN(atomic_fetch_add);
YONDER_TWIN(atomic_max);
YONDER_TWIN(barrier);
YONDER_TWIN(build_infrastructure);
YONDER_TWIN(config_get);
YONDER_TWIN(config_set);
YONDER_TWIN(connect);
YONDER_TWIN(disconnect);
YONDER_TWIN(group_add);
YONDER_TWIN(group_commit);
YONDER_TWIN(group_create);
YONDER_TWIN(group_delete);
YONDER_TWIN(group_max);
YONDER_TWIN(group_num);
YONDER_TWIN(group_ranks);
YONDER_TWIN(group_size);
YONDER_TWIN(machine_type);
YONDER_TWIN(network_type);
YONDER_TWIN(notification_num);
YONDER_TWIN(notify);
YONDER_TWIN(notify_reset);
YONDER_TWIN(notify_waitsome);
YONDER_TWIN(passive_queue_purge);
YONDER_TWIN(passive_receive);
YONDER_TWIN(passive_send);
YONDER_TWIN(passive_transfer_size_max);
YONDER_TWIN(passive_transfer_size_min);
YONDER_TWIN(pcontrol);
YONDER_TWIN(print_error);
YONDER_TWIN(proc_init);
YONDER_TWIN(proc_kill);
YONDER_TWIN(proc_num);
YONDER_TWIN(proc_rank);
YONDER_TWIN(proc_term);
YONDER_TWIN(queue_create);
YONDER_TWIN(queue_delete);
YONDER_TWIN(queue_max);
YONDER_TWIN(queue_num);
YONDER_TWIN(queue_size);
YONDER_TWIN(queue_size_max);
YONDER_TWIN(read);
YONDER_TWIN(read_list);
YONDER_TWIN(read_list_notify);
YONDER_TWIN(read_notify);
YONDER_TWIN(segment_alloc);
YONDER_TWIN(segment_bind);
YONDER_TWIN(segment_create);
YONDER_TWIN(segment_delete);
YONDER_TWIN(segment_list);
YONDER_TWIN(segment_max);
YONDER_TWIN(segment_num);
YONDER_TWIN(segment_ptr);
YONDER_TWIN(segment_register);
YONDER_TWIN(segment_use);
YONDER_TWIN(state_vec_get);
YONDER_TWIN(statistic_counter_get);
YONDER_TWIN(statistic_counter_info);
YONDER_TWIN(statistic_counter_max);
YONDER_TWIN(statistic_counter_reset);
YONDER_TWIN(statistic_verbosity_level);
YONDER_TWIN(time_get);
YONDER_TWIN(time_ticks);
YONDER_TWIN(transfer_size_max);
YONDER_TWIN(transfer_size_min);
YONDER_TWIN(version);
YONDER_TWIN(wait);
YONDER_TWIN(write);
YONDER_TWIN(write_list);
YONDER_TWIN(write_list_notify);
YONDER_TWIN(write_notify);
#undef YONDER_TWIN

/* The twins of GASPI_Ext.h and GASPI_Threads.h, whose own names a program that includes neither may use. */
gaspi_return_t pgaspi_initialized(gaspi_number_t *initialized);
gaspi_return_t pgaspi_proc_local_rank(gaspi_rank_t *local_rank);
gaspi_return_t pgaspi_proc_local_num(gaspi_rank_t *local_num);
gaspi_return_t pgaspi_proc_ping(gaspi_rank_t rank, gaspi_timeout_t tout);
gaspi_return_t pgaspi_numa_socket(gaspi_uchar *socket);
gaspi_return_t pgaspi_set_socket_affinity(gaspi_uchar socket);
gaspi_return_t pgaspi_cpu_frequency(gaspi_float *cpu_mhz);
gaspi_return_t pgaspi_segment_avail_local(gaspi_segment_id_t *avail_seg_id);
gaspi_return_t pgaspi_segment_size(gaspi_segment_id_t seg_id, gaspi_rank_t rank, gaspi_size_t *size);
gaspi_return_t pgaspi_rw_list_elem_max(gaspi_number_t *elem_max);
void pgaspi_printf(const char *format, ...);
void pgaspi_print_affinity_mask(void);
void pgaspi_printf_to(gaspi_rank_t rank, const char *format, ...);
gaspi_string_t pgaspi_error_str(gaspi_return_t error_code);
void pgaspi_delay(void);
gaspi_return_t pgaspi_threads_get_num_cores(gaspi_int *count);
gaspi_return_t pgaspi_threads_init(gaspi_int *count);
gaspi_return_t pgaspi_threads_init_user(unsigned int count);
gaspi_return_t pgaspi_threads_get_total(gaspi_int *count);
gaspi_return_t pgaspi_threads_term(void);
gaspi_return_t pgaspi_threads_run(void *(*function)(void *), void *argument);
gaspi_return_t pgaspi_threads_register(gaspi_int *id);
gaspi_return_t pgaspi_threads_get_tid(gaspi_int *id);
void pgaspi_threads_sync(void);
gaspi_return_t pgaspi_threads_sync_all(gaspi_group_t group, gaspi_timeout_t timeout);

/* GPI-2 exports these without their p too. The second prints the counters that are not 0. */
gaspi_return_t pgaspi_statistic_counter_get_f(gaspi_statistic_counter_t counter, gaspi_number_t argument, float *value);
void pgaspi_statistic_print_counters(void);

#ifdef __cplusplus
}
#endif

#endif
