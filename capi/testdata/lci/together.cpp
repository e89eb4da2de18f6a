// Makes every call of lct.h, and then passes a number round the ranks through all four libraries, and MPI if there is one.
#include <getopt.h>

#include <cassert>
#include <thread>

#include <GASPI.h>
#include <armci.h>
#include <lci.hpp>
#include <lct.h>
#include <photon.h>
#if ARMCI_HAS_MPI
#include <mpi.h>
#endif

static void tools(int argc, char** argv)
{
	LCT_init();
	LCT_set_rank(7);
	assert(LCT_get_rank() == 7 && *LCT_hostname && LCT_get_thread_id() == 0 && LCT_get_nthreads() == 1);
	assert(LCT_now() > 0 && LCT_time_to_ns(1000) + LCT_time_to_us(1000) + LCT_time_to_ms(1000000) + LCT_time_to_s(1000000000) == 1003);

	LCT_dict_str_int_t words[] = {{"one", 1}, {"four", 4}, {nullptr, 9}};
	int value, size = 0, kind = 0, on = 0;
	assert(LCT_str_int_search(words, 3, nullptr, 0, &value) && value == 9 && !LCT_str_int_search(words, 3, "two", 2, &value) && value == 2);
	assert(LCT_parse_arg(words, 2, "four,one", ",") == 5);
	LCT_args_parser_t parser = LCT_args_parser_alloc();
	LCT_args_parser_add(parser, "size", required_argument, &size);
	LCT_args_parser_add(parser, "on", no_argument, &on);
	LCT_args_parser_add_dict(parser, "kind", required_argument, &kind, words, 3);
	LCT_args_parser_parse(parser, argc, argv);
	LCT_args_parser_print(parser, false);
	LCT_args_parser_free(parser);

	const char* levels[] = {"loud", "quiet"};
	char file[] = "stdout", hidden[] = "secret";
	LCT_log_ctx_t log = LCT_log_ctx_alloc(levels, 2, 0, "test", file, nullptr, nullptr, hidden);
	LCT_Log(log, 0, "plain", "shown %d\n", LCT_log_get_level(log));
	LCT_Log(log, 1, "plain", "not shown\n");
	LCT_Log(log, 0, "secret", "not shown\n");
	try {
		LCT_Assert(log, value == 3, "it is %d", value);
	} catch (const std::runtime_error& error) {
		puts(error.what());
	}
	LCT_Log_flush(log);
	LCT_log_ctx_free(&log);

	LCT_pcounter_ctx_t counters = LCT_pcounter_ctx_alloc("test");
	LCT_pcounter_handle_t bytes = LCT_pcounter_register(counters, "bytes", LCT_PCOUNTER_TREND);
	LCT_pcounter_handle_t timer = LCT_pcounter_register(counters, "timer", LCT_PCOUNTER_TIMER);
	LCT_pcounter_add(counters, bytes, 40);
	LCT_pcounter_startt(counters, timer, 100);
	LCT_pcounter_endt(counters, timer, 130);
	LCT_pcounter_record(counters);
	LCT_pcounter_start(counters, timer);
	LCT_pcounter_end(counters, timer);
	LCT_pcounter_dump(counters, stdout);
	LCT_pcounter_ctx_free(&counters);

	LCT_queue_t queue = LCT_queue_alloc(LCT_QUEUE_LCRQ, 1);
	LCT_tbarrier_t barrier = LCT_tbarrier_alloc(2);
	int64_t ticket = LCT_tbarrier_arrive(barrier);
	assert(!LCT_tbarrier_test(barrier, ticket) && !LCT_queue_pop(queue));
	std::thread other([&] { LCT_queue_push(queue, &value), LCT_tbarrier_arrive_and_wait(barrier); });
	LCT_tbarrier_wait(barrier, ticket);
	assert(LCT_queue_pop(queue) == &value);
	other.join();
	LCT_tbarrier_free(&barrier);
	LCT_queue_free(&queue);
	LCT_fina();
}

int main(int argc, char** argv)
{
#if ARMCI_HAS_MPI
	MPI_Init(&argc, &argv);
#endif
	tools(argc, argv);
	LCT_pmi_initialize();
	int me = LCT_pmi_get_rank(), ranks = LCT_pmi_get_size(), next = (me + 1) % ranks;
	char key[] = "number", value[LCT_PMI_STRING_LIMIT];
	snprintf(value, sizeof value, "%d", 1000 * me);
	LCT_pmi_publish(key, value);
	LCT_pmi_barrier();
	LCT_pmi_getname(next, key, value);
	assert(atoi(value) == 1000 * next);

	photon_config_t config = {};
	lci::g_runtime_init();
	assert(photon_init(&config) == PHOTON_OK && ARMCI_Init() == 0 && gaspi_proc_init(GASPI_BLOCK) == GASPI_SUCCESS);
	assert(lci::get_rank_me() == me && int(config.address) == me);
	long number = 1, summed;
	lci::post_send(next, &number, sizeof number, 0, lci::COMP_NULL);
	lci::post_recv((me + ranks - 1) % ranks, &summed, sizeof summed, 0, lci::COMP_NULL);
	photon_rid request;
	assert(photon_collective_init(PHOTON_COMM_WORLD, PHOTON_COLL_ALLREDUCE, photon_cid(), &request, PHOTON_REQ_PWC_NO_LCE) == PHOTON_OK);
	assert(photon_collective_join(request, &summed, &number, 1, 1, photon_long, photon_long, 0, photon_op_sum) == PHOTON_OK);
	assert(gaspi_allreduce(&number, &summed, 1, GASPI_OP_SUM, GASPI_TYPE_LONG, GASPI_GROUP_ALL, GASPI_BLOCK) == GASPI_SUCCESS);
	std::vector<void*> parts(ranks);
	assert(ARMCI_Malloc(parts.data(), sizeof number) == 0 && ARMCI_Put(&summed, parts[next], sizeof summed, next) == 0);
	ARMCI_Barrier();
	number = *static_cast<long*>(parts[me]);
#if ARMCI_HAS_MPI
	MPI_Bcast(&number, 1, MPI_LONG, 0, MPI_COMM_WORLD);
#endif
	printf("squared: %ld\n", number);

	assert(ARMCI_Free(parts[me]) == 0 && ARMCI_Finalize() == 0 && photon_finalize() == PHOTON_OK);
	assert(gaspi_proc_term(GASPI_BLOCK) == GASPI_SUCCESS);
	lci::g_runtime_fina();
	LCT_pmi_finalize();
	assert(!LCT_pmi_initialized());
#if ARMCI_HAS_MPI
	MPI_Finalize();
#endif
}
