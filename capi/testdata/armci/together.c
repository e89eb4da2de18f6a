// Lifetime, groups, domains, messages and collectives. The argument is the transport.
#define ARMCI_VOID_FENCES
#include "check.h"

// Programs and profilers repeat declarations like these, which must not conflict with the headers'.
int ARMCI_Get(void *, void *, int, int);
int ARMCI_AccS(int, void *, void *, int *, void *, int *, int *, int, int);
int ARMCI_PutV(armci_giov_t *, int, int);
void ARMCI_Fence(int);
void armci_msg_dgop(double *, int, char *);

static int barriers;

void ARMCI_Barrier(void)
{
	barriers++;
	PARMCI_Barrier();
}

static void domains(int shared)
{
	int count = shared ? 1 : ranks, id = shared ? 0 : me;
	CHECK(armci_domain_count(ARMCI_DOMAIN_SMP) == count && armci_domain_my_id(ARMCI_DOMAIN_SMP) == id);
	CHECK(armci_domain_id(ARMCI_DOMAIN_SMP, me) == id && armci_domain_id(ARMCI_DOMAIN_SMP, ranks) == -1);
	CHECK(armci_domain_nprocs(ARMCI_DOMAIN_SMP, -1) == ranks / count && armci_domain_count(7) == -1);
	CHECK(armci_domain_glob_proc_id(ARMCI_DOMAIN_SMP, id, me - id) == me);
	CHECK(ARMCI_Same_node(next) == (shared || next == me) && armci_domain_same_id(ARMCI_DOMAIN_SMP, me) && !ARMCI_Same_node(ranks));

	int node = 1, masters = 1, root = me, up, left, right;
	armci_msg_gop_scope(SCOPE_NODE, &node, 1, "+", ARMCI_INT);
	armci_msg_reduce_scope(SCOPE_MASTERS, &masters, 1, "+", ARMCI_INT);
	armci_msg_bcast_scope(SCOPE_NODE, &root, sizeof root, id);
	CHECK(node == ranks / count && masters == count && root == id);
	armci_msg_bintree(SCOPE_ALL, &root, &up, &left, &right);
	CHECK(root == 0 && up == (me ? (me - 1) / 2 : -1) && left == (2 * me + 1 < ranks ? 2 * me + 1 : -1));

	int *table[MAX_RANKS];
	ARMCI_Malloc((void **)table, sizeof(int));
	*table[me] = me + 1;
	ARMCI_Barrier();
	CHECK(!shared || *table[next] == next + 1);
	ARMCI_Free(table[me]);
}

static void messages(void)
{
	int got[2], length, sent = me;
	armci_msg_snd(1, &me, sizeof me, next);
	armci_msg_snd(2, &ranks, sizeof ranks, next);
	armci_msg_rcv(2, got, sizeof got, &length, previous);
	CHECK(got[0] == ranks && length == sizeof(int));
	CHECK(armci_msg_rcvany(1, got, sizeof got, NULL) == previous && got[0] == previous);
	armci_msg_bcast(&sent, sizeof sent, ranks - 1);
	CHECK(sent == ranks - 1);
	sent = me;
	armci_msg_brdcst(&sent, sizeof sent, 0);
	CHECK(sent == 0);
}

#define REDUCE(type, call, want) \
	do { \
		type x[2] = {(type)(-1 - me), 1}; \
		call; \
		CHECK(x[0] == (want)); \
	} while (0)

static void reductions(void)
{
	int sum = -ranks * (ranks + 1) / 2;
	REDUCE(int, armci_msg_igop(x, 2, "+"), sum);
	REDUCE(long, armci_msg_lgop(x, 2, "min"), -ranks);
	REDUCE(long long, armci_msg_llgop(x, 2, "&&"), 1);
	REDUCE(float, armci_msg_fgop(x, 2, "max"), -1);
	REDUCE(double, armci_msg_dgop(x, 2, "absmax from Fortran"), ranks);
	REDUCE(double, armci_msg_gop2(x, 2, ARMCI_DOUBLE, "+"), sum);
	REDUCE(long, armci_msg_reduce(x, 2, "+", ARMCI_LONG), sum);

	struct {
		double key;
		int owner;
	} record = {me, me};
	armci_msg_sel(&record, sizeof record, "max", ARMCI_DOUBLE, 1);
	CHECK(record.owner == ranks - 1);
	record.key = record.owner = me;
	armci_msg_sel_scope(SCOPE_ALL, &record, sizeof record, "min", ARMCI_DOUBLE, me > 0);
	CHECK(record.owner == (ranks > 1));
}

// One call makes two groups: the even ranks and the odd, each from the highest down.
static void groups(void)
{
	int list[MAX_RANKS], n = 0, sum = 0, rank, size;
	for (int r = ranks - 1; r >= 0; r--)
		if (r % 2 == me % 2)
			sum -= 1 + (list[n++] = r);
	ARMCI_Group world, made, child, current;
	ARMCI_Group_get_world(&world);
	ARMCI_Group_create(n, list, &made);
	ARMCI_Group half = made;
	ARMCI_Group_size(&half, &size);
	CHECK(ARMCI_Group_rank(&half, &rank) == 0 && list[rank] == me && size == n && ARMCI_Absolute_id(&half, 0) == list[0]);
#if ARMCI_HAS_MPI
	int gathered[MAX_RANKS];
	MPI_Allgather(&me, 1, MPI_INT, gathered, 1, MPI_INT, half.comm);
	CHECK(!memcmp(gathered, list, n * sizeof *list));
#endif
	REDUCE(int, armci_msg_group_igop(x, 2, "+", &half), sum);
	REDUCE(long, armci_msg_group_lgop(x, 2, "+", &half), sum);
	REDUCE(long long, armci_msg_group_llgop(x, 2, "+", &half), sum);
	REDUCE(float, armci_msg_group_fgop(x, 2, "+", &half), sum);
	REDUCE(double, armci_msg_group_dgop(x, 2, "+", &half), sum);
	REDUCE(float, armci_msg_group_gop_scope(SCOPE_ALL, x, 2, "+", ARMCI_FLOAT, &half), sum);
	REDUCE(int, armci_msg_group_bcast_scope(SCOPE_ALL, x, sizeof x, list[0], &half), -1 - list[0]);

	int *table[2][MAX_RANKS], one = 1;
	ARMCI_Malloc_group((void **)table[0], sizeof(int), &half);
	ARMCI_Malloc_group_memdev((void **)table[1], sizeof(int), &half, "any");
	for (int i = 0; i < 2; i++) {
		ARMCI_Acc(ARMCI_ACC_INT, &one, &one, table[i][0], sizeof one, list[0]);
		armci_msg_group_barrier(&half);
		CHECK(rank != 0 || *table[i][0] == n);
		ARMCI_Free_group(table[i][rank], &half);
	}

	ARMCI_Group_set_default(&half);
	ARMCI_Group_get_default(&current);
	CHECK(ARMCI_Absolute_id(&current, 0) == list[0]);
	REDUCE(int, armci_msg_igop(x, 2, "+"), sum);
	int first = me, all = 1;
	armci_msg_sel(&first, sizeof first, "min", ARMCI_INT, 1);
	armci_msg_gop_scope(SCOPE_ALL, &all, 1, "+", ARMCI_INT);
	CHECK(first == me % 2 && all == ranks);
	ARMCI_Group_create(1, (int[]){0}, &child);
	CHECK(ARMCI_Absolute_id(&child, 0) == list[0] && ARMCI_Group_rank(&child, &size) == (rank ? -1 : 0));
#if ARMCI_HAS_MPI
	CHECK((child.comm == MPI_COMM_NULL) == (rank != 0));
#endif
	ARMCI_Group_free(&child);
	ARMCI_Group_create_child(1, (int[]){0}, &child, &world);
	CHECK(ARMCI_Absolute_id(&child, 0) == 0);
	ARMCI_Group_free(&child);
	ARMCI_Group_create(0, NULL, &child);
	ARMCI_Group_free(&child);
	ARMCI_Group_free(&made);
	CHECK(!ARMCI_Uses_shm() && !ARMCI_Uses_shm_grp(&world));
}

int main(int argc, char **argv)
{
	double start = armci_timer();
	ARMCI_Set_shm_limit(1);
#if ARMCI_HAS_MPI
	// The job is MPI's in reverse.
	int rank;
	MPI_Comm reversed;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
	ARMCI_Init_mpi_comm(reversed);
	MPI_Comm_free(&reversed);
	ARMCI_Init();
	CHECK(armci_msg_me() == armci_msg_nproc() - 1 - rank);
	ARMCI_Finalize();
	find_neighbours();
	messages();
	groups();
	ARMCI_Finalize();

	// Then each rank is a job, and then all are one.
	ARMCI_Init_thread_comm(MPI_THREAD_SINGLE, MPI_COMM_SELF);
	CHECK(armci_msg_nproc() == 1);
	ARMCI_Finalize();
	CHECK(armci_msg_me() == rank);
#endif
	find_neighbours();
	CHECK(argc == 2 && !ARMCI_Initialized());
	ARMCI_Init();
	ARMCI_Init_thread(0);
	ARMCI_Finalize();
	CHECK(ARMCI_Initialized() && armci_msg_me() == me && armci_msg_nproc() == ranks);
	domains(!strcmp(argv[1], "shm"));
	messages();
	reductions();
	groups();

	void *table[MAX_RANKS];
	CHECK(ARMCI_Malloc(table, me ? 8 : 1L << 60) != 0 && table[me] == NULL);
	ARMCI_Finalize();
	ARMCI_Finalize();
	CHECK(!ARMCI_Initialized());
	ARMCI_Init();
	CHECK(ARMCI_Malloc(table, 8) == 0);
	ARMCI_Barrier();
	ARMCI_Cleanup();
	CHECK(!ARMCI_Initialized() && barriers == 2 && armci_timer() > start);
#if ARMCI_HAS_MPI
	MPI_Finalize();
#endif
	return passed();
}
