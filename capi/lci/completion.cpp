// Queues, synchronizers, counters, handlers and graphs.
#include "binding.hpp"

namespace lci {
namespace {

template <attr_comp_type_t Type> struct builtin : comp_impl_t {
	static constexpr attr_comp_type_t type = Type;

	builtin(const char* name, void* context, bool zero_copy_am = false)
	{
		attr.comp_type = Type, attr.name = name, attr.user_context = context, attr.zero_copy_am = zero_copy_am;
	}
};

template <typename Kind> Kind& as(comp_t comp)
{
	if (comp.get_impl()->attr.comp_type != Kind::type)
		fail("the completion object is not a %s", Kind::noun);
	return *static_cast<Kind*>(comp.p_impl);
}

// It grows, so a signal is never refused.
class fifo {
	spinlock lock;
	std::vector<status_t> ring; // its length is a power of two
	size_t head = 0;
	std::atomic<size_t> length{0};

	status_t& at(size_t i) { return ring[(head + i) & (ring.size() - 1)]; }

public:
	void push(status_t&& status)
	{
		locked hold(lock);
		size_t n = length.load(std::memory_order_relaxed);
		if (n == ring.size()) {
			std::vector<status_t> grown(n ? 2 * n : 1);
			for (size_t i = 0; i < n; i++)
				grown[i] = std::move(at(i));
			ring.swap(grown), head = 0;
		}
		at(n) = std::move(status);
		length.store(n + 1, std::memory_order_relaxed);
	}

	// Takes count statuses or none. out may be null.
	bool pop(size_t count, status_t* out)
	{
		if (length.load(std::memory_order_relaxed) < count)
			return false;
		locked hold(lock);
		size_t n = length.load(std::memory_order_relaxed);
		if (n < count)
			return false;
		for (size_t i = 0; i < count; i++) {
			status_t taken = std::move(at(i));
			if (out)
				out[i] = std::move(taken);
		}
		head += count;
		length.store(n - count, std::memory_order_relaxed);
		return true;
	}
};

template <attr_comp_type_t Type> struct keeper final : builtin<Type> {
	static constexpr const char* noun = Type == attr_comp_type_t::cq ? "queue" : "synchronizer";
	fifo statuses;

	using builtin<Type>::builtin;
	void signal(status_t status) override { statuses.push(std::move(status)); }
};

using queue = keeper<attr_comp_type_t::cq>;
using synchronizer = keeper<attr_comp_type_t::sync>;

struct counter final : builtin<attr_comp_type_t::counter> {
	static constexpr const char* noun = "counter";
	std::atomic<int64_t> count{0};

	using builtin::builtin;
	void signal(status_t) override { count++; }
};

struct handler final : builtin<attr_comp_type_t::handler> {
	comp_handler_t function = nullptr;

	using builtin::builtin;
	void signal(status_t status) override { function(std::move(status)); }
};

struct graph;

struct node {
	graph* owner;
	graph_node_run_cb_t run = nullptr;
	void* value = nullptr;
	graph_node_free_cb_t free_value = nullptr;
	std::vector<std::pair<node*, graph_edge_run_cb_t>> edges = {};
	int incoming = 0, awaiting = 0;
	bool under_way = false;
	status_t status = {};
};

// One thread at a time passes the edges of finished nodes, in a loop. So a graph's functions never run at once, and a long
// chain needs no stack.
struct graph final : builtin<attr_comp_type_t::graph> {
	static constexpr const char* noun = "graph";
	using holding = std::unique_lock<spinlock>;

	comp_t then;
	spinlock lock;
	node first{this}, last{this};
	std::deque<node> nodes;
	std::deque<node*> finished;
	int under_way = 0;
	bool started = false, driving = false;

	using builtin::builtin;

	~graph()
	{
		for (node& n : nodes)
			if (n.free_value)
				n.free_value(n.value);
	}

	bool done() const { return started && !driving && last.awaiting == 0; }

	holding hold_idle()
	{
		holding hold(lock);
		if (driving || under_way > 0)
			fail("the graph is running");
		return hold;
	}

	node* find(graph_node_t handle)
	{
		node* n = handle == GRAPH_START ? &first : handle == GRAPH_END ? &last : static_cast<node*>(handle);
		if (!n || n->owner != this)
			fail("that is not a node of the graph");
		return n;
	}

	void start()
	{
		holding hold = hold_idle();
		for (node& n : nodes)
			n.awaiting = n.incoming;
		last.awaiting = last.incoming, last.value = attr.user_context, first.status = errorcode_t::done, started = true;
		finished.assign(1, &first);
		drive(hold);
	}

	void signal(status_t status) override { complete(find(status.user_context), status); }

	void complete(node* n, const status_t& status)
	{
		holding hold(lock);
		if (!n->under_way)
			fail("the node is not under way");
		finish(n, status);
		drive(hold);
	}

	void finish(node* n, const status_t& status)
	{
		n->under_way = false, n->status = status;
		under_way--;
		finished.push_back(n);
	}

	void pass(holding& hold, node* from, node* to, graph_edge_run_cb_t edge)
	{
		if (edge) {
			hold.unlock();
			edge(from->status, from->value, to->value);
			hold.lock();
		}
		if (--to->awaiting > 0 || to == &last)
			return;
		to->under_way = true;
		under_way++;
		status_t status(errorcode_t::done);
		if (to->run) {
			hold.unlock();
			status = to->run(to->value);
			if (status.is_retry())
				fail("a node of a graph has answered %s; post with allow_retry(false)", status.error.get_str());
			hold.lock();
		}
		if (to->under_way && !status.is_posted())
			finish(to, status);
	}

	void drive(holding& hold)
	{
		if (driving)
			return;
		for (driving = true; !finished.empty(); finished.pop_front()) {
			node* from = finished.front();
			for (auto [to, edge] : from->edges) {
				try {
					pass(hold, from, to, edge);
				} catch (...) {
					give_up(hold, to);
					throw;
				}
			}
		}
		driving = false;
		if (then.is_empty() || !done() || under_way > 0)
			return;
		hold.unlock();
		comp_t next = then;
		status_t status(attr.user_context);
		delete this;
		next.p_impl->signal(status);
	}

	// The graph does not finish, and can be started again once its other nodes have.
	void give_up(holding& hold, node* thrower)
	{
		if (!hold)
			hold.lock();
		under_way -= std::exchange(thrower->under_way, false);
		finished.clear();
		driving = started = false;
	}
};

} // namespace

void free_comp_x::call_impl(comp_t* comp, runtime_t) const
{
	delete doomed(comp);
	*comp = comp_t();
}

void comp_signal_x::call_impl(comp_t comp, status_t status, runtime_t) const { comp.get_impl()->signal(std::move(status)); }

rcomp_t reserve_rcomps_x::call_impl(rcomp_t n, runtime_t runtime) const
{
	rcomp_t first;
	go(yonder_lci_reserve_rcomps, resolve(runtime).core, n, &first);
	return first;
}

rcomp_t register_rcomp_x::call_impl(comp_t comp, rcomp_t rcomp, runtime_t runtime) const
{
	uintptr_t target = uintptr_t(comp.is_empty() ? nullptr : comp.p_impl); // programs register an empty one to hold a number
	if (rcomp == 0)
		rcomp = reserve_rcomps_x(1).runtime(runtime)();
	go(yonder_lci_register_rcomp, resolve(runtime).core, rcomp, target);
	return rcomp;
}

void deregister_rcomp_x::call_impl(rcomp_t rcomp, runtime_t runtime) const { go(yonder_lci_deregister_rcomp, resolve(runtime).core, rcomp); }

comp_t alloc_sync_x::call_impl(int threshold, bool zero_copy_am, const char* name, void* context, runtime_t) const
{
	if (threshold < 1)
		fail("a synchronizer cannot have a threshold of %d", threshold);
	comp_impl_t* made = new synchronizer(name, context, zero_copy_am);
	made->attr.sync_threshold = threshold;
	return made;
}

bool sync_test_x::call_impl(comp_t comp, status_t* out, runtime_t) const
{
	synchronizer& sync = as<synchronizer>(comp);
	return sync.statuses.pop(sync.attr.sync_threshold, out);
}

void sync_wait_x::call_impl(comp_t comp, status_t* out, bool do_progress, runtime_t runtime, device_t device) const
{
	while (!sync_test(comp, out)) {
		if (do_progress)
			make_progress(resolve(runtime, device));
		else
			sched_yield();
	}
}

comp_t alloc_counter_x::call_impl(const char* name, void* context, runtime_t) const { return static_cast<comp_impl_t*>(new counter(name, context)); }
int64_t counter_get_x::call_impl(comp_t comp, runtime_t) const { return as<counter>(comp).count; }
void counter_set_x::call_impl(comp_t comp, int64_t value, runtime_t) const { as<counter>(comp).count = value; }

comp_t alloc_cq_x::call_impl(int length, attr_cq_type_t type, bool zero_copy_am, const char* name, void* context, runtime_t) const
{
	comp_impl_t* made = new queue(name, context, zero_copy_am);
	made->attr.cq_default_length = length, made->attr.cq_type = type;
	return made;
}

status_t cq_pop_x::call_impl(comp_t comp, runtime_t) const
{
	status_t status(errorcode_t::retry);
	as<queue>(comp).statuses.pop(1, &status);
	return status;
}

comp_t alloc_handler_x::call_impl(comp_handler_t function, bool zero_copy_am, const char* name, void* context, runtime_t) const
{
	if (!function)
		fail("a handler needs a function");
	auto* made = new lci::handler(name, context, zero_copy_am);
	made->function = function;
	return static_cast<comp_impl_t*>(made);
}

comp_t alloc_graph_x::call_impl(comp_t then, const char* name, void* context, runtime_t) const
{
	auto* made = new graph(name, context);
	made->then = then;
	return static_cast<comp_impl_t*>(made);
}

graph_node_t graph_add_node_x::call_impl(comp_t comp, graph_node_run_cb_t run, void* value, graph_node_free_cb_t free_value, runtime_t) const
{
	graph& g = as<graph>(comp);
	auto hold = g.hold_idle();
	g.nodes.push_back({&g, run, value, free_value});
	return &g.nodes.back();
}

void graph_add_edge_x::call_impl(comp_t comp, graph_node_t src, graph_node_t dst, graph_edge_run_cb_t run, runtime_t) const
{
	graph& g = as<graph>(comp);
	if (src == GRAPH_END || dst == GRAPH_START)
		fail("no edge leaves the end or enters the start");
	auto hold = g.hold_idle();
	node *from = g.find(src), *to = g.find(dst);
	from->edges.emplace_back(to, run);
	to->incoming++;
}

void graph_node_mark_complete_x::call_impl(graph_node_t handle, status_t status, runtime_t) const
{
	if (uintptr_t(handle) <= last_sentinel)
		fail("the node is not under way");
	auto* n = static_cast<lci::node*>(handle);
	n->owner->complete(n, status);
}

void graph_start_x::call_impl(comp_t comp, runtime_t) const { as<graph>(comp).start(); }

status_t graph_test_x::call_impl(comp_t comp, runtime_t) const
{
	graph& g = as<graph>(comp);
	locked hold(g.lock);
	return g.done() ? status_t(g.attr.user_context) : status_t(errorcode_t::retry);
}

} // namespace lci
