// The Lightweight Communication Interface, version 2, on yonder. It needs C++11.
//
// Each operation is a function of its required arguments, and a class NAME_x that takes the optional ones too:
//
//	lci::post_recv_x(rank, buffer, size, tag, comp).device(device)();
//
// Misuse throws std::runtime_error. So does an operation that fails, from its post or else from progress, and its
// completion object is then not signalled.
#ifndef LCI_API_LCI_HPP
#define LCI_API_LCI_HPP

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "lci_config.hpp"

namespace lci {

extern const char* DEFAULT_NAME;

// A handle up to this value is no object.
const uintptr_t last_sentinel = 2;

enum attr_net_lock_mode_t {
	LCI_NET_TRYLOCK_SEND = 1,
	LCI_NET_TRYLOCK_RECV = 2,
	LCI_NET_TRYLOCK_POLL = 4,
	LCI_NET_LOCK_MR = 8,
	LCI_NET_LOCK_ALL = 15,
	LCI_NET_TRYLOCK_MAX = 16
};

// An optional argument.
template <typename T> struct option_t {
	T m_value;
	bool m_is_set;

	option_t() : m_value(), m_is_set(false) {}
	option_t(T value, bool set = true) : m_value(std::move(value)), m_is_set(set) {}
	bool is_set() const { return m_is_set; }
	T get_value() const { return m_value; }
	T get_value_or(T otherwise) const { return m_is_set ? m_value : otherwise; }
	bool get_set_value(T* out) const { return m_is_set && (*out = m_value, true); }
	operator T() const { return m_value; }
};

} // namespace lci

#include "lci_binding_pre.hpp"

namespace lci {

// An operation has failed because a rank has died or left.
class peer_failure_error : public std::runtime_error {
	int m_rank;

public:
	peer_failure_error(int rank, const std::string& what) : std::runtime_error(what), m_rank(rank) {}
	int failed_rank() const noexcept { return m_rank; }
};

// Done: the status is the result. Posted: the completion object gets the result. Retry: nothing has happened.
enum class errorcode_t {
	done_min, done, done_backlog, done_max,
	posted_min, posted, posted_backlog, posted_max,
	retry_min, retry, retry_init, retry_lock, retry_nopacket, retry_nomem, retry_backlog, retry_max,
	fatal
};

enum class net_opcode_t { SEND, RECV, WRITE, REMOTE_WRITE, READ, ERROR };
enum class broadcast_algorithm_t { none, direct, tree, ring };
enum class reduce_scatter_algorithm_t { none, direct, tree, ring };
enum class allreduce_algorithm_t { none, direct, tree, ring };
enum class direction_t { OUT, IN };
enum class matching_entry_type_t : unsigned { send, recv };
enum class matching_policy_t : unsigned { none, rank_only, tag_only, rank_tag, max };
// When an outgoing operation is complete: once its buffer may be reused, or once its data has arrived.
enum class comp_semantic_t { memory, network, buffer = memory };

const char* get_errorcode_str(errorcode_t code);
const char* get_net_opcode_str(net_opcode_t opcode);
const char* get_broadcast_algorithm_str(broadcast_algorithm_t algorithm);
const char* get_reduce_scatter_algorithm_str(reduce_scatter_algorithm_t algorithm);
const char* get_allreduce_algorithm_str(allreduce_algorithm_t algorithm);
inline const char* get_reduce_scatter_algorithm_str(broadcast_algorithm_t algorithm) { return get_broadcast_algorithm_str(algorithm); }
inline const char* get_allreduce_algorithm_str(broadcast_algorithm_t algorithm) { return get_broadcast_algorithm_str(algorithm); }

struct error_t {
	errorcode_t errorcode;

	error_t(errorcode_t code = errorcode_t::retry_init) : errorcode(code) {}
	void reset_retry() { errorcode = errorcode_t::retry; }
	void reset(errorcode_t code) { errorcode = code; }
	bool is_done() const { return between(errorcode_t::done_min, errorcode_t::done_max); }
	bool is_posted() const { return between(errorcode_t::posted_min, errorcode_t::posted_max); }
	bool is_retry() const { return between(errorcode_t::retry_min, errorcode_t::retry_max); }
	const char* get_str() const { return get_errorcode_str(errorcode); }

private:
	bool between(errorcode_t low, errorcode_t high) const { return low < errorcode && errorcode < high; }
};

using tag_t = uint64_t;
using rcomp_t = uint32_t;
using net_imm_data_t = uint32_t;
using matching_entry_key_t = uint64_t;
using matching_entry_val_t = void*;

// A receive with a wildcard matches only sends whose policy leaves the same thing out.
const int ANY_SOURCE = -1;
const tag_t ANY_TAG = ~tag_t(0);

// No local buffer needs registering, so these three mean the same. There is no GPU memory.
const mr_t MR_HOST = mr_t();
const mr_t MR_DEVICE = mr_t(reinterpret_cast<void*>(1));
const mr_t MR_UNKNOWN = mr_t(reinterpret_cast<void*>(2));

// In place of a completion object, these make a post block. The second lets it answer retry.
const comp_t COMP_NULL = comp_t();
const comp_t COMP_NULL_RETRY = comp_t(reinterpret_cast<void*>(1));
const comp_t COMP_NULL_EXPECT_DONE = COMP_NULL;
const comp_t COMP_NULL_EXPECT_DONE_OR_RETRY = COMP_NULL_RETRY;

// Names registered memory to other ranks. base is its address at its owner, and the rest is the library's.
struct rmr_t {
	uintptr_t base = 0, mr_base = 0;
	uint64_t opaque_rkey = 0;

	bool is_empty() const { return (base | mr_base | opaque_rkey) == 0; }
};

const rmr_t RMR_NULL = rmr_t();

// One of a list of local buffers, and where it lies at the peer of a put or get.
struct buffer_t {
	void* base;
	size_t size;
	mr_t mr;

	buffer_t(void* base_in = nullptr, size_t size_in = 0, mr_t mr_in = mr_t()) : base(base_in), size(size_in), mr(mr_in) {}
};

struct rbuffer_t {
	uintptr_t disp;
	rmr_t rmr;

	rbuffer_t(uintptr_t disp_in = 0, rmr_t rmr_in = rmr_t()) : disp(disp_in), rmr(rmr_in) {}
};

using buffers_t = std::vector<buffer_t>;
using rbuffers_t = std::vector<rbuffer_t>;

// The answer to a post, or a completion. An active message's buffers belong to its receiver: they come from the
// allocator, or for zero_copy_am and up to get_max_bcopy_size() from the packet pool.
struct status_t {
	error_t error;
	int rank = -1;
	void* buffer = nullptr;
	size_t size = 0;
	tag_t tag = 0;
	void* user_context = nullptr;
	std::shared_ptr<buffers_t> buffers; // in place of buffer, if the operation had a list

	status_t() = default;
	status_t(errorcode_t code) : error(code) {}
	explicit status_t(void* context) : error(errorcode_t::done), user_context(context) {}

	void set_done() { error = errorcode_t::done; }
	void set_posted() { error = errorcode_t::posted; }
	void set_retry() { error = errorcode_t::retry; }
	bool is_done() const { return error.is_done(); }
	bool is_posted() const { return error.is_posted(); }
	bool is_retry() const { return error.is_retry(); }
	error_t get_error() const { return error; }
	int get_rank() const { return rank; }
	void* get_buffer() const { return buffer; }
	buffers_t get_buffers() const { return buffers ? *buffers : buffers_t(); }
	size_t get_size() const { return size; }
	tag_t get_tag() const { return tag; }
	void* get_user_context() const { return user_context; }
};

struct net_status_t {
	net_opcode_t opcode;
	int rank;
	void* user_context;
	size_t length;
	net_imm_data_t imm_data;
};

// Subclass this to provide the memory of active messages.
struct allocator_base_t {
	virtual ~allocator_base_t() = default;
	virtual void* allocate(size_t size) = 0;
	virtual void deallocate(void* buffer) = 0;
};

struct allocator_default_t : allocator_base_t {
	void* allocate(size_t size) override { return std::malloc(size); }
	void deallocate(void* buffer) override { std::free(buffer); }
};

// Subclass this for a completion object of your own. Several threads may signal it at once.
class comp_impl_t {
public:
	using attr_t = comp_attr_t;
	attr_t attr;

	comp_impl_t() : attr{attr_comp_type_t::custom, 1, false, attr_cq_type_t::lcrq, 0, DEFAULT_NAME, nullptr} {}
	comp_impl_t(const attr_t& given) : attr(given) { attr.comp_type = attr_comp_type_t::custom; }
	virtual ~comp_impl_t() = default;
	virtual void signal(status_t status) = 0;
};

using comp_handler_t = void (*)(status_t status);
// Combines n items. dst may be left or right.
using reduce_op_t = void (*)(const void* left, const void* right, void* dst, size_t n);

using graph_node_t = void*;
using graph_node_run_cb_t = status_t (*)(void* value);
using graph_node_free_cb_t = void (*)(void* value);
using graph_edge_run_cb_t = void (*)(status_t status, void* src_value, void* dst_value);

const graph_node_t GRAPH_START = reinterpret_cast<graph_node_t>(1);
const graph_node_t GRAPH_END = reinterpret_cast<graph_node_t>(2);
const graph_node_run_cb_t GRAPH_NODE_DUMMY_CB = nullptr;

extern allocator_default_t g_allocator_default;
extern runtime_t g_default_runtime;
extern global_attr_t g_default_attr;

// Every runtime makes these two calls for itself. The first of the process joins the job.
void global_initialize();
void global_finalize();

// Both are -1 outside those.
int get_rank_me();
int get_rank_n();

// The defaults of all attributes, which start from the variables LCI_ATTR_<NAME>.
const global_attr_t& default_attr();
inline global_attr_t get_g_default_attr() { return default_attr(); }
void set_g_default_attr(const global_attr_t& attr);

} // namespace lci

#include "lci_binding_post.hpp"

namespace lci {

namespace detail {

// A node whose operation returns neither a status nor a code is done when that returns.
template <typename Result> struct node_runner {
	template <typename Op> static status_t run(Op& op) { return void(op()), errorcode_t::done; }
};

template <> struct node_runner<status_t> {
	template <typename Op> static status_t run(Op& op) { return op(); }
};

template <> struct node_runner<errorcode_t> : node_runner<status_t> {};

} // namespace detail

template <typename Op> status_t graph_execute_op_fn(void* value)
{
	Op& op = *static_cast<Op*>(value);
	return detail::node_runner<decltype(op())>::run(op);
}

template <typename Op> void graph_free_op_fn(void* value) { delete static_cast<Op*>(value); }

// Adds a node that runs a copy of op, whose user_context is set to the node. So op may name the graph as its
// completion object.
template <typename Op> graph_node_t graph_add_node_op(comp_t graph, const Op& op)
{
	std::unique_ptr<Op> copy(new Op(op));
	graph_node_t node = graph_add_node_x(graph, graph_execute_op_fn<Op>).value(copy.get()).free_cb(graph_free_op_fn<Op>)();
	copy.release()->user_context(node);
	return node;
}

} // namespace lci

#endif
