// Strided copies within this process.
#include <limits.h>

#include "entry.h"

typedef struct yonder_armci_strided strided;

static inline __attribute__((always_inline)) void
copy_row_of(size_t block, char *dst, ptrdiff_t dst_stride, const char *src, ptrdiff_t src_stride, int count)
{
#pragma GCC unroll 4
	for (int i = 0; i < count; i++)
		memmove(dst + i * dst_stride, src + i * src_stride, block);
}

void armci_copy_level(char *dst, const char *src, const strided *t, int level)
{
	ptrdiff_t dst_stride = t->dst_stride[level - 1], src_stride = t->src_stride[level - 1];
	int count = t->count[level];
	if (level > 1) {
		for (int i = 0; i < count; i++)
			armci_copy_level(dst + i * dst_stride, src + i * src_stride, t, level - 1);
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

void armci_require_shape(const char *caller, const strided *t)
{
	if ((unsigned)t->levels > ARMCI_MAX_STRIDE_LEVEL)
		armci_fail(caller, "there are %d stride levels, but must be 0 to %d", t->levels, ARMCI_MAX_STRIDE_LEVEL);
	if (!t->count || (t->levels > 0 && (!t->src_stride || !t->dst_stride)))
		armci_fail(caller, "the array of counts or of strides is NULL");
	for (int i = 0; i <= t->levels; i++)
		if (t->count[i] < 0)
			armci_fail(caller, "a size or count is negative");
}

// Copies between memory with the given strides and packed, which has no gaps. Returns the size of that.
static size_t repack(char *memory, const int *stride, const int *count, int level, char *packed, bool unpack)
{
	size_t size = (size_t)count[0];
	if (level == 0) {
		memmove(unpack ? memory : packed, unpack ? packed : memory, size);
	} else if (level == 1) {
		strided row = {.dst_stride = unpack ? stride : count, .src_stride = unpack ? count : stride, .count = count};
		armci_copy_level(unpack ? memory : packed, unpack ? packed : memory, &row, 1);
		size *= (size_t)count[1];
	} else {
		size = 0;
		for (ptrdiff_t i = 0; i < count[level]; i++)
			size += repack(memory + i * stride[level - 1], stride, count, level - 1, packed + size, unpack);
	}
	return size;
}

static bool empty(const strided *t)
{
	for (int i = 0; i <= t->levels; i++)
		if (t->count[i] == 0)
			return true;
	return false;
}

static void checked_repack(const char *caller, const strided *t, char *packed, bool unpack)
{
	armci_require_shape(caller, t);
	if (empty(t))
		return;
	if (!t->local || !packed)
		armci_fail(caller, "a buffer is NULL");
	repack(t->local, t->src_stride, t->count, t->levels, packed, unpack);
}

void armci_write_strided(void *memory, int levels, int stride[], int count[], char *packed)
{
	checked_repack(CALLER, &(strided){memory, 0, stride, stride, count, levels}, packed, false);
}

void armci_read_strided(void *memory, int levels, int stride[], int count[], char *packed)
{
	checked_repack(CALLER, &(strided){memory, 0, stride, stride, count, levels}, packed, true);
}

// The engine's strides go forwards. So a level that goes backwards on the remote side is walked from its other end, and
// the local side, whichever way it then goes, is packed into a buffer.
bool armci_transfer_backwards(const char *caller, struct yonder_armci_call call, const strided *t)
{
	armci_require_shape(caller, t);
	int signs = 0;
	for (int i = 0; i < t->levels; i++)
		signs |= t->src_stride[i] | t->dst_stride[i];
	if (signs >= 0)
		return false;
	if (empty(t))
		return true;
	if (!t->local)
		armci_fail(caller, "the local buffer is NULL");

	bool get = call.kind == YONDER_ARMCI_GET;
	int near[ARMCI_MAX_STRIDE_LEVEL], far[ARMCI_MAX_STRIDE_LEVEL], packed[ARMCI_MAX_STRIDE_LEVEL];
	strided forwards = {NULL, t->remote, get ? far : packed, get ? packed : far, t->count, t->levels};
	char *local = t->local;
	size_t size = (size_t)t->count[0];
	for (int i = 0; i < t->levels; i++) {
		near[i] = (get ? t->dst_stride : t->src_stride)[i];
		far[i] = (get ? t->src_stride : t->dst_stride)[i];
		if (size > INT_MAX || near[i] == INT_MIN || far[i] == INT_MIN)
			armci_fail(caller, "with a negative stride, each stride and what it repeats must be under 2 GiB");
		if (far[i] < 0) {
			ptrdiff_t last = t->count[i + 1] - 1;
			local += last * near[i];
			forwards.remote += (uintptr_t)(last * far[i]);
			near[i] = -near[i], far[i] = -far[i];
		}
		packed[i] = (int)size;
		size *= (size_t)t->count[i + 1];
	}
	if (!(forwards.local = malloc(size)))
		armci_fail(caller, "there is no memory for a copy of %zu bytes", size);
	if (!get)
		repack(local, near, t->count, t->levels, forwards.local, false);
	call.nonblocking = false;
	check_for(caller, yonder_armci_transfer(&call, &forwards));
	if (get)
		repack(local, near, t->count, t->levels, forwards.local, true);
	free(forwards.local);
	return true;
}
