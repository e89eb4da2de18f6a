/* A profiler defines gaspi_NAME itself, and calls pgaspi_NAME for the work. */
#ifndef YONDER_PGASPI_H
#define YONDER_PGASPI_H

#include "GASPI_Ext.h"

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
YONDER_TWIN(cpu_frequency);
YONDER_TWIN(delay);
YONDER_TWIN(disconnect);
YONDER_TWIN(error_str);
YONDER_TWIN(group_add);
YONDER_TWIN(group_commit);
YONDER_TWIN(group_create);
YONDER_TWIN(group_delete);
YONDER_TWIN(group_max);
YONDER_TWIN(group_num);
YONDER_TWIN(group_ranks);
YONDER_TWIN(group_size);
YONDER_TWIN(initialized);
YONDER_TWIN(machine_type);
YONDER_TWIN(network_type);
YONDER_TWIN(notification_num);
YONDER_TWIN(notify);
YONDER_TWIN(notify_reset);
YONDER_TWIN(notify_waitsome);
YONDER_TWIN(numa_socket);
YONDER_TWIN(passive_queue_purge);
YONDER_TWIN(passive_receive);
YONDER_TWIN(passive_send);
YONDER_TWIN(passive_transfer_size_max);
YONDER_TWIN(passive_transfer_size_min);
YONDER_TWIN(pcontrol);
YONDER_TWIN(print_affinity_mask);
YONDER_TWIN(print_error);
YONDER_TWIN(printf);
YONDER_TWIN(printf_to);
YONDER_TWIN(proc_init);
YONDER_TWIN(proc_kill);
YONDER_TWIN(proc_local_num);
YONDER_TWIN(proc_local_rank);
YONDER_TWIN(proc_num);
YONDER_TWIN(proc_ping);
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
YONDER_TWIN(rw_list_elem_max);
YONDER_TWIN(segment_alloc);
YONDER_TWIN(segment_avail_local);
YONDER_TWIN(segment_bind);
YONDER_TWIN(segment_create);
YONDER_TWIN(segment_delete);
YONDER_TWIN(segment_list);
YONDER_TWIN(segment_max);
YONDER_TWIN(segment_num);
YONDER_TWIN(segment_ptr);
YONDER_TWIN(segment_register);
YONDER_TWIN(segment_size);
YONDER_TWIN(segment_use);
YONDER_TWIN(set_socket_affinity);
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

#ifdef __cplusplus
}
#endif

#endif
