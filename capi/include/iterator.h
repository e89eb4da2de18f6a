/* ARMCI's walk over the blocks of strided memory. */
#ifndef YONDER_ARMCI_ITERATOR_H
#define YONDER_ARMCI_ITERATOR_H

#include "armci.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
	char *base_ptr;
	int stride_levels;
	int stride_arr[ARMCI_MAX_STRIDE_LEVEL];
	int seg_count[ARMCI_MAX_STRIDE_LEVEL + 1];
	int size, pos, itr[ARMCI_MAX_STRIDE_LEVEL];
} stride_info_t;

/* The strides and counts are as for ARMCI_PutS, and are copied. */
void armci_stride_info_init(stride_info_t *walk, void *base, int levels, const int *stride, const int *count);
void armci_stride_info_destroy(stride_info_t *walk);
int armci_stride_info_has_more(stride_info_t *walk);
void armci_stride_info_next(stride_info_t *walk);

/* The number of blocks, by two names, and the current one's index. */
int armci_stride_info_size(stride_info_t *walk);
int armci_stride_info_count(stride_info_t *walk);
int armci_stride_info_pos(stride_info_t *walk);

/* The current block's address, its bytes, and its distance from base. */
void *armci_stride_info_seg_ptr(stride_info_t *walk);
int armci_stride_info_seg_size(stride_info_t *walk);
int armci_stride_info_seg_off(stride_info_t *walk);

#ifdef __cplusplus
}
#endif

#endif
