// Progress: takes a device's events from Go, many at a time, and acts on each once it has let go of the device.
#include "binding.hpp"

namespace lci {

// A handler that blocks makes progress, and so runs the next inside itself. Beyond this depth they wait their turn.
static const int max_nesting = 64;

static void run_nested(device_impl_t& device, comp_impl_t* comp, status_t&& status)
{
	struct level {
		std::atomic<int>& depth;
		~level() { depth--; }
	} entered{device.nesting};
	device.nesting++;
	comp->signal(std::move(status));
}

void deliver(device_impl_t& device, comp_impl_t* comp, status_t&& status)
{
	if (comp->attr.comp_type <= attr_comp_type_t::cq)
		return comp->signal(std::move(status));
	if (device.nesting.load(std::memory_order_relaxed) < max_nesting)
		return run_nested(device, comp, std::move(status));
	locked hold(device.deferring);
	device.deferred.emplace_back(comp, std::move(status));
	device.deferred_count++;
}

static bool run_deferred(device_impl_t& device)
{
	std::unique_lock hold(device.deferring);
	if (device.deferred.empty() || device.nesting >= max_nesting)
		return false;
	auto [comp, status] = std::move(device.deferred.front());
	device.deferred.pop_front();
	device.deferred_count--;
	hold.unlock();
	run_nested(device, comp, std::move(status));
	return true;
}

status_t operation::status() const
{
	status_t status(user_context);
	status.rank = action >= YONDER_LCI_BARRIER ? get_rank_me() : rank;
	status.buffer = data.base, status.size = data.size, status.tag = tag;
	if (!list.empty()) {
		status.buffers = std::make_shared<buffers_t>();
		status.size = 0;
		for (const yonder_lci_part& part : list) {
			status.buffers->emplace_back(part.base, part.size);
			status.size += part.size;
		}
	}
	return status;
}

static void end_operation(device_impl_t& device, operation* op, yonder_lci_failure failure)
{
	op->failure = failure;
	if (op->upacket)
		return_upacket(op->upacket);
	if (op->blocks && op->state.exchange(operation::ended) == operation::awaited)
		return;
	std::unique_ptr<operation> owned(op);
	if (op->blocks)
		return;
	if (!failure.text)
		deliver(device, op->comp, op->status());
	else if (!device.freeing)
		raise(failure.text, failure.rank);
}

static void combine(operation* op, const yonder_lci_event& event)
{
	auto operand = [&](int i) { return reinterpret_cast<void*>(event.words[i]); };
	try {
		op->reduce(operand(1), operand(2), operand(0), event.size / op->item_size);
	} catch (...) {
		yonder_lci_combined(op, false);
		throw;
	}
	yonder_lci_combined(op, true);
}

// Returns an active message's payload in memory of the kind that its receiver expects. from_malloc may be that already.
static void* settle_payload(device_impl_t& device, bool wants_packet, const void* bytes, size_t size, void* from_malloc)
{
	allocator_base_t* allocator = device.runtime->allocator.load(std::memory_order_relaxed);
	packet_pool_impl_t* pool = device.pool.p_impl;
	bool in_packet = wants_packet && pool && size <= pool->payload;
	if (!in_packet && size == 0)
		return free(from_malloc), nullptr;
	if (!in_packet && from_malloc && allocator == &g_allocator_default)
		return from_malloc;
	std::unique_ptr<void, void (*)(void*)> spent(from_malloc, free);
	void* payload = in_packet ? packet_for_arrival(*pool) : allocator->allocate(size);
	if (!payload)
		fail("there is no memory for an active message of %zu bytes", size);
	return memcpy(payload, bytes, size);
}

static void arrive(device_impl_t& device, const yonder_lci_event& event)
{
	auto* comp = reinterpret_cast<comp_impl_t*>(event.target);
	void* data = reinterpret_cast<void*>(event.words[0]);
	auto* parts = static_cast<yonder_lci_part*>(data);
	if (!comp) {
		for (size_t i = 0; event.kind == YONDER_LCI_LIST && i < event.words[1]; i++)
			free(parts[i].base);
		if (event.kind >= YONDER_LCI_LONG)
			free(data);
		fail("rank %d sent tag %lu to a remote completion that is empty or has been deregistered", event.rank, event.tag);
	}
	status_t status(errorcode_t::done);
	status.rank = event.rank, status.tag = event.tag, status.size = event.size;
	if (event.kind == YONDER_LCI_SHORT) {
		status.buffer = settle_payload(device, comp->attr.zero_copy_am, event.words, event.size, nullptr);
	} else if (event.kind == YONDER_LCI_LONG) {
		status.buffer = settle_payload(device, comp->attr.zero_copy_am, data, event.size, data);
	} else if (event.kind == YONDER_LCI_LIST) {
		status.buffers = std::make_shared<buffers_t>();
		for (yonder_lci_part* part = parts; part < parts + event.words[1]; part++)
			status.buffers->emplace_back(settle_payload(device, false, part->base, part->size, part->base), part->size);
		free(parts);
	}
	deliver(device, comp, std::move(status));
}

static void act_on(device_impl_t& device, const yonder_lci_event& event)
{
	if (event.kind >= YONDER_LCI_SIGNAL)
		return arrive(device, event);
	auto* op = static_cast<operation*>(reinterpret_cast<yonder_lci_operation*>(event.target));
	if (event.kind == YONDER_LCI_COMBINE)
		return combine(op, event);
	yonder_lci_failure failure{event.kind == YONDER_LCI_FAILURE ? reinterpret_cast<char*>(event.words[0]) : nullptr, event.rank};
	if (!op)
		raise(failure);
	end_operation(device, op, failure);
}

static bool is_idle(const yonder_lci_inbox& inbox)
{
	if (__atomic_load_n(&inbox.stirred, __ATOMIC_ACQUIRE))
		return false;
	for (uint32_t i = 0; i < inbox.sign_count; i++)
		if (__atomic_load_n(reinterpret_cast<uint32_t*>(inbox.signs[i].word), __ATOMIC_RELAXED) != inbox.signs[i].value)
			return false;
	return true;
}

// Gets more events, for the thread that holds the device. Even an idle one enters Go now and then, which would otherwise
// have its peers wake it, and reports that it is time to let other threads have the core.
static bool refill(device_impl_t& device, bool* tired)
{
	if (is_idle(device.inbox) && !(*tired = ++device.idle_calls >= (crowded ? 16 : 1024)))
		return false;
	// A post that follows an arrival is taken for a move in an exchange.
	bool posted = device.posted.load(std::memory_order_relaxed), expectant = posted && device.heard;
	if (posted) {
		device.posted.store(false, std::memory_order_relaxed);
		device.heard = false;
	}
	device.idle_calls = device.next_event = device.inbox.event_count = 0;
	int worked = yonder_lci_progress(device.core, expectant);
	*tired = *tired && !worked;
	return worked != 0;
}

bool make_progress(device_impl_t& device)
{
	static thread_local unsigned lockouts;
	if (device.deferred_count.load(std::memory_order_relaxed) > 0 && run_deferred(device))
		return true;
	for (bool worked = false;; worked = true) {
		if (!device.lock.try_lock()) {
			if (++lockouts % 64 == 0)
				sched_yield();
			return worked;
		}
		bool tired = false;
		if (!worked && device.next_event == device.inbox.event_count)
			worked = refill(device, &tired);
		if (device.next_event == device.inbox.event_count) {
			device.lock.unlock();
			if (tired)
				sched_yield();
			return worked;
		}
		yonder_lci_event event = device.inbox.events[device.next_event++];
		bool last = device.next_event == device.inbox.event_count;
		device.heard = true;
		device.lock.unlock();
		act_on(device, event);
		if (last)
			return true;
	}
}

status_t await(device_impl_t& device, operation* op)
{
	try {
		while (op->state.load(std::memory_order_acquire) == operation::awaited)
			make_progress(device);
	} catch (...) {
		if (op->state.exchange(operation::abandoned) == operation::ended)
			delete op;
		throw;
	}
	std::unique_ptr<operation> owned(op);
	if (op->failure.text)
		raise(op->failure.text, op->failure.rank);
	return op->status();
}

error_t progress_x::call_impl(runtime_t runtime, device_t device, endpoint_t endpoint) const
{
	return make_progress(resolve(runtime, device, endpoint)) ? errorcode_t::done : errorcode_t::retry;
}

error_t test_drained_x::call_impl(runtime_t runtime, device_t named) const
{
	device_impl_t& device = resolve(runtime, named);
	locked hold(device.lock);
	bool drained = device.next_event == device.inbox.event_count && device.deferred_count == 0 && yonder_lci_drained(device.core);
	return drained ? errorcode_t::done : errorcode_t::retry;
}

void wait_drained_x::call_impl(runtime_t runtime, device_t device) const
{
	while (!test_drained_x().call_impl(runtime, device).is_done())
		make_progress(resolve(runtime, device));
}

} // namespace lci
