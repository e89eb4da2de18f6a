// Times LCI on two ranks, through nothing but its public interface. Rank 0 prints each row's name and nanoseconds: one
// way for a ping-pong, and for each message or transfer otherwise. The arguments choose among the rows.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

#include <lci.hpp>

namespace {

const size_t mebibyte = 1 << 20;
const int window = 256;
int me, peer;

void expect(bool right, const char *what)
{
	if (!right) {
		fprintf(stderr, "rank %d: wrong %s\n", me, what);
		exit(1);
	}
}

// What one thread communicates with.
struct channel {
	lci::device_t device = lci::alloc_device();
	lci::comp_t local = lci::alloc_cq(), remote = lci::alloc_cq();
	lci::rcomp_t rcomp = lci::register_rcomp(remote);

	void progress() { lci::progress_x().device(device)(); }

	lci::status_t pop(lci::comp_t queue)
	{
		lci::status_t status;
		while ((status = lci::cq_pop(queue)).is_retry())
			progress();
		return status;
	}

	template <class Post> void complete(Post post)
	{
		lci::status_t status;
		while ((status = post.device(device)()).is_retry())
			progress();
		if (status.is_posted())
			pop(local);
	}

	void tell(uint64_t word) { complete(lci::post_am_x(peer, &word, sizeof word, local, rcomp)); }

	uint64_t hear()
	{
		lci::status_t status = pop(remote);
		uint64_t word;
		memcpy(&word, status.buffer, sizeof word);
		free(status.buffer);
		return word;
	}
};

std::vector<channel> channels;
std::vector<uint64_t> mine(mebibyte / 8), exposed(mebibyte / 8);
lci::mr_t my_mr;
lci::rmr_t rmrs[2];

void active_pingpong(int n)
{
	channel &c = channels[0];
	uint64_t word = 0;
	for (int hop = me; hop < n + me; hop++) {
		if (hop % 2 == 0)
			c.tell(word);
		else
			word = c.hear() + 1;
	}
	expect(word == uint64_t(n - me), "word");
}

void matched_pingpong(int n, size_t size)
{
	channel &c = channels[0];
	uint64_t &word = mine[size / 8 - 1];
	word = 0;
	for (int hop = me; hop < n + me; hop++) {
		if (hop % 2 == 0) {
			c.complete(lci::post_send_x(peer, mine.data(), size, 0, c.local).mr(my_mr));
		} else {
			c.complete(lci::post_recv_x(peer, mine.data(), size, 0, c.local).mr(my_mr));
			word++;
		}
	}
	expect(word == uint64_t(n - me), "word");
}

// Rank 0 sends windows of messages, each of which rank 1 answers with their sum.
void stream(channel &c, int n)
{
	for (int sent = 0; sent < n; sent += window) {
		uint64_t sum = 0;
		for (int i = 0; i < window; i++) {
			if (me == 0)
				c.tell(i);
			else
				sum += c.hear();
		}
		if (me == 0)
			expect(c.hear() == window * (window - 1) / 2, "sum");
		else
			c.tell(sum);
	}
}

void two_streams(int n)
{
	std::thread other([n] { stream(channels[1], n / 2); });
	stream(channels[0], n / 2);
	other.join();
}

void puts(int n)
{
	channel &c = channels[0];
	for (int i = 1; i <= n && me == 0; i++) {
		mine.back() = i;
		c.complete(lci::post_put_x(peer, mine.data(), mebibyte, c.local, 0, rmrs[peer]).mr(my_mr).remote_comp(c.rcomp));
	}
	for (int i = 0; i < n && me == 1; i++)
		c.pop(c.remote);
	expect(me == 0 || exposed.back() == uint64_t(n), "put");
}

void gets(int n)
{
	channel &c = channels[0];
	for (int i = 0; i < n && me == 0; i++) {
		mine.front() = 0;
		c.complete(lci::post_get_x(peer, mine.data(), mebibyte, c.local, 0, rmrs[peer]).mr(my_mr));
		expect(mine.front() == 7, "get");
	}
}

void idle(int n)
{
	for (int i = 0; i < n; i++)
		channels[0].progress();
}

const struct {
	const char *name;
	int unit; // of a batch
	void (*run)(int n);
} rows[] = {
	{"am-pingpong", 64, active_pingpong},
	{"send-pingpong", 64, [](int n) { matched_pingpong(n, 8); }},
	{"am-rate", window, [](int n) { stream(channels[0], n); }},
	{"am-rate-2-threads", 2 * window, two_streams},
	{"send-1MiB", 2, [](int n) { matched_pingpong(n, mebibyte); }},
	{"get-1MiB", 2, gets},
	{"put-1MiB", 2, puts},
	{"idle-progress", 1024, idle},
};

// Returns the nanoseconds of a batch at rank 0, on both ranks.
uint64_t time_batch(void (*run)(int), int n)
{
	lci::device_t device = channels[0].device;
	exposed.front() = 7;
	lci::barrier_x().device(device)();
	auto began = std::chrono::steady_clock::now();
	run(n);
	lci::barrier_x().device(device)();
	uint64_t took = std::chrono::nanoseconds(std::chrono::steady_clock::now() - began).count();
	lci::broadcast_x(&took, sizeof took, 0).device(device)();
	return took;
}

} // namespace

int main(int argc, char **argv)
{
	lci::g_runtime_init_x().alloc_default_device(false)();
	me = lci::get_rank_me(), peer = 1 - me;
	expect(lci::get_rank_n() == 2, "number of ranks");
	channels.resize(2);
	lci::device_t device = channels[0].device;
	my_mr = lci::register_memory_x(mine.data(), mebibyte).device(device)();
	lci::mr_t exposed_mr = lci::register_memory_x(exposed.data(), mebibyte).device(device)();
	lci::rmr_t rmr = lci::get_rmr(exposed_mr);
	lci::allgather_x(&rmr, rmrs, sizeof rmr).device(device)();

	for (const auto &row : rows) {
		if (argc > 1 && std::find(argv + 1, argv + argc, std::string(row.name)) == argv + argc)
			continue;
		// The median of five batches of at least 10 ms, after one that opens connections.
		int n = row.unit;
		time_batch(row.run, n);
		while (std::min(time_batch(row.run, n), time_batch(row.run, n)) < 10000000)
			n *= 2;
		uint64_t times[5];
		for (uint64_t &t : times)
			t = time_batch(row.run, n);
		std::sort(times, times + 5);
		if (me == 0)
			printf("%s %.1f\n", row.name, double(times[2]) / n);
	}

	lci::deregister_memory(&my_mr);
	lci::deregister_memory(&exposed_mr);
	for (channel &c : channels) {
		lci::free_device(&c.device);
		lci::free_comp(&c.local);
		lci::free_comp(&c.remote);
	}
	lci::g_runtime_fina();
}
