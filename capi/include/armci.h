/* ARMCI on yonder. The types and constants have the binary layout that Debian's Global Arrays was compiled with.
 *
 * A proc is always a rank of the whole job. Sizes and strides count bytes. A call that cannot be done prints why and
 * ends the job, so those that return a status return 0, unless their comment says otherwise.
 * The types are those of other ARMCIs, without const, because profilers define these functions anew. */
#ifndef YONDER_ARMCI_H
#define YONDER_ARMCI_H

/* Some macros below take a varying number of arguments, which a strict C89 compiler accepts only here. */
#if defined(__GNUC__) && __INCLUDE_LEVEL__ > 0
#pragma GCC system_header
#endif

#include <stdlib.h>

#include "armci_config.h"

#if ARMCI_HAS_MPI
#include <mpi.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Declares ARMCI_name, which a profiler may replace, and PARMCI_name, which it then calls. */
#define ARMCI_FUNCTION(type, name, parameters) \
	type ARMCI_##name parameters; \
	type PARMCI_##name parameters

#define ARMCI_MAX_STRIDE_LEVEL 8

/* What an accumulate adds: int, long, float, double, and pairs of float or of double that are complex numbers. */
enum { ARMCI_ACC_INT, ARMCI_ACC_LNG, ARMCI_ACC_FLT, ARMCI_ACC_DBL, ARMCI_ACC_CPL, ARMCI_ACC_DCP };
#define ARMCI_ACC_DCPL ARMCI_ACC_DCP

enum { ARMCI_FETCH_AND_ADD, ARMCI_FETCH_AND_ADD_LONG, ARMCI_SWAP, ARMCI_SWAP_LONG };
enum { ARMCI_DOMAIN_SMP };

typedef long armci_size_t;
typedef int armci_domain_t;

/* ptr_array_len segments of one length. */
typedef struct {
	void **src_ptr_array;
	void **dst_ptr_array;
	int bytes;
	int ptr_array_len;
} armci_giov_t;
#define src_ptr_ar src_ptr_array
#define dst_ptr_ar dst_ptr_array
#define ptr_ar_len ptr_array_len

/* Gathers any number of nonblocking transfers. Its fields are the library's. */
typedef struct {
	unsigned mark, ticket;
} armci_hdl_t;

/* May be copied. comm has the members in the group's order, and is MPI_COMM_NULL on other ranks or if MPI is not
 * running. The other fields are the library's. */
typedef struct {
#if ARMCI_HAS_MPI
	MPI_Comm comm, unused;
#else
	int comm, unused;
#endif
	long id, rank, size;
} ARMCI_Group;

/* Starting and ending are collective, and nest. They take the ranks from MPI if that is running, and never end it. An
 * inner call keeps the ranks of the outer one, and is refused if it names others. Any thread level is granted. */
ARMCI_FUNCTION(int, Init, (void));
ARMCI_FUNCTION(int, Init_args, (int *argc, char ***argv));
ARMCI_FUNCTION(int, Init_thread, (int level));
#if ARMCI_HAS_MPI
ARMCI_FUNCTION(int, Init_mpi_comm, (MPI_Comm comm));
ARMCI_FUNCTION(int, Init_thread_comm, (int level, MPI_Comm comm));
#endif
ARMCI_FUNCTION(int, Initialized, (void));
ARMCI_FUNCTION(int, Finalize, (void));
/* Frees everything without waiting for the other ranks. */
ARMCI_FUNCTION(void, Cleanup, (void));
/* Ends the job, with a status other than 0. */
ARMCI_FUNCTION(void, Error, (const char *message, int code));

/* Collective. table[i] becomes the address of member i's part, or NULL if that is empty. If memory runs out, every
 * member gets a result other than 0. Each member frees its own entry. The device is ignored. */
ARMCI_FUNCTION(int, Malloc, (void **table, armci_size_t bytes));
ARMCI_FUNCTION(int, Malloc_group, (void **table, armci_size_t bytes, ARMCI_Group *group));
ARMCI_FUNCTION(int, Malloc_memdev, (void **table, armci_size_t bytes, const char *device));
ARMCI_FUNCTION(int, Malloc_group_memdev, (void **table, armci_size_t bytes, ARMCI_Group *group, const char *device));
ARMCI_FUNCTION(int, Free, (void *mine));
ARMCI_FUNCTION(int, Free_group, (void *mine, ARMCI_Group *group));
ARMCI_FUNCTION(int, Free_memdev, (void *mine));

/* Describes memory that one rank has allocated alone. Send it to the others as bytes. */
typedef struct armci_meminfo_ds {
	char *armci_addr, *addr; /* where its creator has it */
	size_t size;
	int cpid; /* its creator */
	long idlist[128];
} armci_meminfo_t;

/* None of these is collective. Memget allocates, and its flags are 0. Memat returns the address by which the caller
 * reaches that memory, plus offset, and Memdt undoes that. Memctl frees it, if the caller is its creator. */
ARMCI_FUNCTION(void, Memget, (size_t bytes, armci_meminfo_t *info, int flags));
ARMCI_FUNCTION(void *, Memat, (armci_meminfo_t *info, long offset));
ARMCI_FUNCTION(void, Memdt, (armci_meminfo_t *info, long offset));
ARMCI_FUNCTION(void, Memctl, (armci_meminfo_t *info));

/* Memory that other ranks cannot reach, or NULL. Any other memory serves as well for a transfer's local side. */
ARMCI_FUNCTION(void *, Malloc_local, (armci_size_t bytes));
ARMCI_FUNCTION(int, Free_local, (void *memory));

/* Memory barriers, for around loads and stores of one's own part. */
ARMCI_FUNCTION(void, Access_begin, (void *mine));
ARMCI_FUNCTION(void, Access_end, (void *mine));
ARMCI_FUNCTION(void, Copy, (void *src, void *dst, int bytes));

/* Transfers with one rank take effect in the order of the calls. A put or accumulate returns when src may be reused.
 * An accumulate adds *scale times src, atomically for each element, at any alignment. Where the two sides overlap, the
 * whole source is read first. */
ARMCI_FUNCTION(int, Put, (void *src, void *dst, int bytes, int proc));
ARMCI_FUNCTION(int, Get, (void *src, void *dst, int bytes, int proc));
ARMCI_FUNCTION(int, Acc, (int type, void *scale, void *src, void *dst, int bytes, int proc));
ARMCI_FUNCTION(int, NbPut, (void *src, void *dst, int bytes, int proc, armci_hdl_t *handle));
ARMCI_FUNCTION(int, NbGet, (void *src, void *dst, int bytes, int proc, armci_hdl_t *handle));
ARMCI_FUNCTION(int, NbAcc, (int type, void *scale, void *src, void *dst, int bytes, int proc, armci_hdl_t *handle));

/* count[0] is the bytes in a block. Level k, from 1 to levels, repeats count[k] times at a distance of stride[k-1],
 * which may be negative. */
#define ARMCI_STRIDED \
	void *src, int src_stride[], void *dst, int dst_stride[], int count[], int levels
ARMCI_FUNCTION(int, PutS, (ARMCI_STRIDED, int proc));
ARMCI_FUNCTION(int, GetS, (ARMCI_STRIDED, int proc));
ARMCI_FUNCTION(int, AccS, (int type, void *scale, ARMCI_STRIDED, int proc));
ARMCI_FUNCTION(int, NbPutS, (ARMCI_STRIDED, int proc, armci_hdl_t *handle));
ARMCI_FUNCTION(int, NbGetS, (ARMCI_STRIDED, int proc, armci_hdl_t *handle));
ARMCI_FUNCTION(int, NbAccS, (int type, void *scale, ARMCI_STRIDED, int proc, armci_hdl_t *handle));

/* A put, after which proc's *flag becomes value. Whoever sees the flag sees the data. */
ARMCI_FUNCTION(int, Put_flag, (void *src, void *dst, int bytes, int *flag, int value, int proc));
ARMCI_FUNCTION(int, PutS_flag, (ARMCI_STRIDED, int *flag, int value, int proc));
ARMCI_FUNCTION(int, PutS_flag_dir, (ARMCI_STRIDED, int *flag, int value, int proc));

/* notify follows the caller's earlier writes to proc, and returns how many it has sent there. notify_wait takes proc's
 * next one, leaves its number in *taken, and returns how many have arrived. */
int armci_notify(int proc);
int armci_notify_wait(int proc, int *taken);
int parmci_notify(int proc);
int parmci_notify_wait(int proc, int *taken);

/* Local copies: write packs strided memory into packed, and read unpacks. */
void armci_write_strided(void *strided, int levels, int stride[], int count[], char *packed);
void armci_read_strided(void *strided, int levels, int stride[], int count[], char *packed);

/* The segments of n descriptors, in order. */
ARMCI_FUNCTION(int, PutV, (armci_giov_t *vectors, int n, int proc));
ARMCI_FUNCTION(int, GetV, (armci_giov_t *vectors, int n, int proc));
ARMCI_FUNCTION(int, AccV, (int type, void *scale, armci_giov_t *vectors, int n, int proc));
ARMCI_FUNCTION(int, NbPutV, (armci_giov_t *vectors, int n, int proc, armci_hdl_t *handle));
ARMCI_FUNCTION(int, NbGetV, (armci_giov_t *vectors, int n, int proc, armci_hdl_t *handle));
ARMCI_FUNCTION(int, NbAccV, (int type, void *scale, armci_giov_t *vectors, int n, int proc, armci_hdl_t *handle));

/* ARMCI's reference page gives AccV a sixth argument, a handle. The call blocks, so the handle stays as it is. */
int armci_accv_with_handle(int type, void *scale, armci_giov_t *vectors, int n, int proc, armci_hdl_t *handle);
#define ARMCI_TWENTIETH_(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, ...) t
#define ARMCI_IF_SIX_(y, n, ...) ARMCI_TWENTIETH_(__VA_ARGS__, n, n, n, n, n, n, n, n, n, n, n, n, n, y, n, n, n, n, n, n)
#define ARMCI_AccV(...) ARMCI_IF_SIX_(armci_accv_with_handle, ARMCI_AccV, __VA_ARGS__)(__VA_ARGS__)

ARMCI_FUNCTION(int, PutValueInt, (int value, void *dst, int proc));
ARMCI_FUNCTION(int, PutValueLong, (long value, void *dst, int proc));
ARMCI_FUNCTION(int, PutValueFloat, (float value, void *dst, int proc));
ARMCI_FUNCTION(int, PutValueDouble, (double value, void *dst, int proc));
ARMCI_FUNCTION(int, NbPutValueInt, (int value, void *dst, int proc, armci_hdl_t *handle));
ARMCI_FUNCTION(int, NbPutValueLong, (long value, void *dst, int proc, armci_hdl_t *handle));
ARMCI_FUNCTION(int, NbPutValueFloat, (float value, void *dst, int proc, armci_hdl_t *handle));
ARMCI_FUNCTION(int, NbPutValueDouble, (double value, void *dst, int proc, armci_hdl_t *handle));
ARMCI_FUNCTION(int, GetValueInt, (void *src, int proc));
ARMCI_FUNCTION(long, GetValueLong, (void *src, int proc));
ARMCI_FUNCTION(float, GetValueFloat, (void *src, int proc));
ARMCI_FUNCTION(double, GetValueDouble, (void *src, int proc));

/* Leaves the remote word's old value in *local. A swap ignores value, and stores what *local held. */
ARMCI_FUNCTION(int, Rmw, (int op, void *local, void *remote, int value, int proc));

/* A nonblocking transfer keeps only its data buffer. One with a NULL handle is left to WaitProc and WaitAll, which
 * finish the others too. Test returns 1 while any is pending. An aggregate handle sends its transfers together, at a
 * wait, a test, a fence or a barrier, or after 5 ms. */
ARMCI_FUNCTION(void, INIT_HANDLE, (armci_hdl_t *handle));
ARMCI_FUNCTION(void, SET_AGGREGATE_HANDLE, (armci_hdl_t *handle));
ARMCI_FUNCTION(void, UNSET_AGGREGATE_HANDLE, (armci_hdl_t *handle));
ARMCI_FUNCTION(int, Wait, (armci_hdl_t *handle));
ARMCI_FUNCTION(int, Test, (armci_hdl_t *handle));
ARMCI_FUNCTION(int, WaitProc, (int proc));
ARMCI_FUNCTION(int, WaitAll, (void));

/* A fence returns once this rank's puts and accumulates have landed. Barrier is armci_msg_barrier.
 *
 * ARMCI's reference page gives the last three a result, and other headers do not. A profiler may define AllFence(void) and
 * Barrier(void) as void. One that so defines Fence is compiled with -DARMCI_VOID_FENCES. */
ARMCI_FUNCTION(void, GroupFence, (ARMCI_Group *group));
#ifdef ARMCI_VOID_FENCES
ARMCI_FUNCTION(void, Fence, (int proc));
ARMCI_FUNCTION(void, AllFence, (void));
ARMCI_FUNCTION(void, Barrier, (void));
#else
ARMCI_FUNCTION(int, Fence, (int proc));
ARMCI_FUNCTION(int, AllFence, (void));
ARMCI_FUNCTION(int, Barrier, (void));
#ifdef __GNUC__
void ARMCI_AllFence_void(void) __asm__("ARMCI_AllFence");
void ARMCI_Barrier_void(void) __asm__("ARMCI_Barrier");
#define ARMCI_AllFence(parameters) ARMCI_AllFence_##parameters(parameters)
#define ARMCI_Barrier(parameters) ARMCI_Barrier_##parameters(parameters)
#define ARMCI_AllFence_() (ARMCI_AllFence)()
#define ARMCI_Barrier_() (ARMCI_Barrier)()
#endif
#endif

/* One set of mutexes exists at a time, of which this rank hosts count. Waiters are served in order. Unlock begins
 * with AllFence. */
ARMCI_FUNCTION(int, Create_mutexes, (int count));
ARMCI_FUNCTION(int, Destroy_mutexes, (void));
ARMCI_FUNCTION(void, Lock, (int mutex, int proc));
ARMCI_FUNCTION(void, Unlock, (int mutex, int proc));

/* ranks are those of parent, or of the default group. The listed ranks must make the call, and others may. The
 * default group is also that of some reductions: see message.h. */
ARMCI_FUNCTION(void, Group_create, (int n, int *ranks, ARMCI_Group *created));
ARMCI_FUNCTION(void, Group_create_child, (int n, int *ranks, ARMCI_Group *created, ARMCI_Group *parent));
ARMCI_FUNCTION(void, Group_free, (ARMCI_Group *group));
ARMCI_FUNCTION(void, Group_get_world, (ARMCI_Group *group));
ARMCI_FUNCTION(void, Group_get_default, (ARMCI_Group *group));
ARMCI_FUNCTION(void, Group_set_default, (ARMCI_Group *group));
/* On a rank that is no member, *rank and the result are -1. */
ARMCI_FUNCTION(int, Group_rank, (ARMCI_Group *group, int *rank));
ARMCI_FUNCTION(void, Group_size, (ARMCI_Group *group, int *size));
ARMCI_FUNCTION(int, Absolute_id, (ARMCI_Group *group, int rank));

/* A domain is a run of ranks that can load and store through each other's Malloc entries. A negative id means the
 * caller's. The answer is -1 for what does not exist. */
int armci_domain_count(armci_domain_t kind);
int armci_domain_my_id(armci_domain_t kind);
int armci_domain_id(armci_domain_t kind, int proc);
int armci_domain_nprocs(armci_domain_t kind, int id);
int armci_domain_glob_proc_id(armci_domain_t kind, int id, int local_rank);
int armci_domain_same_id(armci_domain_t kind, int proc);
ARMCI_FUNCTION(int, Same_node, (int proc));
int armci_sameclusnode(int proc);

/* These ask about System V's shared memory, which is not used: the answer is 0, and the limit is ignored. */
ARMCI_FUNCTION(int, Uses_shm, (void));
ARMCI_FUNCTION(int, Uses_shm_grp, (ARMCI_Group *group));
ARMCI_FUNCTION(void, Set_shm_limit, (unsigned long bytes));

#undef ARMCI_FUNCTION
#undef ARMCI_STRIDED

#ifdef __cplusplus
}
#endif

#include "message.h"

#endif
