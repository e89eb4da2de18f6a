/* What GPI-2 adds to the standard. */
#ifndef YONDER_GASPI_EXT_H
#define YONDER_GASPI_EXT_H

#include "GASPI.h"

#ifdef __cplusplus
extern "C" {
#endif

gaspi_return_t gaspi_initialized(gaspi_number_t *initialized);

/* Among the ranks of this machine. */
gaspi_return_t gaspi_proc_local_rank(gaspi_rank_t *local_rank);
gaspi_return_t gaspi_proc_local_num(gaspi_rank_t *local_num);

/* Fails if the rank is dead. A live one answers whatever its program is doing. */
gaspi_return_t gaspi_proc_ping(gaspi_rank_t rank, gaspi_timeout_t tout);

/* The first gives the NUMA node that gaspi_run -N gave this rank. The second binds all its threads to one. */
gaspi_return_t gaspi_numa_socket(gaspi_uchar *socket);
gaspi_return_t gaspi_set_socket_affinity(gaspi_uchar socket);
gaspi_return_t gaspi_cpu_frequency(gaspi_float *cpu_mhz);

/* The lowest id that this rank does not use. */
gaspi_return_t gaspi_segment_avail_local(gaspi_segment_id_t *avail_seg_id);

/* This fails until the rank has registered its segment here. */
gaspi_return_t gaspi_segment_size(gaspi_segment_id_t seg_id, gaspi_rank_t rank, gaspi_size_t *size);

gaspi_return_t gaspi_rw_list_elem_max(gaspi_number_t *elem_max);

/* Printing, to standard output and to gaspi_logger. With gaspi_printf_to, another rank does it. */
void gaspi_printf(const char *format, ...);
void gaspi_print_affinity_mask(void);
void gaspi_printf_to(gaspi_rank_t rank, const char *format, ...);

/* The text is static. */
gaspi_string_t gaspi_error_str(gaspi_return_t error_code);

/* A pause for a spinning loop. */
void gaspi_delay(void);

#ifdef __cplusplus
}
#endif

#endif
