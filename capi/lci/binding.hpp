// What liblci's sources share. Matching, protocols and collectives are Go's. Completion objects, user packets and every
// call of the program's code are here, so that none of those costs an entry into Go or runs beneath its frames.
#ifndef YONDER_LCI_BINDING_HPP
#define YONDER_LCI_BINDING_HPP

#include <sched.h>

#include <atomic>
#include <deque>
#include <mutex>

#include "lci.hpp"
#include "lci_shared.h"

#include "lci_exports.h"

namespace lci {

[[noreturn]] void fail(const char* format, ...) __attribute__((format(printf, 1, 2)));
[[noreturn]] void raise(const std::string& text, int failed_rank);
[[noreturn]] void raise(const yonder_lci_failure& failure);

// Calls one of Go's functions, and throws if that fails.
template <typename Function, typename... Arguments> int go(Function function, Arguments... arguments)
{
	yonder_lci_failure failure{nullptr, -1};
	int result = function(arguments..., &failure);
	if (result < 0)
		raise(failure);
	return result;
}

// For short turns. Unlocking is a plain store.
class spinlock {
	std::atomic<bool> held{false};

public:
	bool try_lock() { return !held.load(std::memory_order_relaxed) && !held.exchange(true, std::memory_order_acquire); }
	void unlock() { held.store(false, std::memory_order_release); }

	void lock()
	{
		for (int tries = 0; !try_lock(); tries++)
			if (tries > 64)
				sched_yield();
	}
};

using locked = std::lock_guard<spinlock>;

extern bool crowded; // the ranks outnumber their cores

class arena;

class runtime_impl_t {
public:
	runtime_attr_t attr;
	void* core = nullptr;
	std::atomic<allocator_base_t*> allocator{&g_allocator_default};
	net_context_t net_context;
	packet_pool_t pool;
	matching_engine_t engine;
	device_t device;

	spinlock lock;
	std::vector<device_t> devices;
};

class net_context_impl_t {
public:
	net_context_attr_t attr;
	runtime_impl_t* runtime;
	void* core = nullptr;
};

class matching_engine_impl_t {
public:
	matching_engine_attr_t attr;
	runtime_impl_t* runtime;
	void* core = nullptr;
};

class packet_pool_impl_t {
public:
	packet_pool_attr_t attr;
	runtime_impl_t* runtime;
	void* core = nullptr;
	size_t payload = 0;
	std::atomic<arena*> packets{nullptr}; // made for the first
};

class endpoint_impl_t {
public:
	endpoint_attr_t attr;
	device_impl_t* device;
	void* core = nullptr; // and stays so for a device's default one
};

class mr_impl_t {
public:
	mr_attr_t attr;
	rmr_t rmr;
	void* core = nullptr;
};

class device_impl_t {
public:
	device_attr_t attr;
	runtime_impl_t* runtime;
	void* core = nullptr;
	packet_pool_t pool;
	endpoint_t endpoint;
	std::atomic<bool> freeing{false};
	std::atomic<bool> posted{false}; // since Go last made progress

	spinlock lock; // whoever has it holds the device, and calls none of the program's code
	yonder_lci_inbox inbox{};
	uint32_t next_event = 0;
	unsigned idle_calls = 0;
	bool heard = false; // something has arrived since the last wait for an answer
	std::vector<endpoint_impl_t*> endpoints; // but for the default one

	std::atomic<int> nesting{0}; // of the program's completion objects
	std::atomic<size_t> deferred_count{0};
	spinlock deferring;
	std::deque<std::pair<comp_impl_t*, status_t>> deferred;
};

// A post or a collective. Its event frees it, unless a call is waiting for it.
struct operation : yonder_lci_operation {
	comp_impl_t* comp = nullptr;
	void* user_context = nullptr;
	void* upacket = nullptr; // that it has taken over
	reduce_op_t reduce = nullptr;
	std::vector<yonder_lci_part> list;

	enum { awaited, ended, abandoned };
	std::atomic<int> state{awaited};
	yonder_lci_failure failure{nullptr, -1};

	operation() : yonder_lci_operation{} {}
	~operation() { free(failure.text); }
	status_t status() const;
};

inline runtime_impl_t& resolve(runtime_t runtime)
{
	if (runtime.is_empty())
		fail("there is no runtime: call g_runtime_init first, or name one");
	return *runtime.p_impl;
}

// The resources that a call names may belong to another runtime than the default one, which it then need not name.
inline device_impl_t& resolve(runtime_t runtime, device_t device, endpoint_t endpoint = endpoint_t())
{
	if (!endpoint.is_empty()) {
		if (!endpoint.p_impl->device || (!device.is_empty() && device.p_impl != endpoint.p_impl->device))
			fail("the endpoint belongs to another device");
		return *endpoint.p_impl->device;
	}
	if (device.is_empty() && (device = resolve(runtime).device).is_empty())
		fail("no device was named, and the runtime has no default one");
	return *device.p_impl;
}

template <typename Handle> void* core_of(Handle handle) { return handle.is_empty() ? nullptr : handle.p_impl->core; }

// Returns what a handle that is to be freed points to.
template <typename Handle> auto* doomed(Handle* handle)
{
	if (!handle)
		fail("there is no handle to free");
	return handle->get_impl();
}

inline yonder_lci_remote remote_of(rmr_t rmr, uintptr_t disp) { return {rmr.opaque_rkey, rmr.mr_base, disp}; }

// Reports whether anything happened.
bool make_progress(device_impl_t& device);
void deliver(device_impl_t& device, comp_impl_t* comp, status_t&& status);
// Makes progress until an operation that blocks has ended. If a handler throws first, the operation goes on.
status_t await(device_impl_t& device, operation* op);

// Returns a packet for an active message, even if the pool is empty.
void* packet_for_arrival(packet_pool_impl_t& pool);
bool is_upacket(const void* buffer);
void return_upacket(void* packet);
void free_packets(packet_pool_impl_t& pool);

} // namespace lci

#endif
