#include <stdlib.h>

#include "entry.h"

static int allocate(const char *caller, long group, void **table, armci_size_t bytes)
{
	int result = yonder_armci_malloc(group, table, bytes);
	if (result != YONDER_ARMCI_NO_MEMORY)
		return check_for(caller, result);
	armci_report(caller, yonder_armci_problem());
	return result;
}

ENTRY(int, Malloc, void **table, armci_size_t bytes)
{
	return allocate(CALLER, YONDER_ARMCI_WORLD, table, bytes);
}

ENTRY(int, Malloc_group, void **table, armci_size_t bytes, ARMCI_Group *group)
{
	return allocate(CALLER, GROUP_ID(group), table, bytes);
}

ENTRY(int, Malloc_memdev, void **table, armci_size_t bytes, const char *device)
{
	(void)device;
	return allocate(CALLER, YONDER_ARMCI_WORLD, table, bytes);
}

ENTRY(int, Malloc_group_memdev, void **table, armci_size_t bytes, ARMCI_Group *group, const char *device)
{
	(void)device;
	return allocate(CALLER, GROUP_ID(group), table, bytes);
}

ENTRY(int, Free, void *mine)
{
	return CHECK(yonder_armci_free(YONDER_ARMCI_WORLD, (uintptr_t)mine));
}

ENTRY(int, Free_group, void *mine, ARMCI_Group *group)
{
	return CHECK(yonder_armci_free(GROUP_ID(group), (uintptr_t)mine));
}

ENTRY(int, Free_memdev, void *mine)
{
	return CHECK(yonder_armci_free(YONDER_ARMCI_WORLD, (uintptr_t)mine));
}

ENTRY(void *, Malloc_local, armci_size_t bytes)
{
	void *memory;
	return bytes >= 0 && posix_memalign(&memory, 64, (size_t)bytes) == 0 ? memory : NULL;
}

ENTRY(int, Free_local, void *memory)
{
	free(memory);
	return 0;
}

ENTRY(void, Access_begin, void *mine)
{
	(void)mine;
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
}

ENTRY(void, Access_end, void *mine)
{
	PARMCI_Access_begin(mine);
}

ENTRY(void, Copy, void *src, void *dst, int bytes)
{
	if (bytes < 0)
		armci_fail(CALLER, "the size is %d", bytes);
	memmove(dst, src, (size_t)bytes);
}

ENTRY(int, Uses_shm, void)
{
	return 0;
}

ENTRY(int, Uses_shm_grp, ARMCI_Group *group)
{
	(void)group;
	return 0;
}

ENTRY(void, Set_shm_limit, unsigned long bytes)
{
	(void)bytes;
}

ENTRY(void, Memget, size_t bytes, armci_meminfo_t *info, int flags)
{
	REQUIRE(info);
	if (flags != 0)
		armci_fail(CALLER, "the flags are %d, and must be 0", flags);
	*info = (armci_meminfo_t){.size = bytes, .cpid = (int)yonder_armci.rank};
	uintptr_t address;
	CHECK(yonder_armci_memget((long)bytes, info->idlist, &address));
	info->armci_addr = info->addr = (char *)address;
}

ENTRY(void *, Memat, armci_meminfo_t *info, long offset)
{
	REQUIRE(info);
	uintptr_t address;
	CHECK(yonder_armci_memat(info->idlist, &address));
	return (void *)(address + (uintptr_t)offset);
}

ENTRY(void, Memdt, armci_meminfo_t *info, long offset)
{
	(void)offset;
	REQUIRE(info);
	CHECK(yonder_armci_memdt(info->idlist, false));
}

ENTRY(void, Memctl, armci_meminfo_t *info)
{
	REQUIRE(info);
	CHECK(yonder_armci_memdt(info->idlist, true));
	info->armci_addr = info->addr = NULL;
}
