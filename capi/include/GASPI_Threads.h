/* One team of threads in each rank. */
#ifndef YONDER_GASPI_THREADS_H
#define YONDER_GASPI_THREADS_H

#include "GASPI.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The processors that this thread may run on. */
gaspi_return_t gaspi_threads_get_num_cores(gaspi_int *count);

/* These set the team's size, the caller included, and start nothing. The first takes one thread for each processor. */
gaspi_return_t gaspi_threads_init(gaspi_int *count);
gaspi_return_t gaspi_threads_init_user(unsigned int count);
gaspi_return_t gaspi_threads_get_total(gaspi_int *count);
gaspi_return_t gaspi_threads_term(void);

/* Starts one detached thread. */
gaspi_return_t gaspi_threads_run(void *(*function)(void *), void *argument);

/* Each member registers, and gets the next id from 0. */
gaspi_return_t gaspi_threads_register(gaspi_int *id);
gaspi_return_t gaspi_threads_get_tid(gaspi_int *id);

/* A barrier of the team, and one of the teams of a group's ranks. */
void gaspi_threads_sync(void);
gaspi_return_t gaspi_threads_sync_all(gaspi_group_t group, gaspi_timeout_t timeout);

#ifdef __cplusplus
}
#endif

#endif
