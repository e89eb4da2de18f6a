// What the process has one of: its rank, the default attributes and the names of things.
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <limits>

#include "binding.hpp"
#include "lct.h"

namespace lci {

const char* DEFAULT_NAME = "unnamed";
allocator_default_t g_allocator_default;
runtime_t g_default_runtime;
global_attr_t g_default_attr;
bool crowded;

void fail(const char* format, ...)
{
	char text[512];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	raise(text, -1);
}

void raise(const std::string& text, int failed_rank)
{
	if (failed_rank >= 0)
		throw peer_failure_error(failed_rank, "lci: " + text);
	throw std::runtime_error("lci: " + text);
}

void raise(const yonder_lci_failure& failure)
{
	std::string text = failure.text ? failure.text : "internal error";
	free(failure.text);
	raise(text, failure.rank);
}

template <typename Enum> static bool parse_enum(const char* text, Enum* value, std::initializer_list<const char*> names)
{
	for (size_t i = 0; i < names.size(); i++)
		if (strcmp(text, names.begin()[i]) == 0)
			return *value = Enum(i), true;
	return false;
}

static bool parse(const char* text, std::string* value) { return *value = text, true; }
static bool parse(const char* text, bool* value) { return parse_enum(text, value, {"0", "1"}) || parse_enum(text, value, {"false", "true"}); }

static bool parse(const char* text, double* value)
{
	char* end;
	*value = strtod(text, &end);
	return !*end;
}

template <typename Integer> static bool parse(const char* text, Integer* value)
{
	char* end;
	errno = 0;
	long long n = strtoll(text, &end, 10);
	*value = Integer(n);
	return !*end && !errno && (long long)*value == n && (n >= 0 || std::numeric_limits<Integer>::is_signed);
}

#include "lci_binding.inc"

static std::recursive_mutex global_lock;
static std::atomic<bool> defaults_read;
static int initializations, rank_me = -1, rank_n = -1;

const global_attr_t& default_attr()
{
	if (!defaults_read.load(std::memory_order_acquire)) {
		std::lock_guard hold(global_lock);
		if (!defaults_read)
			set_g_default_attr(read_defaults());
	}
	return g_default_attr;
}

void set_g_default_attr(const global_attr_t& attr)
{
	g_default_attr = attr;
	defaults_read = true;
}

void global_initialize()
{
	std::lock_guard hold(global_lock);
	if (initializations == 0) {
		default_attr();
		go(yonder_lci_join, &rank_me, &rank_n, &crowded);
		LCT_init();
		LCT_set_rank(rank_me);
	}
	initializations++;
}

void global_finalize()
{
	std::lock_guard hold(global_lock);
	if (initializations == 0)
		fail("global_finalize has no global_initialize to undo");
	if (--initializations == 0) {
		LCT_fina();
		rank_me = rank_n = -1;
		defaults_read = false;
	}
}

int get_rank_me() { return rank_me; }
int get_rank_n() { return rank_n; }

template <typename Enum> static const char* name_of(Enum value, std::initializer_list<const char*> names)
{
	return size_t(value) < names.size() ? names.begin()[size_t(value)] : "invalid";
}

const char* get_errorcode_str(errorcode_t code)
{
	return name_of(code, {"done_min", "done", "done_backlog", "done_max", "posted_min", "posted", "posted_backlog", "posted_max",
		"retry_min", "retry", "retry_init", "retry_lock", "retry_nopacket", "retry_nomem", "retry_backlog", "retry_max", "fatal"});
}

const char* get_net_opcode_str(net_opcode_t opcode) { return name_of(opcode, {"SEND", "RECV", "WRITE", "REMOTE_WRITE", "READ", "ERROR"}); }
const char* get_broadcast_algorithm_str(broadcast_algorithm_t algorithm) { return name_of(algorithm, {"none", "direct", "tree", "ring"}); }
const char* get_reduce_scatter_algorithm_str(reduce_scatter_algorithm_t algorithm) { return get_broadcast_algorithm_str(broadcast_algorithm_t(algorithm)); }
const char* get_allreduce_algorithm_str(allreduce_algorithm_t algorithm) { return get_broadcast_algorithm_str(broadcast_algorithm_t(algorithm)); }

} // namespace lci
