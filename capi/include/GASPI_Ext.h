/* What GPI-2 adds to the standard. The additions that version 1.0 had are in GASPI.h. */
#ifndef YONDER_GASPI_EXT_H
#define YONDER_GASPI_EXT_H

#include "GASPI.h"

#ifdef __cplusplus
extern "C" {
#endif

gaspi_return_t gaspi_initialized(gaspi_number_t *initialized);

/* Among the ranks of this machine. */
gaspi_return_t gaspi_proc_local_rank(gaspi_rank_t *rank);
gaspi_return_t gaspi_proc_local_num(gaspi_rank_t *count);

/* Fails if the rank is dead. A live one answers whatever its program is doing. */
gaspi_return_t gaspi_proc_ping(gaspi_rank_t rank, gaspi_timeout_t timeout);

/* The node that gaspi_run -N gave this rank. */
gaspi_return_t gaspi_numa_socket(gaspi_uchar *numa_node);

/* The lowest id that this rank does not use. */
gaspi_return_t gaspi_segment_avail_local(gaspi_segment_id_t *segment);

/* gaspi_printf, but another rank does the printing. */
void gaspi_printf_to(gaspi_rank_t rank, const char *format, ...);

/* The text is static. */
gaspi_string_t gaspi_error_str(gaspi_return_t code);

/* A pause for a spinning loop. */
void gaspi_delay(void);

#ifdef __cplusplus
}
#endif

#endif
