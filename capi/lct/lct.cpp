// liblct.
#include "lct.h"

#include <getopt.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cinttypes>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "lci_shared.h"

#include "lci_exports.h"

using std::string;
using locked = std::lock_guard<std::mutex>;

int LCT_rank = -1;
char LCT_hostname[HOST_NAME_MAX + 1];
LCT_log_ctx_t LCT_log_ctx_default;

namespace {

[[noreturn]] void fail(const string& text) { throw std::runtime_error("lct: " + text); }

template <typename T> T& object(void* handle)
{
	if (!handle)
		fail("the handle is null");
	return *static_cast<T*>(handle);
}

template <typename T, typename Handle> void destroy(Handle* handle) { delete static_cast<T*>(std::exchange(object<Handle>(handle), nullptr)); }

string formatted(const char* format, va_list arguments)
{
	char* text;
	if (vasprintf(&text, format, arguments) < 0)
		throw std::bad_alloc();
	string copy(text);
	free(text);
	return copy;
}

struct output {
	FILE* file;

	explicit output(const char* name)
	{
		string path = name ? name : "stderr";
		if (size_t at = path.find('%'); at != string::npos)
			path.replace(at, 1, std::to_string(LCT_rank));
		if (!(file = path == "stderr" ? stderr : path == "stdout" ? stdout : fopen(path.c_str(), "a")))
			fail("cannot open " + path + ": " + strerror(errno));
	}

	~output() { file == stderr || file == stdout ? fflush(file) : fclose(file); }
};

struct logger {
	output out;
	string name, whitelist, blacklist;
	std::vector<string> levels;
	int level;
	LCT_time_t began = LCT_now();
};

struct counter {
	string name;
	std::atomic<int64_t> count{0}, total{0};
};

// Handles index a fixed array, so that counting takes no lock.
struct counters {
	string name, samples;
	std::mutex lock;
	int used = 0;
	counter all[1024];

	string sample()
	{
		string lines, when = std::to_string(LCT_now());
		for (int i = 0; i < used; i++)
			lines += "pcounter," + name + "," + std::to_string(LCT_rank) + "," + when + "," + all[i].name + "," +
				std::to_string(all[i].count) + "," + std::to_string(all[i].total) + "\n";
		return lines;
	}
};

// When the calling thread started each timer.
thread_local std::map<const counter*, LCT_time_t> timers;

counter* find(LCT_pcounter_ctx_t context, LCT_pcounter_handle_t handle)
{
	return handle.type == LCT_PCOUNTER_NONE ? nullptr : &object<counters>(context).all[handle.idx];
}

struct argument {
	string name;
	int has_value, *value;
	std::vector<std::pair<string, int>> words;
};

using parser = std::vector<argument>;

struct barrier {
	int64_t threads;
	std::atomic<int64_t> arrivals{0};
};

struct {
	int uses, rank, size;
	string unshared; // keys and values, each ended by a zero
	std::map<std::pair<int, string>, string> values;
} pmi;

void check(int result, const yonder_lci_failure& failure)
{
	if (result >= 0)
		return;
	string text = failure.text ? failure.text : "internal error";
	free(failure.text);
	fail(text);
}

void need_pmi()
{
	if (!pmi.uses)
		fail("call LCT_pmi_initialize first");
}

std::mutex global_lock;
int initializations;
std::atomic<int> thread_count;

} // namespace

struct LCT_queue_opaque_t {
	std::mutex lock;
	std::deque<void*> values;
};

void LCT_init(void)
{
	static const char* const levels[] = {"error", "warn", "diag", "info", "debug", "trace"};
	locked hold(global_lock);
	if (initializations == 0) {
		gethostname(LCT_hostname, HOST_NAME_MAX);
		LCT_log_ctx_default = LCT_log_ctx_alloc(levels, LCT_LOG_MAX, LCT_LOG_WARN, "lct", getenv("LCT_LOG_OUTFILE"), getenv("LCT_LOG_LEVEL"),
			getenv("LCT_LOG_WHITELIST"), getenv("LCT_LOG_BLACKLIST"));
	}
	initializations++;
}

void LCT_fina(void)
{
	locked hold(global_lock);
	if (initializations > 0 && --initializations == 0)
		LCT_log_ctx_free(&LCT_log_ctx_default);
}

void LCT_set_rank(int rank) { LCT_rank = rank; }
int LCT_get_rank(void) { return LCT_rank; }
int LCT_get_nthreads(void) { return thread_count; }

int LCT_get_thread_id(void)
{
	static thread_local int id = thread_count++;
	return id;
}

LCT_time_t LCT_now(void)
{
	timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

double LCT_time_to_ns(LCT_time_t time) { return time; }
double LCT_time_to_us(LCT_time_t time) { return time / 1e3; }
double LCT_time_to_ms(LCT_time_t time) { return time / 1e6; }
double LCT_time_to_s(LCT_time_t time) { return time / 1e9; }

int LCT_str_int_search(LCT_dict_str_int_t dict[], int count, const char* key, int default_val, int* val)
{
	int i = 0;
	while (i < count && (key && dict[i].key ? strcmp(key, dict[i].key) != 0 : key != dict[i].key))
		i++;
	*val = i < count ? dict[i].val : default_val;
	return i < count;
}

uint64_t LCT_parse_arg(LCT_dict_str_int_t dict[], int count, const char* key, const char* delimiter)
{
	uint64_t all = 0;
	string words = key;
	for (char *rest = words.data(), *word; (word = strsep(&rest, delimiter));) {
		int value;
		if (!LCT_str_int_search(dict, count, word, 0, &value))
			fail(string("unknown word \"") + word + "\" in \"" + key + "\"");
		all |= value;
	}
	return all;
}

LCT_log_ctx_t LCT_log_ctx_alloc(const char* const levels[], int count, int default_level, const char* name, char* file, char* level,
	char* whitelist, char* blacklist)
{
	int chosen = level ? 0 : default_level;
	while (level && chosen < count && strcmp(level, levels[chosen]) != 0)
		chosen++;
	if (level && chosen == count)
		fail(string(name) + " has no log level \"" + level + "\"");
	return new logger{output(file), name, whitelist ? whitelist : "", blacklist ? blacklist : "", {levels, levels + count}, chosen};
}

void LCT_log_ctx_free(LCT_log_ctx_t* log) { destroy<logger>(log); }
int LCT_log_get_level(LCT_log_ctx_t log) { return object<logger>(log).level; }
void LCT_Log_flush(LCT_log_ctx_t log) { fflush(object<logger>(log).out.file); }

// A line for a log that does not exist, yet or any more, goes to standard error.
void LCT_Logv_(LCT_log_ctx_t log, int level, const char* tag, const char* file, const char* function, int line, const char* format, va_list arguments)
{
	auto* l = static_cast<logger*>(log);
	if (!l) {
		vfprintf(stderr, format, arguments);
		return;
	}
	if (level > l->level || (!l->whitelist.empty() && l->whitelist.find(tag) == string::npos) || l->blacklist.find(tag) != string::npos)
		return;
	fprintf(l->out.file, "%d:%s:%d:%d:%.3f:%s:%s:%d<%s:%s:%s> %s", LCT_rank, LCT_hostname, getpid(), LCT_get_thread_id(),
		LCT_time_to_s(LCT_now() - l->began), file, function, line, l->name.c_str(), l->levels.at(level).c_str(), tag,
		formatted(format, arguments).c_str());
}

void LCT_Log_(LCT_log_ctx_t log, int level, const char* tag, const char* file, const char* function, int line, const char* format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	LCT_Logv_(log, level, tag, file, function, line, format, arguments);
	va_end(arguments);
}

void LCT_Report_false_assert(LCT_log_ctx_t, const char* condition, const char* file, const char* function, int line, const char* format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	string text = formatted(format, arguments);
	va_end(arguments);
	fail(string(file) + ":" + std::to_string(line) + ": " + function + ": " + condition + " is false: " + text);
}

LCT_pcounter_ctx_t LCT_pcounter_ctx_alloc(const char* name)
{
	auto* made = new counters;
	made->name = name;
	return made;
}

void LCT_pcounter_ctx_free(LCT_pcounter_ctx_t* context)
{
	if (const char* path = getenv("LCT_PCOUNTER_AUTO_DUMP"); path && object<void*>(context))
		LCT_pcounter_dump(*context, output(path).file);
	destroy<counters>(context);
}

LCT_pcounter_handle_t LCT_pcounter_register(LCT_pcounter_ctx_t context, const char* name, LCT_pcounter_type_t type)
{
	counters& c = object<counters>(context);
	locked hold(c.lock);
	if (c.used == int(std::size(c.all)))
		fail(c.name + " has " + std::to_string(c.used) + " counters already");
	c.all[c.used].name = name;
	return {type, c.used++};
}

void LCT_pcounter_add(LCT_pcounter_ctx_t context, LCT_pcounter_handle_t handle, int64_t value)
{
	if (counter* c = find(context, handle))
		c->count++, c->total += value;
}

void LCT_pcounter_startt(LCT_pcounter_ctx_t context, LCT_pcounter_handle_t handle, LCT_time_t time)
{
	if (counter* c = find(context, handle))
		timers[c] = time;
}

void LCT_pcounter_endt(LCT_pcounter_ctx_t context, LCT_pcounter_handle_t handle, LCT_time_t time)
{
	if (auto started = timers.find(find(context, handle)); started != timers.end())
		LCT_pcounter_add(context, handle, time - std::exchange(started->second, time));
}

void LCT_pcounter_start(LCT_pcounter_ctx_t context, LCT_pcounter_handle_t handle) { LCT_pcounter_startt(context, handle, LCT_now()); }
void LCT_pcounter_end(LCT_pcounter_ctx_t context, LCT_pcounter_handle_t handle) { LCT_pcounter_endt(context, handle, LCT_now()); }

void LCT_pcounter_record(LCT_pcounter_ctx_t context)
{
	counters& c = object<counters>(context);
	locked hold(c.lock);
	c.samples += c.sample();
}

void LCT_pcounter_dump(LCT_pcounter_ctx_t context, FILE* out)
{
	counters& c = object<counters>(context);
	locked hold(c.lock);
	fprintf(out, "pcounter,context,rank,time,name,count,total\n%s%s", c.samples.c_str(), c.sample().c_str());
}

LCT_queue_t LCT_queue_alloc(LCT_queue_type_t, size_t) { return new LCT_queue_opaque_t; }
void LCT_queue_free(LCT_queue_t* queue) { destroy<LCT_queue_opaque_t>(queue); }

void LCT_queue_push(LCT_queue_t queue, void* value)
{
	locked hold(object<LCT_queue_opaque_t>(queue).lock);
	queue->values.push_back(value);
}

void* LCT_queue_pop(LCT_queue_t queue)
{
	locked hold(object<LCT_queue_opaque_t>(queue).lock);
	if (queue->values.empty())
		return nullptr;
	void* value = queue->values.front();
	queue->values.pop_front();
	return value;
}

void LCT_pmi_initialize(void)
{
	yonder_lci_failure failure{};
	bool crowded;
	check(yonder_lci_join(&pmi.rank, &pmi.size, &crowded, &failure), failure);
	pmi.uses++;
}

int LCT_pmi_initialized(void) { return pmi.uses > 0; }
int LCT_pmi_get_rank(void) { return need_pmi(), pmi.rank; }
int LCT_pmi_get_size(void) { return need_pmi(), pmi.size; }

void LCT_pmi_finalize(void)
{
	if (need_pmi(); --pmi.uses == 0)
		pmi.unshared.clear(), pmi.values.clear();
}

void LCT_pmi_publish(char* key, char* value)
{
	if (need_pmi(); !*key || strlen(value) >= LCT_PMI_STRING_LIMIT)
		fail("a key must not be empty, and a value must be shorter than LCT_PMI_STRING_LIMIT");
	pmi.unshared.append(key).append(1, '\0').append(value).append(1, '\0');
}

void LCT_pmi_barrier(void)
{
	need_pmi();
	yonder_lci_failure failure{};
	std::vector<size_t> sizes(pmi.size);
	size_t mine = pmi.unshared.size(), longest = 0;
	check(yonder_lci_allgather(sizes.data(), &mine, sizeof mine, &failure), failure);
	for (size_t size : sizes)
		longest = std::max(longest, size);
	string all(longest * pmi.size, '\0');
	pmi.unshared.resize(longest);
	check(yonder_lci_allgather(all.data(), pmi.unshared.data(), longest, &failure), failure);
	pmi.unshared.clear();
	for (int rank = 0; rank < pmi.size; rank++) {
		for (const char *key = &all[rank * longest], *end = key + sizes[rank]; key < end;) {
			const char* value = key + strlen(key) + 1;
			pmi.values[{rank, key}] = value;
			key = value + strlen(value) + 1;
		}
	}
}

void LCT_pmi_getname(int rank, char* key, char* value)
{
	auto found = pmi.values.find({rank, key});
	if (found == pmi.values.end())
		fail("rank " + std::to_string(rank) + " had not published \"" + key + "\" before the last barrier");
	strcpy(value, found->second.c_str());
}

LCT_args_parser_t LCT_args_parser_alloc(void) { return new parser; }
void LCT_args_parser_free(LCT_args_parser_t p) { destroy<parser>(&p); }
void LCT_args_parser_add(LCT_args_parser_t p, const char* name, int has_arg, int* value) { LCT_args_parser_add_dict(p, name, has_arg, value, nullptr, 0); }

void LCT_args_parser_add_dict(LCT_args_parser_t p, const char* name, int has_arg, int* value, LCT_dict_str_int_t dict[], int count)
{
	argument a{name, has_arg, value, {}};
	for (int i = 0; i < count; i++)
		if (dict[i].key)
			a.words.emplace_back(dict[i].key, dict[i].val);
	object<parser>(p).push_back(a);
}

static int value_of(const argument& a, const char* text)
{
	if (!text)
		return 1;
	for (auto& [word, value] : a.words)
		if (word == text)
			return value;
	char* end;
	long value = strtol(text, &end, 10);
	if (end == text || *end || value != int(value))
		fail("--" + a.name + " cannot be \"" + text + "\"");
	return value;
}

void LCT_args_parser_parse(LCT_args_parser_t p, int argc, char* argv[])
{
	parser& arguments = object<parser>(p);
	std::vector<option> options;
	for (argument& a : arguments)
		options.push_back({a.name.c_str(), a.has_value, nullptr, 0});
	options.push_back({});
	optind = 0;
	for (int index, result; (result = getopt_long(argc, argv, "", options.data(), &index)) != -1;) {
		if (result != 0)
			fail(string("bad option ") + argv[optind - 1]);
		*arguments[index].value = value_of(arguments[index], optarg);
	}
}

void LCT_args_parser_print(LCT_args_parser_t p, bool verbose)
{
	string text;
	for (argument& a : object<parser>(p)) {
		string value = std::to_string(*a.value);
		for (auto& [word, meant] : a.words)
			if (meant == *a.value)
				value = '"' + word + '"';
		text += verbose ? "ArgsParser: " + a.name + " = " + value + "\n" : (text.empty() ? "\"" : ", \"") + a.name + "\": " + value;
	}
	printf(verbose ? "%s" : "ArgsParser: { %s }\n", text.c_str());
}

LCT_tbarrier_t LCT_tbarrier_alloc(int threads)
{
	if (threads < 1)
		fail("a barrier cannot have " + std::to_string(threads) + " threads");
	return new barrier{threads};
}

void LCT_tbarrier_free(LCT_tbarrier_t* b) { destroy<barrier>(b); }
int64_t LCT_tbarrier_arrive(LCT_tbarrier_t b) { return object<barrier>(b).arrivals++ / object<barrier>(b).threads; }
bool LCT_tbarrier_test(LCT_tbarrier_t b, int64_t ticket) { return object<barrier>(b).arrivals >= (ticket + 1) * object<barrier>(b).threads; }
void LCT_tbarrier_arrive_and_wait(LCT_tbarrier_t b) { LCT_tbarrier_wait(b, LCT_tbarrier_arrive(b)); }

void LCT_tbarrier_wait(LCT_tbarrier_t b, int64_t ticket)
{
	while (!LCT_tbarrier_test(b, ticket))
		sched_yield();
}
