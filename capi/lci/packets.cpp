// The packets that a program holds. They are C's memory, and a post knows one by its address alone.
#include <sys/mman.h>

#include <unordered_set>

#include "binding.hpp"

namespace lci {

// A pool's packets, which take memory as they are first used. An arena outlives its pool, so that anyone may look at it.
class arena {
public:
	std::atomic<uintptr_t> begin{0}, length{0};
	arena* next = nullptr;

	spinlock lock;
	size_t stride = 0;
	std::vector<size_t> spare;
	std::vector<bool> lent; // of those used so far

	bool holds(const void* p) const { return uintptr_t(p) - begin.load(std::memory_order_relaxed) < length.load(std::memory_order_relaxed); }

	bool has_lent(const void* p) const
	{
		size_t offset = uintptr_t(p) - begin;
		return offset % stride == 0 && offset / stride < lent.size() && lent[offset / stride];
	}
};

static std::atomic<arena*> arenas;
static spinlock packets_lock;
// An active message never waits for a packet. These stand in for them while a pool is empty.
static std::unordered_set<const void*> extra_packets;
static std::atomic<size_t> extra_count;

static arena* arena_of(const void* packet)
{
	arena* a = arenas.load(std::memory_order_acquire);
	while (a && !a->holds(packet))
		a = a->next;
	return a;
}

static arena& open_arena(packet_pool_impl_t& pool)
{
	locked hold(packets_lock);
	if (pool.packets)
		return *pool.packets;
	size_t stride = (pool.payload + LCI_CACHE_LINE - 1) / LCI_CACHE_LINE * LCI_CACHE_LINE, length;
	void* memory = __builtin_mul_overflow(stride, pool.attr.npackets, &length)
		? MAP_FAILED : mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (memory == MAP_FAILED)
		fail("there is no room for %zu packets of %zu bytes", pool.attr.npackets, stride);
	arena* a = arenas;
	while (a && a->length != 0)
		a = a->next;
	if (!a) {
		a = new arena;
		a->next = arenas;
		arenas = a;
	}
	a->stride = stride, a->begin = uintptr_t(memory), a->length = length;
	return *(pool.packets = a);
}

void free_packets(packet_pool_impl_t& pool)
{
	locked hold(packets_lock);
	if (arena* a = pool.packets) {
		munmap(reinterpret_cast<void*>(a->begin.load()), a->length.exchange(0));
		a->spare = {}, a->lent = {};
	}
}

static void* take_packet(packet_pool_impl_t& pool)
{
	arena* opened = pool.packets.load(std::memory_order_acquire);
	arena& a = opened ? *opened : open_arena(pool);
	locked hold(a.lock);
	size_t index = a.lent.size();
	if (!a.spare.empty()) {
		a.lent[index = a.spare.back()] = true;
		a.spare.pop_back();
	} else if (index < pool.attr.npackets) {
		a.lent.push_back(true);
	} else {
		return nullptr;
	}
	return reinterpret_cast<void*>(a.begin + index * a.stride);
}

void* packet_for_arrival(packet_pool_impl_t& pool)
{
	void* packet = take_packet(pool);
	if (!packet && (packet = malloc(pool.payload))) {
		locked hold(packets_lock);
		extra_packets.insert(packet);
		extra_count++;
	}
	return packet;
}

bool is_upacket(const void* buffer)
{
	if (arena* a = arena_of(buffer)) {
		locked hold(a->lock);
		return a->has_lent(buffer);
	}
	if (extra_count.load(std::memory_order_relaxed) == 0)
		return false;
	locked hold(packets_lock);
	return extra_packets.count(buffer);
}

void return_upacket(void* packet)
{
	if (arena* a = arena_of(packet)) {
		locked hold(a->lock);
		if (a->has_lent(packet)) {
			a->spare.push_back((uintptr_t(packet) - a->begin) / a->stride);
			a->lent[a->spare.back()] = false;
			return;
		}
	} else if (locked hold(packets_lock); extra_packets.erase(packet)) {
		extra_count--;
		return free(packet);
	}
	fail("%p is not a packet that a pool has given out", packet);
}

static packet_pool_impl_t& resolve(runtime_t runtime, packet_pool_t pool)
{
	if (pool.is_empty() && (pool = resolve(runtime).pool).is_empty())
		fail("no packet pool was named, and the runtime has no default one");
	return *pool.p_impl;
}

void* get_upacket_x::call_impl(runtime_t runtime, packet_pool_t pool) const { return take_packet(resolve(runtime, pool)); }
void put_upacket_x::call_impl(void* packet, runtime_t) const { return_upacket(packet); }
size_t get_max_bcopy_size_x::call_impl(runtime_t runtime, packet_pool_t pool) const { return resolve(runtime, pool).payload; }

} // namespace lci
