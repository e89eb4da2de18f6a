/* The types and constants of GASPI, with the values and layouts of GPI-2 1.6. */
#ifndef YONDER_GASPI_TYPES_H
#define YONDER_GASPI_TYPES_H

#ifdef __cplusplus
extern "C" {
#endif

typedef char gaspi_char, *gaspi_string_t;
typedef short gaspi_short;
typedef int gaspi_int, gaspi_memory_description_t;
typedef long gaspi_long;
typedef float gaspi_float, gaspi_time_t;
typedef double gaspi_double;
typedef void *gaspi_pointer_t, *gaspi_const_pointer_t, *gaspi_reduce_state_t;
typedef unsigned char gaspi_uchar, gaspi_group_t, gaspi_queue_id_t, gaspi_segment_id_t;
typedef unsigned short gaspi_ushort, gaspi_rank_t;
typedef unsigned int gaspi_uint, gaspi_number_t, gaspi_notification_id_t, gaspi_notification_t, gaspi_statistic_counter_t;
typedef unsigned long gaspi_ulong, gaspi_size_t, gaspi_offset_t, gaspi_atomic_value_t, gaspi_cycles_t, gaspi_timeout_t;

/* A timeout is one of these, or a number of milliseconds. */
static const gaspi_timeout_t GASPI_TEST = 0, GASPI_BLOCK = ~0ul;

static const gaspi_group_t GASPI_GROUP_ALL = 0;

/* gaspi_error_str words these. After GASPI_TIMEOUT, the same call again goes on with the same operation. */
typedef enum {
	GASPI_ERROR = -1, GASPI_SUCCESS, GASPI_TIMEOUT, GASPI_ERR_EMFILE, GASPI_ERR_ENV, GASPI_ERR_SN_PORT,
	GASPI_ERR_CONFIG = 5, GASPI_ERR_NOINIT, GASPI_ERR_INITED, GASPI_ERR_NULLPTR, GASPI_ERR_INV_SEGSIZE,
	GASPI_ERR_INV_SEG = 10, GASPI_ERR_INV_GROUP, GASPI_ERR_INV_RANK, GASPI_ERR_INV_QUEUE, GASPI_ERR_INV_LOC_OFF,
	GASPI_ERR_INV_REM_OFF = 15, GASPI_ERR_INV_COMMSIZE, GASPI_ERR_INV_NOTIF_VAL, GASPI_ERR_INV_NOTIF_ID, GASPI_ERR_INV_NUM,
	GASPI_ERR_INV_SIZE = 20, GASPI_ERR_MANY_SEG, GASPI_ERR_MANY_GRP, GASPI_QUEUE_FULL, GASPI_ERR_UNALIGN_OFF,
	GASPI_ERR_ACTIVE_COLL = 25, GASPI_ERR_DEVICE, GASPI_ERR_SN, GASPI_ERR_MEMALLOC
} gaspi_return_t;

typedef enum { GASPI_OP_MIN, GASPI_OP_MAX, GASPI_OP_SUM } gaspi_operation_t;
typedef enum {
	GASPI_TYPE_INT, GASPI_TYPE_UINT, GASPI_TYPE_FLOAT, GASPI_TYPE_DOUBLE, GASPI_TYPE_LONG, GASPI_TYPE_ULONG
} gaspi_datatype_t;
typedef enum { GASPI_IB, GASPI_ROCE, GASPI_ETHERNET, GASPI_GEMINI, GASPI_ARIES, GASPI_OFI } gaspi_network_t;
typedef enum { GASPI_TOPOLOGY_NONE, GASPI_TOPOLOGY_STATIC, GASPI_TOPOLOGY_DYNAMIC } gaspi_topology_t;
typedef enum { GASPI_STATISTIC_ARGUMENT_NONE, GASPI_STATISTIC_ARGUMENT_RANK } gaspi_statistic_argument_t;
typedef enum { GASPI_STATE_HEALTHY, GASPI_STATE_CORRUPT } gaspi_state_t, gaspi_qp_state_t, *gaspi_state_vector_t;

/* Segments start zeroed under either policy. */
typedef enum gaspi_alloc_policy_flags { GASPI_MEM_UNINITIALIZED, GASPI_MEM_INITIALIZED, GASPI_ALLOC_DEFAULT = 0 } gaspi_alloc_t;

/* An associative operator on whole vectors. It runs on the thread that called gaspi_allreduce_user. */
typedef gaspi_return_t (*gaspi_reduce_operation_t)(gaspi_pointer_t left, gaspi_pointer_t right, gaspi_pointer_t result,
	gaspi_reduce_state_t state, gaspi_number_t count, gaspi_size_t element_size, gaspi_timeout_t timeout);

/* Kept, but without effect: YONDER_TRANSPORT and YONDER_INTERFACE choose the network. */
typedef struct {
	gaspi_network_t network_type;
	struct {
		struct { gaspi_int netdev_id; gaspi_uint mtu, port_check; } ib;
		struct { gaspi_uint port; } tcp;
		struct { int use_shm, provider_info, progress_auto; } ofi;
	} params;
} gaspi_dev_config_t;

/* Start from gaspi_config_get. In each union, the second member is what GPI-2 1.0 called the first. */
typedef struct gaspi_config {
	gaspi_uint logger; /* 0 silences gaspi_printf and the explanations of errors */

	/* These have no effect, but rank 0 says so if another network than GASPI_ETHERNET is asked for and the job uses TCP. */
	gaspi_uint sn_port, net_info, user_net;
	gaspi_int sn_persistent;
	gaspi_timeout_t sn_timeout;
	__extension__ union {
		gaspi_dev_config_t dev_config;
		__extension__ struct { gaspi_network_t dev_network_type; gaspi_int netdev_id; gaspi_uint mtu, port_check; };
	};
	__extension__ union { gaspi_network_t network, net_typ; };

	__extension__ union { gaspi_uint queue_size_max, queue_depth; }; /* 1024, up to 4096 */
	__extension__ union { gaspi_uint queue_num, qp_count; };         /* 8, up to 16 */
	gaspi_number_t group_max;                 /* 32, up to 255 */
	gaspi_number_t segment_max;               /* 255, or fewer */
	gaspi_size_t transfer_size_max;           /* 1 GiB, or less */
	gaspi_number_t notification_num;          /* 65536, up to 2^28 */
	gaspi_number_t passive_queue_size_max;    /* 1024 sends that have timed out and await their repeats */
	gaspi_number_t passive_transfer_size_max; /* 65535, or less */
	gaspi_size_t allreduce_buf_size;          /* always 8 times the next, which a larger one raises */
	gaspi_number_t allreduce_elem_max;        /* 255, up to 2^28 */
	gaspi_number_t rw_list_elem_max;          /* 255, or fewer */
	gaspi_topology_t build_infrastructure;    /* with GASPI_TOPOLOGY_NONE there is no GASPI_GROUP_ALL */
	void *user_defined;
} gaspi_config_t;

/* The limits that GPI-2 1.0 published, with today's values. */
#define GASPI_MAX_NODES 65536
#define GASPI_MAX_GROUPS 32
#define GASPI_MAX_MSEGS 255
#define GASPI_MAX_QP 16
#define GASPI_COLL_QP 16
#define GASPI_PASSIVE_QP 17
#define GASPI_MAX_QSIZE 4096
#define GASPI_MAX_NOTIFICATION 65536
#define GASPI_MAX_TSIZE_C 0x40000000ul
#define GASPI_MAX_TSIZE_P 0xfffful
#define GASPI_SN_PORT 12121

#ifdef __cplusplus
}
#endif

#endif
