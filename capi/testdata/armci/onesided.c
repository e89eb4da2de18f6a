// Memory, transfers, handles, atomics and mutexes. Each rank works on the next one's memory.
#include <complex.h>
#include <pthread.h>
#include <sched.h>

#include "check.h"

enum { BYTES = 1 << 16 };

static void *table[MAX_RANKS];
static char *mine, *theirs;

static void clear(void)
{
	ARMCI_Barrier();
	ARMCI_Access_begin(mine);
	memset(mine, 0, BYTES);
	ARMCI_Access_end(mine);
	ARMCI_Barrier();
}

static void fill(char *bytes, int n, int rank)
{
	for (int i = 0; i < n; i++)
		bytes[i] = (char)(1 + (i + 31 * rank) % 251);
}

static void contiguous(void)
{
	char *sent = ARMCI_Malloc_local(BYTES), got[BYTES], want[BYTES];
	fill(want, BYTES, previous);
	for (int n = 1; n <= BYTES; n *= 2) {
		fill(sent, n, me);
		ARMCI_Put(sent, theirs + BYTES - n, n, next);
		ARMCI_Get(theirs + BYTES - n, got, n, next);
		CHECK(!memcmp(got, sent, n));
	}
	ARMCI_Fence(next);
	armci_msg_barrier();
	ARMCI_Copy(mine, got, BYTES);
	CHECK(!memcmp(got, want, BYTES));
	CHECK(ARMCI_Put(NULL, NULL, 0, next) == 0);
	ARMCI_Free_local(sent);
}

// Three repeats of two, and so on to the last level, with a gap after each block on the remote side.
static void strided(int block, int levels, armci_hdl_t *handle)
{
	int count[ARMCI_MAX_STRIDE_LEVEL + 1] = {block}, packed[ARMCI_MAX_STRIDE_LEVEL], spread[ARMCI_MAX_STRIDE_LEVEL], size = block;
	for (int i = 0; i < levels; i++) {
		count[i + 1] = i ? 2 : 3;
		packed[i] = size;
		spread[i] = size / block * (block + 3);
		size *= count[i + 1];
	}
	static char sent[BYTES], got[BYTES], want[BYTES], image[BYTES];
	fill(sent, size, me + levels);
	ARMCI_Get(theirs, want, BYTES, next);
	for (int i = 0; i < size; i++)
		want[i / block * (block + 3) + i % block] = sent[i];
	memset(got, 0, size);
	if (handle) {
		ARMCI_NbPutS(sent, packed, theirs, spread, count, levels, next, handle);
		ARMCI_Wait(handle);
		ARMCI_NbGetS(theirs, spread, got, packed, count, levels, next, handle);
		ARMCI_Wait(handle);
	} else {
		ARMCI_PutS(sent, packed, theirs, spread, count, levels, next);
		ARMCI_GetS(theirs, spread, got, packed, count, levels, next);
	}
	CHECK(!memcmp(got, sent, size));
	ARMCI_Get(theirs, image, BYTES, next);
	CHECK(!memcmp(image, want, BYTES));

	memset(got, 0, size);
	armci_write_strided(image, levels, spread, count, got);
	CHECK(!memcmp(got, sent, size));
	for (int i = 0; i < size; i++)
		image[i / block * (block + 3) + i % block] = 0;
	armci_read_strided(image, levels, spread, count, got);
	CHECK(!memcmp(image, want, BYTES));
}

// Every rank adds to rank 0's elements in each of the six ways.
#define ACCUMULATE(type, code, factor) \
	do { \
		clear(); \
		type scale = factor, src[4] = {1, 2, 3, 4}, *dst = table[0], got[4]; \
		int stride = 2 * sizeof scale, count[] = {stride, 2}; \
		armci_giov_t vector = {(void *[]){src, src + 2}, (void *[]){dst, dst + 2}, stride, 2}; \
		ARMCI_Acc(code, &scale, src, dst, sizeof src, 0); \
		ARMCI_AccS(code, &scale, src, &stride, dst, &stride, count, 1, 0); \
		ARMCI_AccV(code, &scale, &vector, 1, 0); \
		ARMCI_NbAcc(code, &scale, src, dst, sizeof src, 0, NULL); \
		ARMCI_NbAccS(code, &scale, src, &stride, dst, &stride, count, 1, 0, NULL); \
		ARMCI_NbAccV(code, &scale, &vector, 1, 0, NULL); \
		scale = count[1] = 0; \
		ARMCI_Barrier(); \
		ARMCI_Get(dst, got, sizeof got, 0); \
		for (int i = 0; i < 4; i++) \
			CHECK(got[i] == (factor) * 6 * ranks * (i + 1)); \
	} while (0)

static void accumulates(void)
{
	ACCUMULATE(int, ARMCI_ACC_INT, -3);
	ACCUMULATE(long, ARMCI_ACC_LNG, 1L << 40);
	ACCUMULATE(float, ARMCI_ACC_FLT, 0.5f);
	ACCUMULATE(double, ARMCI_ACC_DBL, 0.25);
	ACCUMULATE(float complex, ARMCI_ACC_CPL, 1 + 2 * I);
	ACCUMULATE(double complex, ARMCI_ACC_DCP, 2 - I);
}

// The segments lie in two allocations, and one destination comes twice.
static void vectors(void)
{
	void *other[MAX_RANKS];
	ARMCI_Malloc(other, sizeof(int));
	int sent[3] = {1, 2, 3}, got[3] = {0};
	void *remote[] = {theirs, other[next], theirs};
	armci_giov_t put = {(void *[]){sent, sent + 1, sent + 2}, remote, sizeof(int), 3};
	armci_giov_t get = {remote, (void *[]){got, got + 1, got + 2}, sizeof(int), 3};
	ARMCI_PutV(&put, 1, next);
	ARMCI_GetV(&get, 1, next);
	CHECK(got[0] == 3 && got[1] == 2 && got[2] == 3);
	sent[1] = sent[2] = 7;
	ARMCI_NbPutV(&put, 1, next, NULL);
	ARMCI_WaitProc(next);
	ARMCI_NbGetV(&get, 1, next, NULL);
	ARMCI_WaitAll();
	CHECK(got[0] == 7 && got[1] == 7 && got[2] == 7);
	ARMCI_Free(other[me]);
}

static void values(void)
{
	ARMCI_PutValueInt(-1, theirs, next);
	ARMCI_PutValueFloat(2.5f, theirs + 4, next);
	ARMCI_PutValueLong(3L << 40, theirs + 8, next);
	ARMCI_PutValueDouble(4.25, theirs + 16, next);
	CHECK(ARMCI_GetValueInt(theirs, next) == -1 && ARMCI_GetValueFloat(theirs + 4, next) == 2.5f);
	CHECK(ARMCI_GetValueLong(theirs + 8, next) == 3L << 40 && ARMCI_GetValueDouble(theirs + 16, next) == 4.25);

	// A fence alone sends what an aggregate handle holds.
	armci_hdl_t handle;
	ARMCI_INIT_HANDLE(&handle);
	ARMCI_SET_AGGREGATE_HANDLE(&handle);
	ARMCI_NbPutValueInt(5, theirs, next, &handle);
	ARMCI_NbPutValueFloat(6, theirs + 4, next, &handle);
	ARMCI_NbPutValueLong(7, theirs + 8, next, &handle);
	ARMCI_NbPutValueDouble(8, theirs + 16, next, &handle);
	ARMCI_AllFence();
	armci_msg_barrier();
	CHECK(*(int *)mine == 5 && *(float *)(mine + 4) == 6 && *(long *)(mine + 8) == 7 && *(double *)(mine + 16) == 8);
	ARMCI_Wait(&handle);
	ARMCI_UNSET_AGGREGATE_HANDLE(&handle);
}

// Handles that hold garbage, that are dropped without a wait, and that are polled.
static void handles(void)
{
	enum { N = 3000 };
	static int sent[N], got[N];
	static armci_hdl_t handle[N];
	fill((char *)handle, sizeof handle, 0);
	CHECK(ARMCI_Wait(&handle[0]) == 0 && ARMCI_Test(&handle[1]) == 0);
	for (int i = 0; i < N; i++) {
		armci_hdl_t dropped;
		ARMCI_INIT_HANDLE(&dropped);
		sent[i] = i + 1;
		ARMCI_NbPut(&sent[i], (int *)theirs + i, sizeof(int), next, &dropped);
	}
	ARMCI_Fence(next);
	for (int i = 0; i < N; i++)
		ARMCI_NbGet((int *)theirs + i, &got[i], sizeof(int), next, &handle[i]);
	for (int i = N - 1; i >= 0; i--) {
		while (ARMCI_Test(&handle[i]))
			sched_yield();
		CHECK(got[i] == i + 1);
	}
}

// The target makes no call while it waits.
static void flags(void)
{
	int sent[2] = {me + 1, me + 2}, *data = (int *)mine, *flag = (int *)theirs + 8;
	ARMCI_Put_flag(sent, theirs, sizeof(int), flag, 1, next);
	ARMCI_PutS_flag(sent, (int[]){4}, theirs + 4, (int[]){8}, (int[]){4, 2}, 1, flag + 1, 2, next);
	ARMCI_Put_flag(NULL, NULL, 0, flag + 2, 3, next);
	for (int i = 0; i < 3; i++)
		while (__atomic_load_n(&data[8 + i], __ATOMIC_ACQUIRE) != i + 1)
			sched_yield();
	CHECK(data[0] == previous + 1 && data[1] == previous + 1 && data[2] == 0 && data[3] == previous + 2);
}

enum { ROUNDS = 50 };

// Fetch-and-add, accumulate and a locked increment all race on rank 0.
static void *count(void *unused)
{
	long *counters = table[0], old, one = 1;
	for (int i = 0; i < ROUNDS; i++) {
		ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &old, counters, -3, 0);
		ARMCI_Acc(ARMCI_ACC_LNG, &one, &one, counters, sizeof one, 0);
		ARMCI_Lock(ranks - 1, ranks - 1);
		ARMCI_PutValueLong(ARMCI_GetValueLong(counters + 1, 0) + 1, counters + 1, 0);
		ARMCI_Unlock(ranks - 1, ranks - 1);
	}
	return unused;
}

// Meanwhile the tables that the other thread reads are replaced.
static void atomics(void)
{
	pthread_t thread;
	ARMCI_Create_mutexes(me + 1);
	CHECK(!pthread_create(&thread, NULL, count, NULL));
	void *passing[MAX_RANKS];
	ARMCI_Malloc(passing, 8);
	ARMCI_Free(passing[me]);
	count(NULL);
	pthread_join(thread, NULL);
	ARMCI_Destroy_mutexes();
	CHECK(ARMCI_GetValueLong(table[0], 0) == -4L * ROUNDS * ranks);
	CHECK(ARMCI_GetValueLong((long *)table[0] + 1, 0) == 2L * ROUNDS * ranks);

	int narrow[2] = {-5, 9};
	long wide = 1L << 40;
	ARMCI_Rmw(ARMCI_SWAP, narrow, theirs + 16, 99, next);
	CHECK(narrow[0] == 0);
	ARMCI_Rmw(ARMCI_FETCH_AND_ADD, narrow, theirs + 16, 7, next);
	CHECK(narrow[0] == -5 && narrow[1] == 9 && ARMCI_GetValueLong(theirs + 16, next) == 2);
	ARMCI_Rmw(ARMCI_SWAP_LONG, &wide, theirs + 16, 99, next);
	CHECK(wide == 2 && ARMCI_GetValueLong(theirs + 16, next) == 1L << 40);
}

// Many at once, some with empty parts, freed out of order.
static void allocations(void)
{
	enum { N = 12 };
	void *many[N][MAX_RANKS];
	for (int i = 0; i < N; i++) {
		int empty = i == 0 || i % ranks == me + 1;
		CHECK(ARMCI_Malloc_memdev(many[i], empty ? 0 : 8, "any") == 0 && (many[i][me] == NULL) == empty);
		if (many[i][next])
			ARMCI_PutValueLong(i, many[i][next], next);
	}
	for (int i = 0; i < N; i++) {
		for (int j = i; j < N; j++)
			CHECK(!many[j * 5 % N][next] || ARMCI_GetValueLong(many[j * 5 % N][next], next) == j * 5 % N);
		ARMCI_Free_memdev(many[i * 5 % N][me]);
	}
}

int main(int argc, char **argv)
{
	armci_msg_init(&argc, &argv);
	ARMCI_Init_args(&argc, &argv);
	find_neighbours();
	CHECK(ARMCI_Malloc(table, BYTES) == 0);
	mine = table[me];
	theirs = table[next];
	armci_hdl_t handle;
	ARMCI_INIT_HANDLE(&handle);
	for (int levels = 0; levels <= ARMCI_MAX_STRIDE_LEVEL; levels++)
		for (int block = 4; block <= 16; block += 4)
			strided(block, levels, block == 8 ? &handle : NULL);
	void (*parts[])(void) = {contiguous, accumulates, vectors, handles, flags, atomics, allocations, values};
	for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
		clear();
		parts[i]();
	}
	ARMCI_Finalize();
	armci_msg_finalize();
	return passed();
}
