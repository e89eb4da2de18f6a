// Handles, fences, atomics and mutexes. Nobody in Go sleeps on a word of the program's, so no atomic here nudges its owner.
#include "mapped.h"

ENTRY(void, INIT_HANDLE, armci_hdl_t *handle)
{
	if (handle)
		*handle = (armci_hdl_t){.mark = PLAIN_HANDLE};
}

ENTRY(void, SET_AGGREGATE_HANDLE, armci_hdl_t *handle)
{
	REQUIRE(handle);
	validated(handle)->mark = AGGREGATE_HANDLE;
}

ENTRY(void, UNSET_AGGREGATE_HANDLE, armci_hdl_t *handle)
{
	REQUIRE(handle);
	validated(handle)->mark = PLAIN_HANDLE;
}

ENTRY(int, Wait, armci_hdl_t *handle)
{
	REQUIRE(handle);
	return validated(handle)->ticket ? CHECK(yonder_armci_wait(&handle->ticket, true)) : 0;
}

ENTRY(int, Test, armci_hdl_t *handle)
{
	REQUIRE(handle);
	if (validated(handle)->ticket)
		CHECK(yonder_armci_wait(&handle->ticket, false));
	return handle->ticket != 0;
}

ENTRY(int, WaitProc, int proc)
{
	return CHECK(yonder_armci_wait_proc(proc));
}

ENTRY(int, WaitAll, void)
{
	return CHECK(yonder_armci_wait_all());
}

// Whether every write to proc was a copy. Those need only a memory barrier.
static inline bool settled(int proc)
{
	const struct yonder_armci_peer *peer = find_peer(proc);
	return peer && !YONDER_LOAD(yonder_armci.aggregating) && !YONDER_LOAD(*peer->gate);
}

static inline bool all_settled(void)
{
	int proc = 0;
	while (settled(proc))
		proc++;
	return proc > 0 && (unsigned)proc == yonder_armci.size;
}

// On amd64 the exchange in yonder_enter has been that barrier.
static inline void barrier_after_enter(void)
{
#ifndef __x86_64__
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

ENTRY(int, Fence, int proc)
{
	struct yonder_thread *self = yonder_enter();
	barrier_after_enter();
	bool done = settled(proc);
	yonder_exit(self);
	polled(self);
	return done ? 0 : CHECK(yonder_armci_fence(proc));
}

static bool fence_all_directly(void)
{
	struct yonder_thread *self = yonder_enter();
	barrier_after_enter();
	bool done = all_settled();
	yonder_exit(self);
	polled(self);
	return done;
}

ENTRY(int, AllFence, void)
{
	return fence_all_directly() ? 0 : CHECK(yonder_armci_all_fence());
}

ENTRY(void, GroupFence, ARMCI_Group *group)
{
	REQUIRE(group);
	if (!fence_all_directly())
		CHECK(yonder_armci_group_fence(group->id));
}

ENTRY(int, Barrier, void)
{
	return CHECK(yonder_armci_barrier(YONDER_ARMCI_WORLD));
}

LOWER_ENTRY(int, notify, int proc)
{
	int sent;
	CHECK(yonder_armci_notify(proc, &sent));
	return sent;
}

LOWER_ENTRY(int, notify_wait, int proc, int *taken)
{
	int received;
	REQUIRE(taken);
	CHECK(yonder_armci_notify_wait(proc, taken, &received));
	return received;
}

static inline uint64_t change_word(int op, void *word, uint64_t operand)
{
	switch (op) {
	case ARMCI_FETCH_AND_ADD:
		return __atomic_fetch_add((uint32_t *)word, (uint32_t)operand, __ATOMIC_SEQ_CST);
	case ARMCI_FETCH_AND_ADD_LONG:
		return __atomic_fetch_add((uint64_t *)word, operand, __ATOMIC_SEQ_CST);
	case ARMCI_SWAP:
		return __atomic_exchange_n((uint32_t *)word, (uint32_t)operand, __ATOMIC_SEQ_CST);
	}
	return __atomic_exchange_n((uint64_t *)word, operand, __ATOMIC_SEQ_CST);
}

ENTRY(int, Rmw, int op, void *local, void *remote, int value, int proc)
{
	if ((unsigned)op > ARMCI_SWAP_LONG)
		armci_fail(CALLER, "operation %d is none of ARMCI_FETCH_AND_ADD to ARMCI_SWAP_LONG", op);
	REQUIRE(local);
	bool wide = op == ARMCI_FETCH_AND_ADD_LONG || op == ARMCI_SWAP_LONG;
	uint64_t operand = (uint64_t)(op == ARMCI_SWAP_LONG ? *(long *)local : op == ARMCI_SWAP ? *(int *)local : value);

	size_t offset;
	struct yonder_thread *self = yonder_enter();
	const struct yonder_remote *r = find_part(proc, (uintptr_t)remote, &offset);
	void *word = !r ? NULL : wide ? yonder_word(r, offset, 8) : yonder_word(r, offset, 4);
	if (word)
		operand = change_word(op, word, operand);
	yonder_exit(self);
	polled(self);
	if (!word)
		CHECK(yonder_armci_rmw(op, &operand, (uintptr_t)remote, proc));

	if (wide)
		*(long *)local = (long)operand;
	else
		*(int *)local = (int)operand;
	return 0;
}

ENTRY(int, Create_mutexes, int count)
{
	return CHECK(yonder_armci_create_mutexes(count));
}

ENTRY(int, Destroy_mutexes, void)
{
	return CHECK(yonder_armci_destroy_mutexes());
}

// Takes a free mutex, or releases one that nobody has waited for: see layout.Mutex.
static inline bool change_holder(int mutex, int proc, bool unlock)
{
	struct yonder_thread *self = yonder_enter();
	const struct yonder_armci_peer *peer = find_peer(proc);
	const struct yonder_remote *r = peer && mutex >= 0 ? YONDER_LOAD(peer->mutexes) : NULL;
	uint64_t *state = r ? yonder_word(r, (size_t)mutex * yonder_armci.mutex_size, sizeof *state) : NULL;
	uint64_t me = yonder_armci.rank + 1, expected = unlock ? me : 0;
	bool done = state && (!unlock || all_settled()) &&
		__atomic_compare_exchange_n(state, &expected, unlock ? 0 : me, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
	yonder_exit(self);
	polled(self);
	return done;
}

ENTRY(void, Lock, int mutex, int proc)
{
	if (!change_holder(mutex, proc, false))
		CHECK(yonder_armci_lock(mutex, proc));
}

ENTRY(void, Unlock, int mutex, int proc)
{
	if (!change_holder(mutex, proc, true))
		CHECK(yonder_armci_unlock(mutex, proc));
}

// A set's handle is its id, and points to nothing.
armcix_mutex_hdl_t ARMCIX_Create_mutexes_hdl(int count, ARMCI_Group *group)
{
	uintptr_t id;
	CHECK(yonder_armci_set_create(GROUP_ID(group), count, &id));
	return (armcix_mutex_hdl_t)id;
}

int ARMCIX_Destroy_mutexes_hdl(armcix_mutex_hdl_t set)
{
	return CHECK(yonder_armci_set_destroy((uintptr_t)set));
}

void ARMCIX_Lock_hdl(armcix_mutex_hdl_t set, int mutex, int proc)
{
	CHECK(yonder_armci_set_lock((uintptr_t)set, mutex, proc, NULL));
}

int ARMCIX_Trylock_hdl(armcix_mutex_hdl_t set, int mutex, int proc)
{
	bool locked;
	CHECK(yonder_armci_set_lock((uintptr_t)set, mutex, proc, &locked));
	if (!locked)
		armci_mpi_progress(false);
	return !locked;
}

void ARMCIX_Unlock_hdl(armcix_mutex_hdl_t set, int mutex, int proc)
{
	CHECK(yonder_armci_set_unlock((uintptr_t)set, mutex, proc));
}
