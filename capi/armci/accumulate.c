// Accumulates into mapped memory, where entering Go would cost as much as adding a thousand elements. The locks are those
// of the engine's rma_accumulate.go, and the results have the bits of package kernel's: no fused multiply-add, and every
// bit of a NaN set.
#include "entry.h"
#include "float_mode.h"

#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#else
#pragma GCC optimize("fp-contract=off", "no-fast-math")
#endif

#if defined(__x86_64__) && defined(__GLIBC__)
#define WIDEST __attribute__((target_clones("avx2", "default")))
#else
#define WIDEST
#endif

typedef struct yonder_armci_strided strided;
typedef void adder(char *dst, const char *src, size_t bytes, const void *scale);

// All loads of a turn come first: one that follows a store to the same offset in another page may wait for it.
#define FLOATS(name, type, bits) \
	WIDEST static void name(char *dst, const char *src, size_t bytes, const void *scale) \
	{ \
		typedef type one __attribute__((aligned(1), may_alias)); \
		typedef type many __attribute__((vector_size(32), aligned(1), may_alias)); \
		typedef bits mask __attribute__((vector_size(32), aligned(1), may_alias)); \
		type factor = *(const one *)scale; \
		for (; bytes >= 2 * sizeof(many); bytes -= 2 * sizeof(many), dst += 2 * sizeof(many), src += 2 * sizeof(many)) { \
			many a = ((many *)dst)[0] + factor * ((const many *)src)[0]; \
			many b = ((many *)dst)[1] + factor * ((const many *)src)[1]; \
			((mask *)dst)[0] = (mask)a | (mask)(a != a); \
			((mask *)dst)[1] = (mask)b | (mask)(b != b); \
		} \
		for (; bytes > 0; bytes -= sizeof(one), dst += sizeof(one), src += sizeof(one)) { \
			type sum = *(one *)dst + factor * *(const one *)src; \
			if (sum == sum) \
				*(one *)dst = sum; \
			else \
				memset(dst, 0xff, sizeof sum); \
		} \
	}

#define INTEGERS(name, type) \
	static void name(char *dst, const char *src, size_t bytes, const void *scale) \
	{ \
		typedef type one __attribute__((aligned(1), may_alias)); \
		type factor = *(const one *)scale; \
		for (size_t i = 0; i < bytes; i += sizeof(type)) \
			__atomic_fetch_add((type *)(dst + i), factor * *(const one *)(src + i), __ATOMIC_SEQ_CST); \
	}

FLOATS(add_floats, float, int32_t)
FLOATS(add_doubles, double, int64_t)
INTEGERS(add_ints, uint32_t)
INTEGERS(add_longs, uint64_t)

static void add_level(adder *add, char *dst, const char *src, const strided *t, int level, const void *scale)
{
	if (level == 0)
		add(dst, src, (size_t)t->count[0], scale);
	for (ptrdiff_t i = 0; level > 0 && i < t->count[level]; i++)
		add_level(add, dst + i * t->dst_stride[level - 1], src + i * t->src_stride[level - 1], t, level - 1, scale);
}

// Returns NULL for what is left to Go, such as a product of complex numbers.
static adder *adder_for(int type, const void *scale, size_t *size)
{
	switch (type) {
	case ARMCI_ACC_INT:
		return *size = 4, add_ints;
	case ARMCI_ACC_LNG:
		return *size = 8, add_longs;
	case ARMCI_ACC_FLT:
		return *size = 4, add_floats;
	case ARMCI_ACC_DBL:
		return *size = 8, add_doubles;
	case ARMCI_ACC_CPL:
		return *size = 8, memcmp(scale, (const float[]){1, 0}, 8) ? NULL : add_floats;
	case ARMCI_ACC_DCP:
		return *size = 16, memcmp(scale, (const double[]){1, 0}, 16) ? NULL : add_doubles;
	}
	return NULL;
}

static void unlock(uint32_t *locks, size_t first, size_t count)
{
	for (size_t i = 0; i < count; i++)
		__atomic_store_n(&locks[(first + i) % YONDER_STRIPES], 0, __ATOMIC_RELEASE);
}

static bool try_lock(uint32_t *locks, size_t first, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint32_t unheld = 0, *lock = &locks[(first + i) % YONDER_STRIPES];
		if (!__atomic_compare_exchange_n(lock, &unheld, yonder_armci.rank + 1, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
			unlock(locks, first, i);
			return false;
		}
	}
	return true;
}

bool armci_accumulate(int type, const void *scale, const strided *t, const struct yonder_remote *r, size_t offset, size_t span)
{
	size_t size;
	adder *add = scale ? adder_for(type, scale, &size) : NULL;
	// Go takes a long block a stripe at a time, so that several ranks can add to it at once.
	if (!add || (size_t)t->count[0] & (size - 1) || t->count[0] > YONDER_STRIPE_SIZE)
		return false;
	char *dst = r->memory + offset;

	if (type == ARMCI_ACC_INT || type == ARMCI_ACC_LNG) {
		uintptr_t steps = (uintptr_t)dst;
		for (int i = 0; i < t->levels; i++)
			steps |= (uintptr_t)t->dst_stride[i];
		if (steps & (size - 1))
			return false;
		add_level(add, dst, t->local, t, t->levels, scale);
		return true;
	}

	size_t first = offset / YONDER_STRIPE_SIZE, count = (offset + span - 1) / YONDER_STRIPE_SIZE - first + 1;
	if (count > YONDER_STRIPES)
		count = YONDER_STRIPES;
	if (!is_default_mode(get_mode()) || !try_lock(r->header->locks, first, count))
		return false;
	add_level(add, dst, t->local, t, t->levels, scale);
	unlock(r->header->locks, first, count);
	return true;
}
