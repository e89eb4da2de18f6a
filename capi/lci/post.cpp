// Posts, collectives and the network layer.
#include "binding.hpp"

namespace lci {

// By Go's lci.Code.
static const errorcode_t codes[] = {errorcode_t::done, errorcode_t::done_backlog, errorcode_t::posted, errorcode_t::posted_backlog,
	errorcode_t::retry, errorcode_t::retry_nopacket, errorcode_t::retry_nomem, errorcode_t::retry_backlog};

// Go's lci.MatchingPolicy, by ours.
static const uint8_t policies[] = {3, 1, 2, 0};

// Most posts are done at once, and leave their operation for the thread's next.
static thread_local std::unique_ptr<operation> spare_operation;

static yonder_lci_part part_of(const void* base, size_t size, yonder_lci_remote remote = {})
{
	if ((!base && size > 0) || size >> 47)
		fail("there cannot be a buffer of %zu bytes at %p", size, base);
	return {const_cast<void*>(base), size, remote};
}

// The options that all posts have.
struct common {
	runtime_t runtime;
	packet_pool_t pool;
	device_t device;
	endpoint_t endpoint;
	void* user_context;
	const buffers_t& buffers;
	bool allow_done, allow_posted, allow_retry, force_zcopy;
	comp_semantic_t semantic;
};

static void add_list(operation& op, const buffers_t& buffers, const rbuffers_t* remote)
{
	if (remote && remote->size() != buffers.size())
		fail("there are %zu local buffers and %zu remote ones", buffers.size(), remote->size());
	for (size_t i = 0; i < buffers.size(); i++)
		op.list.push_back(part_of(buffers[i].base, buffers[i].size, remote ? remote_of((*remote)[i].rmr, (*remote)[i].disp) : yonder_lci_remote{}));
	op.parts = op.list.data(), op.part_count = op.list.size();
}

static inline status_t post(yonder_lci_action action, int rank, yonder_lci_part data, tag_t tag, comp_t comp, const common& how, rcomp_t rcomp,
	matching_engine_t engine = matching_engine_t(), matching_policy_t policy = matching_policy_t::rank_tag, const rbuffers_t* remote = nullptr)
{
	device_impl_t& device = resolve(how.runtime, how.device, how.endpoint);
	bool blocks = comp.is_empty() || !how.allow_posted;
	if (blocks && !how.allow_done)
		fail("a post must be allowed to answer done or posted");
	if (policy >= matching_policy_t::max)
		fail("there is no matching policy %u", unsigned(policy));
	std::unique_ptr<operation>& spare = spare_operation;
	if (!spare)
		spare = std::make_unique<operation>();
	operation& op = *spare;
	static_cast<yonder_lci_operation&>(op) = {};
	op.device = device.core, op.endpoint = core_of(how.endpoint), op.engine = core_of(engine);
	if (packet_pool_t pool = how.pool.is_empty() ? device.pool : how.pool; pool != device.runtime->pool)
		op.pool = core_of(pool);
	op.action = action, op.rank = rank, op.data = data, op.tag = tag, op.rcomp = rcomp;
	op.policy = policies[unsigned(policy)];
	op.confirms = how.semantic == comp_semantic_t::network, op.zero_copy = how.force_zcopy;
	op.blocks = blocks, op.no_retry = !how.allow_retry || comp == COMP_NULL;
	op.comp = comp.p_impl, op.user_context = how.user_context;
	op.upacket = action != YONDER_LCI_RECV && action != YONDER_LCI_GET && is_upacket(data.base) ? data.base : nullptr;
	op.list.clear();
	if (!how.buffers.empty() || (remote && !remote->empty()))
		add_list(op, how.buffers, remote);

	error_t code = codes[go(yonder_lci_post, static_cast<yonder_lci_operation*>(&op))];
	if (code.is_retry())
		return code.errorcode;
	device.posted.store(true, std::memory_order_relaxed);
	if (code.is_posted()) {
		operation* posted = spare.release();
		return blocks ? await(device, posted) : code.errorcode;
	}
	if (op.upacket)
		return_upacket(op.upacket);
	status_t status = op.status();
	if (how.allow_done) {
		status.error = code;
		return status;
	}
	deliver(device, comp.p_impl, std::move(status));
	return code.errorcode == errorcode_t::done ? errorcode_t::posted : errorcode_t::posted_backlog;
}

#define WHERE runtime_t runtime, packet_pool_t pool, device_t device, endpoint_t endpoint
#define LOCAL mr_t, void* context, buffers_t buffers
#define HOW bool allow_done, bool allow_posted, bool allow_retry, bool force_zcopy, comp_semantic_t semantic
#define COMMON common{runtime, pool, device, endpoint, context, buffers, allow_done, allow_posted, allow_retry, force_zcopy, semantic}

status_t post_am_x::call_impl(int rank, void* buffer, size_t size, comp_t comp, rcomp_t rcomp, WHERE, LOCAL, tag_t tag, HOW) const
{
	return post(YONDER_LCI_AM, rank, part_of(buffer, size), tag, comp, COMMON, rcomp);
}

status_t post_send_x::call_impl(int rank, void* buffer, size_t size, tag_t tag, comp_t comp, WHERE, matching_engine_t engine, LOCAL,
	matching_policy_t policy, HOW) const
{
	return post(YONDER_LCI_SEND, rank, part_of(buffer, size), tag, comp, COMMON, 0, engine, policy);
}

status_t post_recv_x::call_impl(int rank, void* buffer, size_t size, tag_t tag, comp_t comp, WHERE, matching_engine_t engine, LOCAL,
	matching_policy_t policy, HOW) const
{
	return post(YONDER_LCI_RECV, rank, part_of(buffer, size), tag, comp, COMMON, 0, engine, policy);
}

status_t post_put_x::call_impl(int rank, void* buffer, size_t size, comp_t comp, uintptr_t disp, rmr_t rmr, WHERE, LOCAL, tag_t tag,
	rcomp_t rcomp, rbuffers_t remote, HOW) const
{
	return post(YONDER_LCI_PUT, rank, part_of(buffer, size, remote_of(rmr, disp)), tag, comp, COMMON, rcomp, {}, matching_policy_t::rank_tag, &remote);
}

status_t post_get_x::call_impl(int rank, void* buffer, size_t size, comp_t comp, uintptr_t disp, rmr_t rmr, WHERE, LOCAL, tag_t tag,
	rcomp_t rcomp, rbuffers_t remote, HOW) const
{
	return post(YONDER_LCI_GET, rank, part_of(buffer, size, remote_of(rmr, disp)), tag, comp, COMMON, rcomp, {}, matching_policy_t::rank_tag, &remote);
}

status_t post_comm_x::call_impl(direction_t direction, int rank, void* buffer, size_t size, comp_t comp, WHERE, matching_engine_t engine, LOCAL,
	matching_policy_t policy, uintptr_t disp, rmr_t rmr, tag_t tag, rcomp_t rcomp, rbuffers_t remote, HOW) const
{
	bool out = direction == direction_t::OUT;
	yonder_lci_part data = part_of(buffer, size, remote_of(rmr, disp));
	if (!rmr.is_empty() || !remote.empty())
		return post(out ? YONDER_LCI_PUT : YONDER_LCI_GET, rank, data, tag, comp, COMMON, rcomp, {}, matching_policy_t::rank_tag, &remote);
	if (disp != 0)
		fail("a remote_disp needs an rmr");
	if (!out && rcomp != 0)
		fail("a receive cannot have a remote completion");
	return post(!out ? YONDER_LCI_RECV : rcomp ? YONDER_LCI_AM : YONDER_LCI_SEND, rank, data, tag, comp, COMMON, rcomp, engine, policy);
}

#undef WHERE
#undef LOCAL
#undef HOW
#undef COMMON

// A collective, from its options to its start. Each device orders its own, so no matching engine is needed.
class collective {
	device_impl_t& device;
	std::unique_ptr<operation> op = std::make_unique<operation>();

public:
	collective(yonder_lci_action action, device_impl_t& on, comp_t comp = COMP_NULL, void* context = nullptr,
		comp_semantic_t semantic = comp_semantic_t::memory) : device(on)
	{
		op->action = action, op->device = device.core, op->confirms = semantic == comp_semantic_t::network;
		op->comp = comp.p_impl, op->user_context = context, op->blocks = comp.is_empty();
	}

	template <typename Algorithm> collective& by(Algorithm algorithm)
	{
		if (unsigned(algorithm) > unsigned(Algorithm::ring))
			fail("there is no algorithm %d", int(algorithm));
		op->algorithm = uint8_t(algorithm);
		return *this;
	}

	collective& combining(reduce_op_t reduce, size_t item_size)
	{
		if (!reduce || item_size == 0)
			fail("a reduction needs an operator, and items of at least one byte");
		op->reduce = reduce, op->item_size = item_size;
		return *this;
	}

	void start(const void* from, size_t from_size, void* to, size_t to_size, int root = 0)
	{
		op->source = part_of(from, from_size), op->data = part_of(to, to_size), op->rank = root;
		bool blocks = op->blocks;
		go(yonder_lci_collective, static_cast<yonder_lci_operation*>(op.get()));
		device.posted.store(true, std::memory_order_relaxed);
		if (operation* started = op.release(); blocks)
			await(device, started);
	}
};

static size_t times(size_t count, size_t size)
{
	size_t product;
	if (__builtin_mul_overflow(count, size, &product))
		fail("%zu items of %zu bytes fit in no buffer", count, size);
	return product;
}

#define VIA runtime_t runtime, device_t device, endpoint_t endpoint
#define ON resolve(runtime, device, endpoint)

void barrier_x::call_impl(VIA, matching_engine_t, comp_t comp, void* context, comp_semantic_t semantic) const
{
	collective(YONDER_LCI_BARRIER, ON, comp, context, semantic).start(nullptr, 0, nullptr, 0);
}

void broadcast_x::call_impl(void* buffer, size_t size, int root, broadcast_algorithm_t algorithm, VIA, matching_engine_t, comp_t comp,
	void* context, int) const
{
	collective(YONDER_LCI_BROADCAST, ON, comp, context).by(algorithm).start(nullptr, 0, buffer, size, root);
}

void reduce_x::call_impl(const void* from, void* to, size_t count, size_t item, reduce_op_t op, int root, VIA, matching_engine_t) const
{
	size_t size = times(count, item);
	collective(YONDER_LCI_REDUCE, ON).combining(op, item).start(from, size, to, root == get_rank_me() ? size : 0, root);
}

void reduce_scatter_x::call_impl(const void* from, void* to, size_t count, size_t item, reduce_op_t op, reduce_scatter_algorithm_t algorithm,
	VIA, matching_engine_t, comp_t comp, void* context, int) const
{
	size_t size = times(count, item);
	collective(YONDER_LCI_REDUCE_SCATTER, ON, comp, context).by(algorithm).combining(op, item).start(from, times(get_rank_n(), size), to, size);
}

void allreduce_x::call_impl(const void* from, void* to, size_t count, size_t item, reduce_op_t op, allreduce_algorithm_t algorithm,
	VIA, matching_engine_t, comp_t comp, void* context, int) const
{
	size_t size = times(count, item);
	collective(YONDER_LCI_ALLREDUCE, ON, comp, context).by(algorithm).combining(op, item).start(from, size, to, size);
}

void allgather_x::call_impl(const void* from, void* to, size_t size, VIA, matching_engine_t) const
{
	collective(YONDER_LCI_ALLGATHER, ON).start(from, size, to, times(get_rank_n(), size));
}

void alltoall_x::call_impl(const void* from, void* to, size_t size, VIA, matching_engine_t, comp_t comp, void* context, comp_semantic_t semantic) const
{
	size_t all = times(get_rank_n(), size);
	collective(YONDER_LCI_ALLTOALL, ON, comp, context, semantic).start(from, all, to, all);
}

enum { with_completion, is_short };

static error_t net_post(yonder_lci_action action, int length, VIA, int rank, yonder_lci_part data, void* context, const net_imm_data_t* immediate = nullptr)
{
	yonder_lci_operation op{};
	op.action = action, op.device = ON.core, op.endpoint = core_of(endpoint), op.rank = rank, op.data = data;
	op.blocks = length == is_short, op.rcomp = immediate != nullptr, op.tag = immediate ? *immediate : 0;
	return codes[go(yonder_lci_net_post, &op, uintptr_t(context))];
}

error_t net_post_recv_x::call_impl(void* buffer, size_t size, mr_t, runtime_t runtime, device_t device, void* context) const
{
	return net_post(YONDER_LCI_RECV, with_completion, runtime, device, {}, ANY_SOURCE, part_of(buffer, size), context);
}

error_t net_post_sends_x::call_impl(int rank, void* buffer, size_t size, VIA, void* context, net_imm_data_t immediate) const
{
	return net_post(YONDER_LCI_SEND, is_short, runtime, device, endpoint, rank, part_of(buffer, size), context, &immediate);
}

error_t net_post_send_x::call_impl(int rank, void* buffer, size_t size, mr_t, VIA, void* context, net_imm_data_t immediate) const
{
	return net_post(YONDER_LCI_SEND, with_completion, runtime, device, endpoint, rank, part_of(buffer, size), context, &immediate);
}

error_t net_post_puts_x::call_impl(int rank, void* buffer, size_t size, uint64_t offset, rmr_t rmr, VIA, void* context) const
{
	return net_post(YONDER_LCI_PUT, is_short, runtime, device, endpoint, rank, part_of(buffer, size, remote_of(rmr, offset)), context);
}

error_t net_post_put_x::call_impl(int rank, void* buffer, size_t size, mr_t, uint64_t offset, rmr_t rmr, VIA, void* context) const
{
	return net_post(YONDER_LCI_PUT, with_completion, runtime, device, endpoint, rank, part_of(buffer, size, remote_of(rmr, offset)), context);
}

error_t net_post_putImms_x::call_impl(int rank, void* buffer, size_t size, uint64_t offset, rmr_t rmr, VIA, void* context, net_imm_data_t immediate) const
{
	return net_post(YONDER_LCI_PUT, is_short, runtime, device, endpoint, rank, part_of(buffer, size, remote_of(rmr, offset)), context, &immediate);
}

error_t net_post_putImm_x::call_impl(int rank, void* buffer, size_t size, mr_t, uint64_t offset, rmr_t rmr, VIA, void* context,
	net_imm_data_t immediate) const
{
	return net_post(YONDER_LCI_PUT, with_completion, runtime, device, endpoint, rank, part_of(buffer, size, remote_of(rmr, offset)), context, &immediate);
}

error_t net_post_get_x::call_impl(int rank, void* buffer, size_t size, mr_t, uint64_t offset, rmr_t rmr, VIA, void* context) const
{
	return net_post(YONDER_LCI_GET, with_completion, runtime, device, endpoint, rank, part_of(buffer, size, remote_of(rmr, offset)), context);
}

#undef VIA
#undef ON

size_t net_poll_cq_x::call_impl(size_t polls, net_status_t* statuses, runtime_t runtime, device_t device) const
{
	yonder_lci_net_status polled[LCI_BACKEND_MAX_POLLS];
	int n = go(yonder_lci_net_poll, resolve(runtime, device).core, polls, polled);
	for (int i = 0; statuses && i < n; i++) {
		const yonder_lci_net_status& p = polled[i];
		statuses[i] = {p.opcode ? net_opcode_t(p.opcode - 1) : net_opcode_t::ERROR, p.rank, reinterpret_cast<void*>(p.context), p.length, p.immediate};
	}
	return n;
}

} // namespace lci
