// Runtimes and what they own.
#include <algorithm>

#include "binding.hpp"

namespace lci {

static std::atomic<int> next_device_uid, next_endpoint_uid;

static void need_positive(const char* name, long long value)
{
	if (value <= 0)
		fail("the attribute %s cannot be %lld", name, value);
}

template <typename T> static void erase(std::vector<T>& list, T item) { list.erase(std::remove(list.begin(), list.end(), item), list.end()); }

static packet_pool_t make_pool(runtime_impl_t& runtime, bool is_default, const packet_pool_attr_t& attr)
{
	need_positive("packet_size", attr.packet_size);
	need_positive("npackets", attr.npackets);
	std::unique_ptr<packet_pool_impl_t> pool(new packet_pool_impl_t{attr, &runtime});
	go(yonder_lci_alloc_pool, runtime.core, is_default, attr.packet_size, attr.npackets, &pool->payload, &pool->core);
	return pool.release();
}

static matching_engine_t make_engine(runtime_impl_t& runtime, bool is_default, const matching_engine_attr_t& attr)
{
	std::unique_ptr<matching_engine_impl_t> engine(new matching_engine_impl_t{attr, &runtime});
	go(yonder_lci_alloc_engine, runtime.core, is_default, &engine->core);
	return engine.release();
}

runtime_t alloc_runtime_x::call_impl(size_t return_threshold, int tag_bits, int rcomp_bits, attr_rdv_protocol_t protocol, bool with_device,
	bool with_pool, bool with_engine, const char* name, void* context, std::string device_name) const
{
	need_positive("imm_nbits_tag", tag_bits);
	need_positive("imm_nbits_rcomp", rcomp_bits);
	global_initialize();
	const global_attr_t& defaults = default_attr();
	runtime_t made(new runtime_impl_t);
	runtime_impl_t& rt = *made.p_impl;
	try {
		go(yonder_lci_alloc_runtime, tag_bits, rcomp_bits, with_pool, with_engine, defaults.packet_size, defaults.npackets, &rt.core);
		rt.attr = {return_threshold, tag_bits, rcomp_bits, protocol, (1ull << tag_bits) - 1, (1ull << rcomp_bits) - 1,
			UINT32_MAX, (1 << 24) - 1, with_device, with_pool, with_engine, name, context};
		rt.net_context = alloc_net_context_x().runtime(made).device_name(device_name)();
		if (with_pool)
			rt.pool = make_pool(rt, true, {defaults.packet_size, defaults.npackets, DEFAULT_NAME, nullptr});
		if (with_engine)
			rt.engine = make_engine(rt, true, {defaults.matching_engine_type, DEFAULT_NAME, nullptr});
		if (with_device)
			rt.device = alloc_device_x().runtime(made)();
	} catch (...) {
		free_runtime(&made);
		throw;
	}
	return made;
}

// A device may have something to report as it goes. The rest goes all the same.
void free_runtime_x::call_impl(runtime_t* runtime) const
{
	runtime_impl_t* rt = doomed(runtime);
	std::exception_ptr report;
	while (!rt->devices.empty()) {
		device_t device = rt->devices.back();
		try {
			free_device(&device);
		} catch (...) {
			if (!device.is_empty())
				throw;
			report = std::current_exception();
		}
	}
	if (matching_engine_t engine = rt->engine; !engine.is_empty())
		free_matching_engine(&engine);
	if (packet_pool_t pool = rt->pool; !pool.is_empty())
		free_packet_pool(&pool);
	if (net_context_t context = rt->net_context; !context.is_empty())
		free_net_context(&context);
	if (rt->core)
		go(yonder_lci_free_runtime, rt->core);
	if (g_default_runtime.p_impl == rt)
		g_default_runtime = runtime_t();
	delete rt;
	*runtime = runtime_t();
	global_finalize();
	if (report)
		std::rethrow_exception(report);
}

runtime_t g_runtime_init_x::call_impl(size_t return_threshold, int tag_bits, int rcomp_bits, attr_rdv_protocol_t protocol, bool with_device,
	bool with_pool, bool with_engine, const char* name, void* context, std::string device_name) const
{
	if (!g_default_runtime.is_empty())
		fail("there is a global runtime already");
	return g_default_runtime = alloc_runtime_x().call_impl(return_threshold, tag_bits, rcomp_bits, protocol, with_device, with_pool,
		with_engine, name, context, device_name);
}

void g_runtime_fina_x::call_impl() const { free_runtime(&g_default_runtime); }
runtime_t get_g_runtime_x::call_impl() const { return g_default_runtime; }

net_context_t alloc_net_context_x::call_impl(attr_backend_t backend, std::string provider, size_t max_message, size_t max_inject, int gid,
	bool auto_gid, std::string device_name, attr_ibv_odp_strategy_t odp, attr_ibv_prefetch_strategy_t prefetch, bool dmabuf,
	const char* name, void* context, runtime_t runtime) const
{
	need_positive("max_msg_size", max_message);
	std::unique_ptr<net_context_impl_t> made(new net_context_impl_t{
		{backend, provider, max_message, max_inject, gid, auto_gid, device_name, odp, prefetch, true, dmabuf, name, context}, &resolve(runtime)});
	go(yonder_lci_alloc_net_context, made->runtime->core, max_message, std::max<size_t>(max_inject, 1), &made->core);
	return made.release();
}

// Frees a resource that is Go's alone. If it is the default one, its runtime has none from then on.
template <typename Handle, typename Function> static void free_plain(Handle* handle, Function function, Handle runtime_impl_t::*the_default)
{
	auto* impl = doomed(handle);
	go(function, impl->core);
	if (impl->runtime->*the_default == *handle)
		impl->runtime->*the_default = Handle();
	if constexpr (std::is_same_v<Handle, packet_pool_t>)
		free_packets(*impl);
	delete impl;
	*handle = Handle();
}

void free_net_context_x::call_impl(net_context_t* context, runtime_t) const { free_plain(context, yonder_lci_free_net_context, &runtime_impl_t::net_context); }
void free_packet_pool_x::call_impl(packet_pool_t* pool, runtime_t) const { free_plain(pool, yonder_lci_free_pool, &runtime_impl_t::pool); }
void free_matching_engine_x::call_impl(matching_engine_t* engine, runtime_t) const { free_plain(engine, yonder_lci_free_engine, &runtime_impl_t::engine); }

packet_pool_t alloc_packet_pool_x::call_impl(size_t size, size_t count, const char* name, void* context, runtime_t runtime) const
{
	return make_pool(resolve(runtime), false, {size, count, name, context});
}

void register_packet_pool_x::call_impl(packet_pool_t pool, device_t device, runtime_t) const
{
	go(yonder_lci_register_pool, pool.get_impl()->core, device.get_impl()->core, true);
}

void deregister_packet_pool_x::call_impl(packet_pool_t pool, device_t device, runtime_t) const
{
	go(yonder_lci_register_pool, pool.get_impl()->core, device.get_impl()->core, false);
}

matching_engine_t alloc_matching_engine_x::call_impl(attr_matching_engine_type_t type, const char* name, void* context, runtime_t runtime) const
{
	return make_engine(resolve(runtime), false, {type, name, context});
}

void* matching_engine_insert_x::call_impl(matching_engine_t engine, matching_entry_key_t key, void* value, matching_entry_type_t type, runtime_t) const
{
	if (!value)
		fail("a matching engine cannot hold a null value");
	uintptr_t word = uintptr_t(value);
	go(yonder_lci_insert, engine.get_impl()->core, key, &word, uint8_t(type));
	return reinterpret_cast<void*>(word);
}

device_t alloc_device_x::call_impl(size_t sends, size_t receives, size_t completions, double reserved, uint64_t lock_mode, bool with_endpoint,
	bool progress_endpoint, bool cache, bool shm, size_t ring, size_t slot, size_t producer_attempts, size_t consumer_attempts, size_t polls,
	attr_ibv_td_strategy_t td, const char* name, void* context, runtime_t runtime, packet_pool_t pool, net_context_t net_context) const
{
	runtime_impl_t& rt = resolve(runtime);
	auto device = std::make_unique<device_impl_t>();
	device->runtime = &rt;
	device->pool = pool.is_empty() ? rt.pool : pool;
	device->inbox.stirred = 1;
	go(yonder_lci_alloc_device, rt.core, core_of(net_context.is_empty() ? rt.net_context : net_context), core_of(device->pool), sends, receives,
		completions, with_endpoint, &device->inbox, &device->core);
	device->attr = {sends, receives, completions, reserved, lock_mode, with_endpoint, progress_endpoint, cache, shm, ring, slot,
		producer_attempts, consumer_attempts, polls, next_device_uid++, td, name, context};
	if (with_endpoint)
		device->endpoint = new endpoint_impl_t{{next_endpoint_uid++, DEFAULT_NAME, nullptr}, device.get()};
	locked hold(rt.lock);
	rt.devices.push_back(device.get());
	return device.release();
}

// Go frees it in the background, while handlers go on running here. What they throw waits until it has gone.
void free_device_x::call_impl(device_t* handle, runtime_t) const
{
	device_impl_t* device = doomed(handle);
	if (device->nesting > 0)
		fail("a device cannot be freed while one of its handlers runs");
	operation op;
	op.device = device->core, op.blocks = true, op.action = YONDER_LCI_BARRIER;
	device->freeing = true;
	{
		locked hold(device->lock);
		yonder_lci_start_free(&op);
	}
	std::exception_ptr thrown;
	for (bool worked = true; worked || op.state != operation::ended;) {
		try {
			worked = make_progress(*device);
		} catch (...) {
			thrown = thrown ? thrown : std::current_exception();
		}
	}
	yonder_lci_forget_device(device->core);
	for (endpoint_impl_t* endpoint : device->endpoints)
		endpoint->device = nullptr;
	runtime_impl_t& rt = *device->runtime;
	{
		locked hold(rt.lock);
		erase(rt.devices, device_t(device));
		if (rt.device.p_impl == device)
			rt.device = device_t();
	}
	delete device->endpoint.p_impl;
	delete device;
	*handle = device_t();
	if (thrown)
		std::rethrow_exception(thrown);
	if (op.failure.text)
		raise(op.failure.text, op.failure.rank);
}

// Go's own barrier runs no handler, which another rank may be waiting for. So these two have one here first.
endpoint_t alloc_endpoint_x::call_impl(const char* name, void* context, runtime_t runtime, device_t named) const
{
	device_impl_t& device = resolve(runtime, named);
	barrier_x().device(&device)();
	std::unique_ptr<endpoint_impl_t> endpoint(new endpoint_impl_t{{next_endpoint_uid++, name, context}, &device});
	go(yonder_lci_alloc_endpoint, device.core, &endpoint->core);
	locked hold(device.lock);
	device.inbox.stirred = 1;
	device.endpoints.push_back(endpoint.get());
	return endpoint.release();
}

void free_endpoint_x::call_impl(endpoint_t* handle, runtime_t) const
{
	endpoint_impl_t* endpoint = doomed(handle);
	device_impl_t* device = endpoint->device;
	if (!endpoint->core)
		fail("a default endpoint is freed with its device");
	if (device)
		barrier_x().device(device)();
	go(yonder_lci_free_endpoint, endpoint->core, device != nullptr);
	if (device) {
		locked hold(device->lock);
		device->inbox.stirred = 1;
		erase(device->endpoints, endpoint);
	}
	delete endpoint;
	*handle = endpoint_t();
}

void set_allocator_x::call_impl(allocator_base_t* allocator, runtime_t runtime) const { resolve(runtime).allocator = allocator ? allocator : &g_allocator_default; }
allocator_base_t* get_allocator_x::call_impl(runtime_t runtime) const { return resolve(runtime).allocator; }
net_context_t get_default_net_context_x::call_impl(runtime_t runtime) const { return resolve(runtime).net_context; }
device_t get_default_device_x::call_impl(runtime_t runtime) const { return resolve(runtime).device; }
endpoint_t get_default_endpoint_x::call_impl(runtime_t runtime, device_t device) const { return resolve(runtime, device).endpoint; }
packet_pool_t get_default_packet_pool_x::call_impl(runtime_t runtime) const { return resolve(runtime).pool; }
matching_engine_t get_default_matching_engine_x::call_impl(runtime_t runtime) const { return resolve(runtime).engine; }

mr_t register_memory_x::call_impl(void* address, size_t size, runtime_t runtime, device_t device) const
{
	if ((!address && size > 0) || size >> 47)
		fail("cannot register %zu bytes at %p", size, address);
	std::unique_ptr<mr_impl_t> mr(new mr_impl_t{{DEFAULT_NAME, nullptr}, {}});
	yonder_lci_remote remote;
	go(yonder_lci_register_memory, resolve(runtime, device).core, address, size, &remote, &mr->core);
	mr->rmr = {uintptr_t(address), remote.extent, remote.key};
	return mr.release();
}

void deregister_memory_x::call_impl(mr_t* mr, runtime_t) const
{
	go(yonder_lci_deregister_memory, doomed(mr)->core);
	delete mr->p_impl;
	*mr = mr_t();
}

rmr_t get_rmr_x::call_impl(mr_t mr, runtime_t) const { return mr.get_impl()->rmr; }

} // namespace lci
