// Makes every call of lci.hpp and checks what it does, on any number of ranks. It is C++11. With the argument "death" it
// needs three ranks, of which one dies.
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <thread>

#include <lci.hpp>

#define CHECK(condition) ((condition) ? (void)0 : failed(__LINE__, #condition))
#define THROWS(statement, mention) \
	try { \
		statement; \
		failed(__LINE__, "nothing was thrown"); \
	} catch (const std::runtime_error& error) { \
		if (!strstr(error.what(), mention)) \
			failed(__LINE__, error.what()); \
	}

using namespace lci;

static int me, ranks, next, previous;

static void failed(int line, const char* what)
{
	fprintf(stderr, "rank %d, line %d: %s\n", me, line, what);
	_exit(1);
}

static std::string payload(size_t size, int seed)
{
	std::string bytes(size, 0);
	for (size_t i = 0; i < size; i++)
		bytes[i] = char(i * 7 + i / 256 + seed);
	return bytes;
}

static std::string text(const void* p, size_t size) { return size ? std::string(static_cast<const char*>(p), size) : ""; }

static status_t pop(comp_t queue)
{
	status_t status;
	while ((status = cq_pop(queue)).is_retry())
		progress();
	return status;
}

static void progress_for_ever()
{
	for (;;)
		progress();
}

// A queue that has the same number on every rank.
struct mailbox {
	comp_t queue;
	rcomp_t number;

	explicit mailbox(comp_t comp = alloc_cq()) : queue(comp), number(register_rcomp(comp)) { barrier(); }

	~mailbox()
	{
		barrier();
		deregister_rcomp(number);
		free_comp(&queue);
	}
};

struct exposed {
	std::string bytes;
	mr_t mr;
	std::vector<rmr_t> all;

	explicit exposed(size_t size) : bytes(size, 0), mr(register_memory(&bytes[0], size)), all(ranks)
	{
		rmr_t mine = get_rmr(mr);
		CHECK(mine.base == uintptr_t(&bytes[0]) && sizeof mine == 24);
		allgather(&mine, all.data(), sizeof mine);
	}

	~exposed()
	{
		barrier();
		deregister_memory(&mr);
	}
};

static const size_t sizes[] = {0, 1, 24, 25, 8116, 8117, 300000};

static void resources()
{
	CHECK(get_g_runtime().get_attr_max_imm_tag() == 65535 && get_max_bcopy_size() == 8116);
	CHECK(get_default_net_context().get_attr_support_putimm() && get_default_packet_pool().get_attr().npackets == 64);
	THROWS(g_runtime_init(), "already");
	deregister_rcomp(register_rcomp(comp_t()));
	runtime_t rt = alloc_runtime_x().alloc_default_device(false).rdv_protocol(attr_rdv_protocol_t::write).name("second")();
	CHECK(rt.get_attr_rdv_protocol() == attr_rdv_protocol_t::write && rt.get_attr_name() == std::string("second"));
	THROWS(progress_x().runtime(rt)(), "no device");
	net_context_t context = alloc_net_context_x().runtime(rt).max_msg_size(100)();
	packet_pool_t pool = alloc_packet_pool_x().runtime(rt).packet_size(176)();
	device_t device = alloc_device_x().runtime(rt).net_context(context).ofi_lock_mode(LCI_NET_LOCK_ALL).user_context(&rt)();
	CHECK(device.get_attr_ofi_lock_mode() == LCI_NET_LOCK_ALL && device.get_attr_user_context() == &rt);
	endpoint_t endpoint = alloc_endpoint_x().device(device)();
	CHECK(endpoint.get_attr_uid() != get_default_endpoint().get_attr_uid());
	matching_engine_t engine = alloc_matching_engine_x().runtime(rt)();
	register_packet_pool(pool, device);
	char word[101] = "word";
	THROWS(post_send_x(next, word, 101, 0, COMP_NULL).endpoint(endpoint)(), "MaxMsgSize");
	post_send_x(next, word, 4, 0, COMP_NULL).endpoint(endpoint).matching_engine(engine).packet_pool(pool)();
	CHECK(post_recv_x(previous, word, 8, 0, COMP_NULL).device(device).matching_engine(engine)().size == 4);
	deregister_packet_pool(pool, device);
	THROWS(deregister_packet_pool(pool, device), "not registered");
	THROWS(free_net_context(&context), "still has a device");
	free_endpoint(&endpoint);
	free_device(&device);
	free_matching_engine(&engine);
	free_packet_pool(&pool);
	free_net_context(&context);
	free_runtime(&rt);
	CHECK(rt.is_empty() && device.is_empty());
	THROWS(free_device(&device), "empty");

	engine = get_default_matching_engine();
	CHECK(!matching_engine_insert(engine, 5, word, matching_entry_type_t::send));
	CHECK(matching_engine_insert(engine, 5, &me, matching_entry_type_t::recv) == word);
}

struct counting_allocator : allocator_base_t {
	int live = 0;
	void* allocate(size_t size) override { return live++, new char[size]; }
	void deallocate(void* p) override { live--, delete[] static_cast<char*>(p); }
};

static void messages()
{
	mailbox box, packets(alloc_cq_x().zero_copy_am(true)());
	comp_t local = alloc_cq();
	counting_allocator counting;
	for (size_t size : sizes) {
		std::string out = payload(size, me), in(size + 3, 0);
		status_t status = post_recv_x(previous, &in[0], in.size(), 1ull << 40, local).user_context(&in).allow_done(false)();
		CHECK(status.is_posted() && post_send(next, &out[0], size, 1ull << 40, COMP_NULL).is_done());
		status = pop(local);
		CHECK(status.rank == previous && status.user_context == &in && text(status.buffer, status.size) == payload(size, previous));

		for (allocator_base_t* allocator : {(allocator_base_t*)&counting, (allocator_base_t*)&g_allocator_default}) {
			set_allocator(allocator);
			barrier();
			post_am_x(next, &out[0], size, COMP_NULL, box.number).tag(3).force_zcopy(size == 1)();
			status = pop(box.queue);
			CHECK(status.tag == 3 && text(status.buffer, status.size) == payload(size, previous));
			CHECK(counting.live == (allocator == &counting && size > 0));
			if (size > 0)
				get_allocator()->deallocate(status.buffer);
			barrier();
		}

		void* from = size <= get_max_bcopy_size() ? memcpy(get_upacket(), out.data(), size) : &out[0];
		post_comm_x(direction_t::OUT, next, from, size, COMP_NULL).remote_comp(packets.number)();
		status = pop(packets.queue);
		CHECK(text(status.buffer, status.size) == payload(size, previous));
		size <= get_max_bcopy_size() ? put_upacket(status.buffer) : free(status.buffer);
	}

	// Every packet has come back, and messages arrive even while none is free.
	std::vector<void*> all;
	while (void* packet = get_upacket())
		all.push_back(packet);
	CHECK(all.size() == 64);
	barrier();
	post_am(next, &me, sizeof me, COMP_NULL, packets.number);
	all.push_back(pop(packets.queue).buffer);
	for (void* packet : all)
		put_upacket(packet);
	THROWS(put_upacket(all[0]), "not a packet");

	char a[] = "first", b[40] = "second", got_a[9], got_b[50];
	post_am_x(next, nullptr, 0, COMP_NULL, box.number).buffers({{a, 5}, {b, 40}})();
	buffers_t list = pop(box.queue).get_buffers();
	CHECK(list.size() == 2 && text(list[0].base, list[0].size) == "first" && list[1].size == 40);
	free(list[0].base), free(list[1].base);
	post_recv_x(ANY_SOURCE, nullptr, 0, 7, local).buffers({{got_a, 9}, {got_b, 50}})();
	post_send_x(next, nullptr, 0, 7, COMP_NULL).buffers({{a, 5}, {b, 40}}).matching_policy(matching_policy_t::tag_only)();
	list = pop(local).get_buffers();
	CHECK(list[0].size == 5 && list[1].size == 40 && strcmp(got_b, "second") == 0);

	post_send(next, a, 5, 8, COMP_NULL);
	THROWS(post_recv(previous, got_a, 2, 8, COMP_NULL), "does not fit");
	THROWS(post_send(ranks, a, 1, 0, local), "the job has ranks");
	THROWS(post_send(0, nullptr, 1, 0, local), "buffer");
	THROWS(post_send_x(0, a, 1, 0, COMP_NULL).allow_done(false)(), "done or posted");
	post_am(me, nullptr, 0, COMP_NULL, reserve_rcomps(1));
	THROWS(progress_for_ever(), "has not registered");
	free_comp(&local);
}

static void transfers()
{
	mailbox signals;
	exposed memory(300003);
	for (size_t size : sizes) {
		std::string out = payload(size, me), back(size, 0);
		post_put_x(next, &out[0], size, COMP_NULL, 3, memory.all[next]).remote_comp(signals.number).tag(9)();
		status_t status = pop(signals.queue);
		CHECK(status.tag == 9 && !status.buffer && memory.bytes.substr(3, size) == payload(size, previous));
		CHECK(post_get(next, &back[0], size, COMP_NULL, 3, memory.all[next]).is_done() && back == out);
		barrier();
	}
	char a[] = "ab", b[] = "cd";
	post_put_x(next, nullptr, 0, COMP_NULL, 0, RMR_NULL).buffers({{a, 2}, {b, 2}}).rbuffers({{2, memory.all[next]}, {0, memory.all[next]}})();
	barrier_x().comp_semantic(comp_semantic_t::network)();
	barrier();
	CHECK(memory.bytes.substr(0, 4) == "cdab");
	THROWS(post_put(next, a, 2, COMP_NULL, 300002, memory.all[next]), "outside");
	THROWS(post_get(next, a, 2, COMP_NULL, 0, RMR_NULL), "rmr");

	mr_t brief = register_memory(a, 2);
	rmr_t stale = get_rmr(brief);
	deregister_memory(&brief);
	post_get(me, b, 2, signals.queue, 0, stale);
	THROWS(progress_for_ever(), "get from rank");
	wait_drained();
	CHECK(test_drained().is_done() && cq_pop(signals.queue).is_retry());
}

static net_status_t poll(net_opcode_t first, net_opcode_t second)
{
	net_status_t wanted{}, status;
	for (int seen = 0; seen < (first == second ? 1 : 2); seen++) {
		while (net_poll_cq(1, &status) == 0)
			;
		CHECK(status.opcode == first || status.opcode == second);
		wanted = status.opcode == first ? status : wanted;
	}
	return wanted;
}

static void network_layer()
{
	typedef net_opcode_t op;
	exposed memory(8);
	rmr_t rmr = memory.all[me];
	char in[8], out[] = "abcdefgh";
	CHECK(!net_post_recv_x(in, 8, MR_HOST).user_context(in)().is_retry() && net_post_sends_x(me, out, 3).imm_data(5)().is_done());
	net_status_t status = poll(op::RECV, op::RECV);
	CHECK(status.user_context == in && status.length == 3 && status.imm_data == 5 && status.rank == me);
	CHECK(!net_post_recv(in, 8, MR_HOST).is_retry() && !net_post_send_x(me, out, 8, MR_HOST).user_context(out)().is_retry());
	CHECK(poll(op::SEND, op::RECV).user_context == out);
	CHECK(net_post_puts(me, out, 2, 0, rmr).is_done() && !net_post_put(me, out, 2, MR_HOST, 2, rmr).is_retry());
	poll(op::WRITE, op::WRITE);
	CHECK(net_post_putImms_x(me, out, 2, 4, rmr).imm_data(6)().is_done() && poll(op::REMOTE_WRITE, op::REMOTE_WRITE).imm_data == 6);
	CHECK(!net_post_putImm_x(me, out, 2, MR_HOST, 6, rmr).imm_data(7)().is_retry() && poll(op::REMOTE_WRITE, op::WRITE).imm_data == 7);
	CHECK(!net_post_get(me, in, 8, MR_HOST, 0, rmr).is_retry() && poll(op::READ, op::READ).length == 8 && text(in, 8) == "abababab");
	THROWS(net_poll_cq(LCI_BACKEND_MAX_POLLS + 1, nullptr), "cannot poll");
	CHECK(get_net_opcode_str(op::READ) == std::string("READ") && status_t().error.get_str() == std::string("retry_init"));
}

struct tally : comp_impl_t {
	size_t bytes = 0;
	void signal(status_t status) override { bytes += status.size, free(status.buffer); }
};

static std::string trail;

static void completion_objects()
{
	comp_t sync = alloc_sync_x().threshold(2)(), counter = alloc_counter();
	status_t two[2];
	comp_signal(sync, status_t(&me));
	CHECK(!sync_test(sync, two));
	comp_signal(sync, status_t(&next));
	sync_wait(sync, two);
	CHECK(two[0].user_context == &me && two[1].user_context == &next && sync.get_attr_comp_type() == attr_comp_type_t::sync);
	counter_set(counter, 4);
	comp_signal(counter, status_t());
	CHECK(counter_get(counter) == 5);
	THROWS(cq_pop(counter), "not a queue");
	{
		tally* own = new tally;
		mailbox box{comp_t(own)};
		post_am(next, &me, sizeof me, COMP_NULL, box.number);
		while (own->bytes != sizeof me)
			progress();
	}

	comp_t graph = alloc_graph();
	int got = -1;
	graph_node_t send = graph_add_node_op(graph, post_send_x(next, &me, sizeof me, 0, graph).allow_retry(false));
	graph_node_t receive = graph_add_node_op(graph, post_recv_x(previous, &got, sizeof got, 0, graph));
	graph_node_t manual = graph_add_node(graph, [](void*) -> status_t { return trail += "n", errorcode_t::posted; });
	graph_add_edge(graph, GRAPH_START, send);
	graph_add_edge(graph, send, receive);
	graph_add_edge_x(graph, receive, manual).fn([](status_t status, void*, void*) { trail += std::to_string(status.size); })();
	graph_add_edge(graph, manual, GRAPH_END);
	for (int round = 0; round < 2; round++) {
		trail = "", got = -1;
		for (graph_start(graph); trail != "4n";)
			progress();
		CHECK(got == previous && graph_test(graph).is_retry());
		THROWS(graph_start(graph), "running");
		graph_node_mark_complete(manual);
		CHECK(graph_test(graph).is_done());
	}
	free_comp(&graph);

	graph = alloc_graph_x().comp(counter)();
	graph_node_t last = GRAPH_START;
	for (int i = 0; i < 100000; i++) {
		graph_node_t node = graph_add_node(graph, GRAPH_NODE_DUMMY_CB);
		graph_add_edge(graph, last, node);
		last = node;
	}
	graph_add_edge(graph, last, GRAPH_END);
	graph_start(graph);
	CHECK(counter_get(counter) == 6);
	free_comp(&counter);
	free_comp(&sync);
}

static void add(const void* left, const void* right, void* dst, size_t n)
{
	for (size_t i = 0; i < n; i++)
		static_cast<long*>(dst)[i] = static_cast<const long*>(left)[i] + static_cast<const long*>(right)[i];
}

static void collectives()
{
	long sum = ranks * (ranks - 1) / 2, word = me, result = -1;
	comp_t sync = alloc_sync();
	broadcast_x(&word, sizeof word, ranks - 1).algorithm(broadcast_algorithm_t::ring).ring_nsteps(1)();
	CHECK(word == ranks - 1);
	word = me;
	reduce(&word, me == 0 ? &result : nullptr, 1, sizeof word, add, 0);
	CHECK(result == (me == 0 ? sum : -1));
	std::vector<long> many(50000, me), mine(ranks, me), theirs(ranks);
	allreduce_x(many.data(), many.data(), many.size(), sizeof word, add).comp(sync)();
	reduce_scatter(mine.data(), &result, 1, sizeof word, add);
	sync_wait(sync, nullptr);
	CHECK(result == sum && many.front() == sum && many.back() == sum);
	alltoall_x(mine.data(), theirs.data(), sizeof word).comp(sync)();
	sync_wait(sync, nullptr);
	CHECK(theirs[next] == next);
	THROWS(broadcast(&word, 1, ranks), "root");
	THROWS(allreduce(&word, &word, 1, sizeof word, nullptr), "operator");
	CHECK(get_allreduce_algorithm_str(allreduce_algorithm_t::tree) == std::string(get_reduce_scatter_algorithm_str(reduce_scatter_algorithm_t::tree)));
	free_comp(&sync);

	// An operator that throws ends the reduction on every rank.
	device_t device = alloc_device();
	reduce_op_t thrower = [](const void*, const void*, void*, size_t) { throw std::runtime_error("cancelled"); };
	if (ranks > 1)
		THROWS(allreduce_x(&word, &word, 1, sizeof word, thrower).device(device)(), "cancelled");
	free_device(&device);
}

static rcomp_t replies;
static device_t answering;
static int depth, deepest;

static void answer(status_t request)
{
	deepest = std::max(deepest, ++depth);
	post_am_x(request.rank, nullptr, 0, COMP_NULL, replies).force_zcopy(true).device(answering)();
	depth--;
}

static void handlers()
{
	{
		mailbox thrower(alloc_handler([](status_t status) { throw std::runtime_error(status.tag ? "second" : "first"); }));
		post_am(me, nullptr, 0, COMP_NULL, thrower.number);
		post_am_x(me, nullptr, 0, COMP_NULL, thrower.number).tag(1)();
		THROWS(progress_for_ever(), "first");
		THROWS(progress_for_ever(), "second");
	}
	mailbox counter(alloc_counter()), requests(alloc_handler(answer));
	replies = counter.number, answering = alloc_device();
	for (int i = 0; i < 300; i++)
		post_am_x(next, nullptr, 0, COMP_NULL, requests.number).device(answering)();
	free_device(&answering);
	CHECK(counter_get(counter.queue) == 300 && deepest <= 64);
}

// Two fibers suspend inside handlers, and resume in the order in which they came.
static ucontext_t scheduler, fibers[2];

static void fibers_in_handlers()
{
	static char stacks[2][64 << 10];
	static int handled;
	mailbox box(alloc_handler([](status_t status) {
		swapcontext(&fibers[status.tag], &scheduler);
		handled++;
	}));
	for (int i = 0; i < 2; i++) {
		getcontext(&fibers[i]);
		fibers[i].uc_stack.ss_sp = stacks[i], fibers[i].uc_stack.ss_size = sizeof stacks[i], fibers[i].uc_link = &scheduler;
		makecontext(&fibers[i], [] {
			for (int before = handled; handled == before;)
				progress();
		}, 0);
		post_am_x(me, nullptr, 0, COMP_NULL, box.number).tag(i)();
		swapcontext(&scheduler, &fibers[i]);
	}
	for (ucontext_t& fiber : fibers)
		swapcontext(&scheduler, &fiber);
	CHECK(handled == 2);
}

static void threads()
{
	std::vector<std::thread> players;
	for (tag_t tag = 0; tag < 4; tag++) {
		players.emplace_back([tag] {
			for (int i = 0, got; i < 100; i++) {
				post_send(next, &i, sizeof i, tag, COMP_NULL);
				CHECK(post_recv(previous, &got, sizeof got, tag, COMP_NULL).is_done() && got == i);
			}
		});
	}
	for (std::thread& player : players)
		player.join();
}

static void death()
{
	comp_t queue = alloc_cq();
	if (me == 0)
		post_recv(2, nullptr, 0, 0, queue);
	if (me == 2) {
		post_recv(0, nullptr, 0, 1, COMP_NULL);
		post_recv(1, nullptr, 0, 1, COMP_NULL);
		_exit(0);
	}
	post_send(2, nullptr, 0, 1, COMP_NULL);
	try {
		me == 0 ? progress_for_ever() : void(post_recv(2, nullptr, 0, 0, COMP_NULL));
		CHECK(false);
	} catch (const peer_failure_error& error) {
		CHECK(error.failed_rank() == 2 && cq_pop(queue).is_retry());
	}
	THROWS(post_send(2, nullptr, 0, 0, queue), "rank 2");
	post_send(1 - me, nullptr, 0, 0, COMP_NULL);
	post_recv(1 - me, nullptr, 0, 0, COMP_NULL);
	free_comp(&queue);
}

int main(int argc, char** argv)
{
	THROWS(progress(), "no runtime");
	global_initialize();
	global_attr_t defaults = get_g_default_attr();
	defaults.npackets = 64;
	set_g_default_attr(defaults);
	g_runtime_init();
	me = get_rank_me(), ranks = get_rank_n(), next = (me + 1) % ranks, previous = (me + ranks - 1) % ranks;
	if (argc > 1 && argv[1] == std::string("death")) {
		death();
	} else {
		for (void (*part)() : {resources, messages, transfers, network_layer, completion_objects, collectives, handlers, threads})
			part();
#ifndef __SANITIZE_ADDRESS__ // which cannot follow swapcontext
		fibers_in_handlers();
#endif
	}
	(void)fibers_in_handlers;
	g_runtime_fina();
	global_finalize();
	CHECK(get_rank_me() == -1);
	printf("rank %d is done\n", me);
}
