#include "iterator.h"

#include "entry.h"

void armci_stride_info_init(stride_info_t *walk, void *base, int levels, const int *stride, const int *count)
{
	REQUIRE(walk);
	armci_require_shape(CALLER, &(struct yonder_armci_strided){base, 0, stride, stride, count, levels});
	*walk = (stride_info_t){.base_ptr = base, .stride_levels = levels, .seg_count = {count[0]}, .size = 1};
	for (int i = 0; i < levels; i++) {
		walk->stride_arr[i] = stride[i];
		walk->seg_count[i + 1] = count[i + 1];
		if (__builtin_mul_overflow(walk->size, count[i + 1], &walk->size))
			armci_fail(CALLER, "there are more blocks than an int can count");
	}
}

void armci_stride_info_destroy(stride_info_t *walk)
{
	(void)walk;
}

int armci_stride_info_has_more(stride_info_t *walk)
{
	REQUIRE(walk);
	return walk->pos < walk->size;
}

void armci_stride_info_next(stride_info_t *walk)
{
	if (!armci_stride_info_has_more(walk))
		armci_fail(CALLER, "the walk is past its last block");
	walk->pos++;
	for (int i = 0; i < walk->stride_levels && ++walk->itr[i] == walk->seg_count[i + 1]; i++)
		walk->itr[i] = 0;
}

int armci_stride_info_size(stride_info_t *walk)
{
	REQUIRE(walk);
	return walk->size;
}

int armci_stride_info_count(stride_info_t *walk) __attribute__((alias("armci_stride_info_size")));

int armci_stride_info_pos(stride_info_t *walk)
{
	REQUIRE(walk);
	return walk->pos;
}

static ptrdiff_t distance(const stride_info_t *walk)
{
	ptrdiff_t sum = 0;
	for (int i = 0; i < walk->stride_levels; i++)
		sum += (ptrdiff_t)walk->itr[i] * walk->stride_arr[i];
	return sum;
}

void *armci_stride_info_seg_ptr(stride_info_t *walk)
{
	REQUIRE(walk);
	return walk->base_ptr + distance(walk);
}

int armci_stride_info_seg_size(stride_info_t *walk)
{
	REQUIRE(walk);
	return walk->seg_count[0];
}

int armci_stride_info_seg_off(stride_info_t *walk)
{
	REQUIRE(walk);
	ptrdiff_t bytes = distance(walk);
	if (bytes != (int)bytes)
		armci_fail(CALLER, "the block lies %td bytes on, which an int cannot hold", bytes);
	return (int)bytes;
}
