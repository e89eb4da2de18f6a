/* Makes every call of photon.h and checks what it does, on up to 8 ranks. With the argument "death" it needs three, of
   which one dies. */
#include <photon_collectives.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "rank %d, line %d: %s\n", me, __LINE__, #condition), _exit(1)))
#define OK(call) CHECK((call) == PHOTON_OK)
#define REFUSED(call) CHECK((call) == PHOTON_ERROR)

static int me, ranks, next, previous, source;
static long memory[1000];
static const photon_cid none;

static photon_cid number(uint64_t n) { return (photon_cid){.u64 = n}; }

static photon_cid await(int kind)
{
	photon_cid id;
	for (int found = 0; !found;)
		OK(photon_probe_completion(PHOTON_ANY_SOURCE, &found, NULL, &id, &source, NULL, kind));
	return id;
}

static int collective(photonComm comm, photon_coll type, void *in, void *out, int count, photonDatatype datatype, int root, photonOp op)
{
	photon_rid request;
	OK(photon_collective_init(comm, type, number(type), &request, PHOTON_REQ_NIL));
	int result = photon_collective_join(request, in, out, count, count, datatype, datatype, root, op);
	CHECK(result != PHOTON_OK || await(PHOTON_PROBE_EVQ).u64 == type);
	return result;
}

static void barrier(void) { OK(collective(PHOTON_COMM_WORLD, PHOTON_COLL_BARRIER, NULL, NULL, 0, photon_datatype_null, 0, PHOTON_OP_NULL)); }

static int called;

static void note(photon_cid id) { called = id.size == 8 && memcmp(id.data, "abcdefgh", 8) == 0; }

static void transfers(void)
{
	const struct photon_buffer_priv_t *keys;
	OK(photon_get_buffer_private(memory + 10, 80, &keys));
	struct photon_buffer_t mine = {(uintptr_t)memory, sizeof memory, *keys}, all[8];
	OK(collective(PHOTON_COMM_WORLD, PHOTON_COLL_ALLGATHER, &mine, all, sizeof mine, photon_byte, 0, PHOTON_OP_NULL));

	long words[2] = {me, 7};
	struct photon_buffer_t here = {(uintptr_t)words, sizeof words, {0, 0}}, there = all[next];
	there.addr += 998 * sizeof(long);
	OK(photon_put_with_completion(next, sizeof words, &here, &there, number(1), number(2), PHOTON_REQ_NIL));
	CHECK(await(PHOTON_PROBE_EVQ).u64 == 1 && await(PHOTON_PROBE_LEDGER).u64 == 2 && source == previous && memory[998] == previous);
	words[1] = 0;
	OK(photon_get_with_completion(next, sizeof words, &here, &there, number(3), none, PHOTON_REQ_PWC_NO_RCE));
	CHECK(await(PHOTON_PROBE_EVQ).u64 == 3 && words[1] == 7);

	char name[] = "abcdefghi";
	OK(photon_put_with_completion(next, 0, NULL, NULL, none, (photon_cid){.data = name, .size = 8}, PHOTON_REQ_PWC_NO_LCE));
	int found = 0, remaining = 1;
	while (!called || remaining > 0)
		OK(photon_probe_completion(previous, &found, &remaining, NULL, NULL, note, PHOTON_PROBE_ANY));

	REFUSED(photon_put_with_completion(next, 0, NULL, NULL, none, (photon_cid){.data = name, .size = 9}, 0));
	REFUSED(photon_put_with_completion(next, sizeof words + 1, &here, &there, none, none, 0));
	REFUSED(photon_put_with_completion(next, 8, &here, NULL, none, none, 0));
	REFUSED(photon_get_with_completion(ranks, 8, &here, &there, none, none, 0));
	REFUSED(photon_get_buffer_private(words, 8, &keys));
	barrier();
	OK(photon_register_buffer(memory, sizeof memory));
	OK(photon_unregister_buffer(memory, sizeof memory));
	OK(photon_unregister_buffer(memory, sizeof memory));
	REFUSED(photon_unregister_buffer(memory, sizeof memory));
}

static void collectives(int started)
{
	photonComm world = PHOTON_COMM_WORLD;
	int word = me + 1, result = 0, mine[8], all[8], last = ranks - 1;
	double real = me;
	OK(collective(world, PHOTON_COLL_BCAST + started, &real, NULL, 1, photon_double, last, PHOTON_OP_NULL));
	OK(collective(world, PHOTON_COLL_REDUCE + started, &word, me ? NULL : &result, 1, photon_int, 0, photon_op_max));
	CHECK(real == last && result == (me ? 0 : ranks));
	OK(collective(world, PHOTON_COLL_SCAN + started, &word, &result, 1, PHOTON_INT32, 0, photon_op_sum));
	CHECK(result == word * (word + 1) / 2);
	OK(collective(world, PHOTON_COLL_GATHER + started, &word, me ? NULL : all, 1, photon_int, 0, PHOTON_OP_NULL));
	OK(collective(world, PHOTON_COLL_SCATTER + started, me ? NULL : all, &result, 1, photon_int, 0, PHOTON_OP_NULL));
	CHECK(result == word);
	for (int i = 0; i < ranks; i++)
		mine[i] = 10 * me + i;
	OK(collective(world, PHOTON_COLL_ALLTOALL + started, mine, all, 1, photon_int, 0, PHOTON_OP_NULL));
	CHECK(all[next] == 10 * next + me);
	REFUSED(collective(world, PHOTON_COLL_ALLREDUCE + started, &real, &real, 1, photon_double, 0, photon_op_bor));
	REFUSED(collective(world, PHOTON_COLL_ALLREDUCE + started, &word, NULL, 1, photon_int, 0, photon_op_sum));
	REFUSED(collective(world, PHOTON_COLL_BCAST + started, &word, NULL, 1, &word, 0, PHOTON_OP_NULL));
}

// The ranks of this one's parity, the highest first.
static void communicators(void)
{
	int members[8], n = 0, bits = 1 << me, want = 0;
	for (int rank = ranks - 1; rank >= 0; rank--)
		if (rank % 2 == me % 2)
			members[n++] = rank, want |= 1 << rank;
	photonComm comm;
	photon_rid request;
	OK(photon_collective_comm_create(members, n, ranks, &comm));
	OK(collective(comm, PHOTON_COLL_IALLREDUCE, &bits, &bits, 1, photon_int, 0, photon_op_bor));
	int first = me;
	OK(photon_collective_init_new_comm(members, n, ranks, PHOTON_COLL_BCAST, none, &request, PHOTON_REQ_PWC_NO_LCE, &comm));
	OK(photon_collective_join(request, &first, NULL, 1, 1, photon_int, photon_int, 0, PHOTON_OP_NULL));
	CHECK(bits == want && first == members[0]);
	REFUSED(photon_collective_join(request, &first, NULL, 1, 1, photon_int, photon_int, 0, PHOTON_OP_NULL));
	REFUSED(photon_collective_init(&comm, PHOTON_COLL_BARRIER, none, &request, 0));
	REFUSED(photon_collective_comm_create(members, n, ranks + 1, &comm));
}

static void death(void)
{
	int found, result;
	if (me == 2) {
		await(PHOTON_PROBE_LEDGER), await(PHOTON_PROBE_LEDGER);
		_exit(0);
	}
	OK(photon_put_with_completion(2, 0, NULL, NULL, none, none, PHOTON_REQ_PWC_NO_LCE));
	while ((result = photon_probe_completion(PHOTON_ANY_SOURCE, &found, NULL, NULL, NULL, NULL, PHOTON_PROBE_LEDGER)) == PHOTON_OK)
		CHECK(!found);
	REFUSED(result);
	OK(photon_probe_completion(PHOTON_ANY_SOURCE, &found, NULL, NULL, NULL, NULL, PHOTON_PROBE_LEDGER));
	REFUSED(photon_finalize());
}

int main(int argc, char **argv)
{
	struct photon_config_t config = {.cap = {.max_cid_size = -1, .ledger_entries = 8}}, wrong = {.nproc = 100};
	CHECK(!photon_initialized() && photon_finalize() == PHOTON_ERROR_NOINIT);
	OK(photon_register_buffer(memory, sizeof memory));
	REFUSED(photon_init(&wrong));
	OK(photon_init(&config));
	me = config.address, ranks = config.nproc, next = (me + 1) % ranks, previous = (me + ranks - 1) % ranks;
	CHECK(photon_initialized() && ranks <= 8);
	if (argc > 1 && strcmp(argv[1], "death") == 0) {
		death();
	} else {
		transfers();
		collectives(0);
		collectives(1);
		communicators();
		OK(photon_finalize());
	}
	printf("rank %d is done\n", me);
}
