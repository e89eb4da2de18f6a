/* The tools of LCT that LCI's programs use, on yonder. Failures throw std::runtime_error. */
#ifndef LCI_LCT_H
#define LCI_LCT_H

#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define LCT_API __attribute__((visibility("default")))
#define LCT_CACHE_LINE 64
#define LCT_likely(x) __builtin_expect(!!(x), 1)
#define LCT_unlikely(x) __builtin_expect(!!(x), 0)

#ifdef __cplusplus
extern "C" {
#endif

/* Calls may nest. */
void LCT_init(void);
void LCT_fina(void);

/* What log lines say of their origin. */
extern int LCT_rank;
extern char LCT_hostname[];
void LCT_set_rank(int rank);
int LCT_get_rank(void);
/* Threads are numbered from 0, as they first ask. */
int LCT_get_thread_id(void);
int LCT_get_nthreads(void);

typedef int64_t LCT_time_t;
LCT_time_t LCT_now(void);
double LCT_time_to_ns(LCT_time_t time);
double LCT_time_to_us(LCT_time_t time);
double LCT_time_to_ms(LCT_time_t time);
double LCT_time_to_s(LCT_time_t time);

typedef struct {
	const char* key;
	int val;
} LCT_dict_str_int_t;
/* Returns whether key, which may be NULL, is there. If not, *val is default_val. */
int LCT_str_int_search(LCT_dict_str_int_t dict[], int count, const char* key, int default_val, int* val);
/* Returns the bitwise or of the values of the words in key. */
uint64_t LCT_parse_arg(LCT_dict_str_int_t dict[], int count, const char* key, const char* delimiter);

/* A log. file is stderr (or NULL), stdout, or a path in which % stands for the rank. level names the last level that is
   shown. The lists, which may be NULL, hold the tags to show and to hide. */
typedef void* LCT_log_ctx_t;
enum LCT_log_level_default_t { LCT_LOG_ERROR, LCT_LOG_WARN, LCT_LOG_DIAG, LCT_LOG_INFO, LCT_LOG_DEBUG, LCT_LOG_TRACE, LCT_LOG_MAX };
extern LCT_log_ctx_t LCT_log_ctx_default;
LCT_log_ctx_t LCT_log_ctx_alloc(const char* const levels[], int count, int default_level, const char* name, char* file, char* level,
	char* whitelist, char* blacklist);
void LCT_log_ctx_free(LCT_log_ctx_t* log);
int LCT_log_get_level(LCT_log_ctx_t log);
void LCT_Log_flush(LCT_log_ctx_t log);
void LCT_Log_(LCT_log_ctx_t log, int level, const char* tag, const char* file, const char* function, int line, const char* format, ...);
void LCT_Logv_(LCT_log_ctx_t log, int level, const char* tag, const char* file, const char* function, int line, const char* format,
	va_list arguments);
void LCT_Report_false_assert(LCT_log_ctx_t log, const char* condition, const char* file, const char* function, int line,
	const char* format, ...);

#define LCT_HERE_ __FILE__, __func__, __LINE__
#define LCT_Log(log, level, tag, ...) LCT_Log_(log, level, tag, LCT_HERE_, __VA_ARGS__)
#define LCT_Logv(log, level, tag, format, arguments) LCT_Logv_(log, level, tag, LCT_HERE_, format, arguments)
#define LCT_Warn(log, ...) LCT_Log(log, LCT_LOG_WARN, "warn", __VA_ARGS__)
#define LCT_Assert(log, condition, ...) ((condition) ? (void)0 : LCT_Report_false_assert(log, #condition, LCT_HERE_, __VA_ARGS__))
#ifdef LCT_DEBUG
#define LCT_DBG_Assert LCT_Assert
#define LCT_DBG_Log LCT_Log
#define LCT_DBG_Warn LCT_Warn
#else
#define LCT_DBG_Assert(...)
#define LCT_DBG_Log(...)
#define LCT_DBG_Warn(...)
#endif

/* Counters. Each keeps a count and a total, which for a timer is in nanoseconds. record takes a sample of them all, and dump
   prints the samples and the present values. Freeing dumps to LCT_PCOUNTER_AUTO_DUMP, if that names a file as for a log. */
typedef void* LCT_pcounter_ctx_t;
typedef enum { LCT_PCOUNTER_NONE, LCT_PCOUNTER_COUNTER, LCT_PCOUNTER_TREND, LCT_PCOUNTER_TIMER } LCT_pcounter_type_t;
typedef struct {
	LCT_pcounter_type_t type;
	int idx;
} LCT_pcounter_handle_t;
LCT_pcounter_ctx_t LCT_pcounter_ctx_alloc(const char* name);
void LCT_pcounter_ctx_free(LCT_pcounter_ctx_t* counters);
LCT_pcounter_handle_t LCT_pcounter_register(LCT_pcounter_ctx_t counters, const char* name, LCT_pcounter_type_t type);
void LCT_pcounter_add(LCT_pcounter_ctx_t counters, LCT_pcounter_handle_t handle, int64_t value);
void LCT_pcounter_start(LCT_pcounter_ctx_t counters, LCT_pcounter_handle_t handle);
void LCT_pcounter_end(LCT_pcounter_ctx_t counters, LCT_pcounter_handle_t handle);
void LCT_pcounter_startt(LCT_pcounter_ctx_t counters, LCT_pcounter_handle_t handle, LCT_time_t time);
void LCT_pcounter_endt(LCT_pcounter_ctx_t counters, LCT_pcounter_handle_t handle, LCT_time_t time);
void LCT_pcounter_record(LCT_pcounter_ctx_t counters);
void LCT_pcounter_dump(LCT_pcounter_ctx_t counters, FILE* out);

/* Every type is the same queue, which grows and suits any number of threads. pop returns NULL if it is empty. */
typedef enum {
	LCT_QUEUE_ARRAY_ATOMIC_FAA, LCT_QUEUE_ARRAY_ATOMIC_CAS, LCT_QUEUE_ARRAY_ATOMIC_BASIC, LCT_QUEUE_ARRAY_ST, LCT_QUEUE_ARRAY_MUTEX,
	LCT_QUEUE_STD, LCT_QUEUE_STD_MUTEX, LCT_QUEUE_MS, LCT_QUEUE_LCRQ, LCT_QUEUE_LPRQ, LCT_QUEUE_FAAARRAY, LCT_QUEUE_LAZY_INDEX
} LCT_queue_type_t;
typedef struct LCT_queue_opaque_t* LCT_queue_t;
LCT_queue_t LCT_queue_alloc(LCT_queue_type_t type, size_t length);
void LCT_queue_free(LCT_queue_t* queue);
void LCT_queue_push(LCT_queue_t queue, void* value);
void* LCT_queue_pop(LCT_queue_t queue);

/* The job's ranks. What one publishes, all can get after the next barrier. */
#define LCT_PMI_STRING_LIMIT 255
void LCT_pmi_initialize(void);
int LCT_pmi_initialized(void);
int LCT_pmi_get_rank(void);
int LCT_pmi_get_size(void);
void LCT_pmi_publish(char* key, char* value);
void LCT_pmi_getname(int rank, char* key, char* value);
void LCT_pmi_barrier(void);
void LCT_pmi_finalize(void);

/* Long options with integer values. has_arg is as for getopt_long, and an option without a value gives 1. */
typedef void* LCT_args_parser_t;
LCT_args_parser_t LCT_args_parser_alloc(void);
void LCT_args_parser_free(LCT_args_parser_t parser);
void LCT_args_parser_add(LCT_args_parser_t parser, const char* name, int has_arg, int* value);
void LCT_args_parser_add_dict(LCT_args_parser_t parser, const char* name, int has_arg, int* value, LCT_dict_str_int_t dict[], int count);
void LCT_args_parser_parse(LCT_args_parser_t parser, int argc, char* argv[]);
void LCT_args_parser_print(LCT_args_parser_t parser, bool verbose);

/* A barrier among threads. */
typedef void* LCT_tbarrier_t;
LCT_tbarrier_t LCT_tbarrier_alloc(int threads);
void LCT_tbarrier_free(LCT_tbarrier_t* barrier);
int64_t LCT_tbarrier_arrive(LCT_tbarrier_t barrier);
bool LCT_tbarrier_test(LCT_tbarrier_t barrier, int64_t ticket);
void LCT_tbarrier_wait(LCT_tbarrier_t barrier, int64_t ticket);
void LCT_tbarrier_arrive_and_wait(LCT_tbarrier_t barrier);

#ifdef __cplusplus
}
#endif

#endif
