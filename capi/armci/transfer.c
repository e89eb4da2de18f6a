// Puts, gets and accumulates. The contiguous and strided copies of mapped memory are done here.
#include "mapped.h"

_Static_assert(sizeof(armci_giov_t) == sizeof(struct yonder_armci_vector) &&
	offsetof(armci_giov_t, bytes) == offsetof(struct yonder_armci_vector, bytes), "Go reads one as the other");

typedef struct yonder_armci_call call;
typedef struct yonder_armci_strided strided;

#define INLINE static inline __attribute__((always_inline))

INLINE void copy_row_of(size_t block, char *dst, ptrdiff_t dst_stride, const char *src, ptrdiff_t src_stride, int count)
{
#pragma GCC unroll 4
	for (int i = 0; i < count; i++)
		memmove(dst + i * dst_stride, src + i * src_stride, block);
}

static void copy_level(char *dst, const char *src, const strided *t, int level)
{
	ptrdiff_t dst_stride = t->dst_stride[level - 1], src_stride = t->src_stride[level - 1];
	int count = t->count[level];
	if (level > 1) {
		for (int i = 0; i < count; i++)
			copy_level(dst + i * dst_stride, src + i * src_stride, t, level - 1);
		return;
	}
	// With a constant size, a block is one load and one store.
	switch (t->count[0]) {
	case 4:
		copy_row_of(4, dst, dst_stride, src, src_stride, count);
		break;
	case 8:
		copy_row_of(8, dst, dst_stride, src, src_stride, count);
		break;
	case 16:
		copy_row_of(16, dst, dst_stride, src, src_stride, count);
		break;
	default:
		copy_row_of((size_t)t->count[0], dst, dst_stride, src, src_stride, count);
	}
}

// Returns how far a transfer reaches into the remote side, or 0 if it is empty or malformed.
INLINE size_t remote_span(int kind, const strided *t)
{
	if ((unsigned)t->levels > ARMCI_MAX_STRIDE_LEVEL || !t->local || !t->count || t->count[0] <= 0)
		return 0;
	if (t->levels > 0 && (!t->src_stride || !t->dst_stride))
		return 0;
	const int *stride = kind == YONDER_ARMCI_GET ? t->src_stride : t->dst_stride;
	size_t span = (size_t)t->count[0];
	for (int i = 0; i < t->levels; i++)
		if (t->count[i + 1] <= 0 || (t->src_stride[i] | t->dst_stride[i]) < 0 ||
		    __builtin_add_overflow(span, (size_t)(t->count[i + 1] - 1) * (size_t)stride[i], &span))
			return 0;
	return span;
}

// The caller has called yonder_enter.
INLINE bool copy_mapped(int kind, const strided *t, int proc)
{
	size_t offset, span = remote_span(kind, t);
	const struct yonder_remote *r = span ? find_part(proc, t->remote, &offset) : NULL;
	char *remote = r ? yonder_reach(r, offset, span) : NULL;
	if (!remote)
		return false;
	char *dst = kind == YONDER_ARMCI_GET ? t->local : remote, *src = kind == YONDER_ARMCI_GET ? remote : t->local;
	// Programs put data and then a flag, with no fence between.
	__atomic_thread_fence(__ATOMIC_RELEASE);
	if (t->levels == 0)
		yonder_copy(dst, src, span);
	else
		copy_level(dst, src, t, t->levels);
	return kind != YONDER_ARMCI_GET || yonder_live(r);
}

INLINE call nonblocking(call c, armci_hdl_t *handle)
{
	c.nonblocking = true;
	if (validated(handle)) {
		c.aggregate = handle->mark == AGGREGATE_HANDLE;
		c.ticket = &handle->ticket;
	}
	return c;
}

INLINE strided describe(int kind, ARMCI_STRIDED)
{
	bool get = kind == YONDER_ARMCI_GET;
	return (strided){get ? dst : src, (uintptr_t)(get ? src : dst), src_stride, dst_stride, count, levels};
}

INLINE int transfer(const char *caller, call c, ARMCI_STRIDED)
{
	if (c.kind != YONDER_ARMCI_ACCUMULATE) {
		strided t = describe(c.kind, src, src_stride, dst, dst_stride, count, levels);
		struct yonder_thread *self = yonder_enter();
		bool done = copy_mapped(c.kind, &t, c.proc);
		yonder_exit(self);
		if (__builtin_expect(done, 1))
			return 0;
	}
	// Copies, so that the path above keeps its own in registers.
	call slow = c;
	strided t = describe(c.kind, src, src_stride, dst, dst_stride, count, levels);
	return check_for(caller, yonder_armci_transfer(&slow, &t));
}

static int vector(const char *caller, call c, armci_giov_t *vectors, int n)
{
	return check_for(caller, yonder_armci_vectors(&c, vectors, n));
}

// These stand for the parameters of the function that uses them.
#define PUT ((call){.kind = YONDER_ARMCI_PUT, .proc = proc})
#define GET ((call){.kind = YONDER_ARMCI_GET, .proc = proc})
#define ACC ((call){.kind = YONDER_ARMCI_ACCUMULATE, .proc = proc, .type = type, .scale = scale})
#define STRIDES src, src_stride, dst, dst_stride, count, levels
#define BLOCK(src, dst, bytes) src, NULL, dst, NULL, (int[]){bytes}, 0

// Defines the blocking and nonblocking forms of a transfer: contiguous, strided and by vectors.
#define TRANSFERS(name, action, ...) \
	ENTRY(int, name, __VA_ARGS__ void *src, void *dst, int bytes, int proc) \
	{ \
		return transfer(CALLER, action, BLOCK(src, dst, bytes)); \
	} \
	ENTRY(int, Nb##name, __VA_ARGS__ void *src, void *dst, int bytes, int proc, armci_hdl_t *handle) \
	{ \
		return transfer(CALLER, nonblocking(action, handle), BLOCK(src, dst, bytes)); \
	} \
	ENTRY(int, name##S, __VA_ARGS__ ARMCI_STRIDED, int proc) \
	{ \
		return transfer(CALLER, action, STRIDES); \
	} \
	ENTRY(int, Nb##name##S, __VA_ARGS__ ARMCI_STRIDED, int proc, armci_hdl_t *handle) \
	{ \
		return transfer(CALLER, nonblocking(action, handle), STRIDES); \
	} \
	ENTRY(int, name##V, __VA_ARGS__ armci_giov_t *vectors, int n, int proc) \
	{ \
		return vector(CALLER, action, vectors, n); \
	} \
	ENTRY(int, Nb##name##V, __VA_ARGS__ armci_giov_t *vectors, int n, int proc, armci_hdl_t *handle) \
	{ \
		return vector(CALLER, nonblocking(action, handle), vectors, n); \
	}

TRANSFERS(Put, PUT, )
TRANSFERS(Get, GET, )
TRANSFERS(Acc, ACC, int type, void *scale, )

#define VALUES(name, type) \
	ENTRY(int, PutValue##name, type value, void *dst, int proc) \
	{ \
		return transfer(CALLER, PUT, BLOCK(&value, dst, sizeof value)); \
	} \
	ENTRY(int, NbPutValue##name, type value, void *dst, int proc, armci_hdl_t *handle) \
	{ \
		call c = nonblocking(PUT, handle); \
		c.by_value = true; \
		return transfer(CALLER, c, BLOCK(&value, dst, sizeof value)); \
	} \
	ENTRY(type, GetValue##name, void *src, int proc) \
	{ \
		type value; \
		transfer(CALLER, GET, BLOCK(src, &value, sizeof value)); \
		return value; \
	}

VALUES(Int, int)
VALUES(Long, long)
VALUES(Float, float)
VALUES(Double, double)

static int put_flag(const char *caller, strided t, int *flag, int value, int proc)
{
	size_t offset;
	struct yonder_thread *self = yonder_enter();
	const struct yonder_remote *r = find_part(proc, (uintptr_t)flag, &offset);
	int *word = r ? yonder_word(r, offset, sizeof *word) : NULL;
	bool done = word && copy_mapped(YONDER_ARMCI_PUT, &t, proc);
	if (done)
		YONDER_STORE(*word, value);
	yonder_exit(self);
	return done ? 0 : check_for(caller, yonder_armci_put_flag(&t, (uintptr_t)flag, value, proc));
}

ENTRY(int, Put_flag, void *src, void *dst, int bytes, int *flag, int value, int proc)
{
	return put_flag(CALLER, describe(YONDER_ARMCI_PUT, BLOCK(src, dst, bytes)), flag, value, proc);
}

ENTRY(int, PutS_flag, ARMCI_STRIDED, int *flag, int value, int proc)
{
	return put_flag(CALLER, describe(YONDER_ARMCI_PUT, STRIDES), flag, value, proc);
}

void armci_write_strided(void *memory, int levels, int stride[], int count[], char *packed)
{
	CHECK(yonder_armci_repack(&(strided){memory, 0, stride, stride, count, levels}, packed, false));
}

void armci_read_strided(void *memory, int levels, int stride[], int count[], char *packed)
{
	CHECK(yonder_armci_repack(&(strided){memory, 0, stride, stride, count, levels}, packed, true));
}
