// Puts, gets and accumulates. The contiguous and strided ones on mapped memory are done in C.
#include "mapped.h"

_Static_assert(sizeof(armci_giov_t) == sizeof(struct yonder_armci_vector) &&
	offsetof(armci_giov_t, bytes) == offsetof(struct yonder_armci_vector, bytes), "Go reads one as the other");

typedef struct yonder_armci_call call;
typedef struct yonder_armci_strided strided;

#define STRIDED void *src, int src_stride[], void *dst, int dst_stride[], int count[], int levels
#define INLINE static inline __attribute__((always_inline))

// Returns how far a transfer reaches into the side with these strides, or 0 if it is empty, backwards or malformed.
INLINE size_t span_of(const strided *t, const int *stride)
{
	if ((unsigned)t->levels > ARMCI_MAX_STRIDE_LEVEL || !t->local || !t->count || t->count[0] <= 0 || (t->levels > 0 && !stride))
		return 0;
	size_t span = (size_t)t->count[0];
	for (int i = 0; i < t->levels; i++)
		if (t->count[i + 1] <= 0 || stride[i] < 0 ||
		    __builtin_add_overflow(span, (size_t)(t->count[i + 1] - 1) * (size_t)stride[i], &span))
			return 0;
	return span;
}

// Whether the local side goes forwards, and lies apart from the remote one.
INLINE bool plain_local_side(const strided *t, const int *stride, const char *remote, size_t remote_span)
{
	size_t span = span_of(t, stride);
	return span && (uintptr_t)t->local - (uintptr_t)remote >= remote_span && (uintptr_t)remote - (uintptr_t)t->local >= span;
}

// The caller has called yonder_enter.
INLINE bool transfer_mapped(call c, const strided *t)
{
	bool get = c.kind == YONDER_ARMCI_GET, adding = c.kind == YONDER_ARMCI_ACCUMULATE;
	size_t offset, span = span_of(t, get ? t->src_stride : t->dst_stride);
	const struct yonder_remote *r = span ? find_part(c.proc, t->remote, &offset) : NULL;
	char *remote = r ? yonder_reach(r, offset, span) : NULL;
	if (!remote || ((t->levels > 0 || adding) && !plain_local_side(t, get ? t->dst_stride : t->src_stride, remote, span)))
		return false;
	char *dst = get ? t->local : remote, *src = get ? remote : t->local;
	// Programs put data and then a flag, with no fence between.
	__atomic_thread_fence(__ATOMIC_RELEASE);
	if (adding)
		return armci_accumulate(c.type, c.scale, t, r, offset, span);
	if (t->levels == 0)
		yonder_copy(dst, src, span);
	else
		armci_copy_level(dst, src, t, t->levels);
	return !get || yonder_live(r);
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

INLINE strided describe(int kind, STRIDED)
{
	bool get = kind == YONDER_ARMCI_GET;
	return (strided){get ? dst : src, (uintptr_t)(get ? src : dst), src_stride, dst_stride, count, levels};
}

INLINE int transfer(const char *caller, call c, STRIDED)
{
	strided direct = describe(c.kind, src, src_stride, dst, dst_stride, count, levels);
	struct yonder_thread *self = yonder_enter();
	bool done = transfer_mapped(c, &direct);
	yonder_exit(self);
	polled(self);
	if (__builtin_expect(done, 1))
		return 0;
	// Copies, so that the path above keeps its own in registers.
	call slow = c;
	strided t = describe(c.kind, src, src_stride, dst, dst_stride, count, levels);
	return armci_transfer_backwards(caller, slow, &t) ? 0 : check_for(caller, yonder_armci_transfer(&slow, &t));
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
	ENTRY(int, name##S, __VA_ARGS__ STRIDED, int proc) \
	{ \
		return transfer(CALLER, action, STRIDES); \
	} \
	ENTRY(int, Nb##name##S, __VA_ARGS__ STRIDED, int proc, armci_hdl_t *handle) \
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

int armci_accv_with_handle(int type, void *scale, armci_giov_t *vectors, int n, int proc, armci_hdl_t *handle)
{
	(void)handle;
	return vector("ARMCI_AccV", ACC, vectors, n);
}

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
	bool done = word && transfer_mapped(PUT, &t);
	if (done)
		YONDER_STORE(*word, value);
	yonder_exit(self);
	polled(self);
	if (done)
		return 0;
	const int nothing = 0;
	if (armci_transfer_backwards(caller, PUT, &t))
		t = (strided){.count = &nothing};
	return check_for(caller, yonder_armci_put_flag(&t, (uintptr_t)flag, value, proc));
}

ENTRY(int, Put_flag, void *src, void *dst, int bytes, int *flag, int value, int proc)
{
	return put_flag(CALLER, describe(YONDER_ARMCI_PUT, BLOCK(src, dst, bytes)), flag, value, proc);
}

ENTRY(int, PutS_flag, STRIDED, int *flag, int value, int proc)
{
	return put_flag(CALLER, describe(YONDER_ARMCI_PUT, STRIDES), flag, value, proc);
}

ENTRY(int, PutS_flag_dir, STRIDED, int *flag, int value, int proc)
{
	return put_flag(CALLER, describe(YONDER_ARMCI_PUT, STRIDES), flag, value, proc);
}
