// The less common calls, and transfers of unusual shapes.
#include "armcix.h"
#include "check.h"
#include "iterator.h"

enum { N = 64 };
static double *table[MAX_RANKS], *mine, *theirs, one = 1;

static void reset(void)
{
	ARMCI_Barrier();
	for (int i = 0; i < N; i++)
		mine[i] = i;
	ARMCI_Barrier();
}

static void expect(const void *remote, int proc, int n, const double *want)
{
	double got[N];
	ARMCI_Get((void *)remote, got, n * 8, proc);
	CHECK(!memcmp(got, want, (size_t)n * 8));
}

static void reference_forms(void)
{
	CHECK(ARMCI_Fence(next) == 0 && ARMCI_AllFence() == 0 && ARMCI_Barrier() == 0);
	int x = 1;
	armci_msg_reduce(&x, 1, "+", ARMCI_INT, ranks - 1);
	CHECK(x == (me == ranks - 1 ? ranks : 1));
	armci_giov_t v;
	v.src_ptr_ar = (void *[]){&one}, v.dst_ptr_ar = (void *[]){theirs}, v.bytes = 8, v.ptr_ar_len = 1;
	ARMCI_AccV(ARMCI_ACC_DBL, &one, &v, 1, next, NULL);
	expect(theirs, next, 2, (double[]){1, 1});
}

static void backwards(void)
{
	double in[] = {10, 20, 30, 40}, out[4] = {0};
	int up[] = {8, 16}, down[] = {-8, -16}, mixed[] = {-8, 32}, count[] = {8, 2, 2}, *flag = (int *)(theirs + 20);
	ARMCI_PutS(in, up, theirs + 1, mixed, count, 2, next);
	expect(theirs, next, 6, (double[]){20, 10, 2, 3, 40, 30});
	ARMCI_NbAccS(ARMCI_ACC_DBL, &one, in + 3, down, theirs, up, count, 2, next, NULL);
	ARMCI_WaitAll();
	expect(theirs, next, 4, (double[]){60, 40, 22, 13});
	ARMCI_GetS(theirs + 11, down, out + 1, (int[]){-8, 16}, count, 2, next);
	CHECK(!memcmp(out, (double[]){10, 11, 8, 9}, sizeof out));
	ARMCI_PutS_flag_dir(in, up, theirs + 15, down, count, 2, flag, 5, next);
	expect(theirs + 12, next, 4, (double[]){40, 30, 20, 10});
	CHECK(ARMCI_GetValueInt(flag, next) == 5);
	armci_write_strided(in + 3, 2, down, count, (char *)out);
	CHECK(out[0] == 40 && out[3] == 10);
}

static void overlapping(void)
{
	int stride[] = {16}, count[] = {8, 3};
	ARMCI_Acc(ARMCI_ACC_DBL, &one, mine, mine + 1, 32, me);
	expect(mine, me, 5, (double[]){0, 1, 3, 5, 7});
	ARMCI_PutS(mine + 10, stride, mine + 12, stride, count, 1, me);
	expect(mine + 12, me, 5, (double[]){10, 13, 12, 15, 14});
	ARMCI_GetS(mine + 20, stride, mine + 22, stride, count, 1, me);
	expect(mine + 22, me, 5, (double[]){20, 23, 22, 25, 24});
}

static void unaligned(void)
{
	char *odd = (char *)theirs + 3;
	long scale = 2, numbers[2] = {1, -1};
	ARMCI_Put((double[]){1, 2}, odd, 16, next);
	ARMCI_Acc(ARMCI_ACC_DBL, &one, (double[]){3, 4}, odd, 16, next);
	expect(odd, next, 2, (double[]){4, 6});
	ARMCI_Put(numbers, odd, 16, next);
	ARMCI_Acc(ARMCI_ACC_LNG, &scale, numbers, odd, 16, next);
	CHECK(ARMCI_GetValueLong(odd + 8, next) == -3);
}

// C adds a short block to mapped memory, and Go a long one or one that crosses a network. The bits must not tell.
static void same_bits(void)
{
	enum { few = 27, lots = 9000 };
	static double doubles[lots], got[2][few];
	static float floats[2 * lots];
	const double odd[] = {0.1, -1e308, 1e-310, __builtin_nan("7"), __builtin_inf(), -0.0, 1.0 / 3};
	char *parts[MAX_RANKS];
	ARMCI_Malloc((void **)parts, sizeof doubles);
	for (int i = 0; i < 2 * few; i++)
		floats[i] = (float)(doubles[i] = odd[i % 7] * (1 + i));
	struct {
		int type;
		void *scale, *data;
	} sums[] = {
		{ARMCI_ACC_DBL, (double[]){-1.7}, doubles}, {ARMCI_ACC_FLT, (float[]){-1.7f}, floats},
		{ARMCI_ACC_DCP, (double[]){1, 0}, doubles}, {ARMCI_ACC_CPL, (float[]){1, 0}, floats},
	};
	for (int i = 0; i < 4; i++) {
		for (int way = 0; way < 2; way++) {
			ARMCI_Put(sums[i].data, parts[next], sizeof *got, next);
			ARMCI_Acc(sums[i].type, sums[i].scale, sums[i].data, parts[next], way ? (int)sizeof doubles : (few + 1) * 8, next);
			ARMCI_Get(parts[next], got[way], sizeof *got, next);
		}
		CHECK(!memcmp(got[0], got[1], sizeof *got));
	}

	// Nor may the two lose each other's sums.
	ARMCI_Barrier();
	memset(parts[me], 0, sizeof doubles);
	ARMCI_Barrier();
	for (int i = 0; i < lots; i++)
		doubles[i] = 1;
	for (int i = 0; i < 300; i++)
		ARMCI_Acc(ARMCI_ACC_DBL, &one, doubles, parts[0], (me + i) % 2 ? 8 * 8000 : 8 * lots, 0);
	ARMCI_Barrier();
	for (int i = 0; me == 0 && i < 8000; i++)
		CHECK(((double *)parts[0])[i] == 300 * ranks);
	ARMCI_Free(parts[me]);
}

static void notifications(void)
{
	for (int i = 1, taken; i <= 3; i++) {
		ARMCI_PutValueDouble(-i, theirs + i, next);
		CHECK(armci_notify(next) == i);
		CHECK(armci_notify_wait(previous, &taken) >= i && taken == i && mine[i] == -i);
	}
}

// Each round's memory may lie where the last one's did, which only every second round detaches from.
static void own_memory(void)
{
	for (int round = 0; round < 4; round++) {
		armci_meminfo_t info[MAX_RANKS];
		ARMCI_Memget(4096, &info[me], 0);
		for (int r = 0; r < ranks; r++)
			armci_msg_brdcst(&info[r], sizeof *info, r);
		double *own = ARMCI_Memat(&info[me], 0), *far = ARMCI_Memat(&info[next], 0);
		CHECK((char *)own == info[me].addr && info[next].cpid == next && info[next].size == 4096);
		ARMCI_PutValueDouble(round + me, far + 511, next);
		ARMCI_Barrier();
		CHECK(own[511] == round + previous);
		if (round % 2)
			ARMCI_Memdt(&info[next], 0);
		ARMCI_Memctl(&info[me]);
	}
}

static void walk(void)
{
	stride_info_t w;
	int blocks = 0;
	for (armci_stride_info_init(&w, mine, 2, (int[]){16, 128}, (int[]){8, 3, 2}); armci_stride_info_has_more(&w); blocks++) {
		int at = blocks % 3 * 2 + blocks / 3 * 16;
		CHECK(armci_stride_info_pos(&w) == blocks && armci_stride_info_seg_size(&w) == 8);
		CHECK(armci_stride_info_seg_ptr(&w) == mine + at && armci_stride_info_seg_off(&w) == 8 * at);
		armci_stride_info_next(&w);
	}
	CHECK(blocks == 6 && armci_stride_info_size(&w) == 6 && armci_stride_info_count(&w) == 6);
	armci_stride_info_destroy(&w);
}

static void within_a_domain(void)
{
	int n = armci_domain_nprocs(ARMCI_DOMAIN_SMP, -1), root = me, i = 1;
	long l = 1;
	long long ll = 1;
	float f = 1;
	double d = 1;
	armci_msg_clus_igop(&i, 1, "+"), armci_msg_clus_lgop(&l, 1, "+"), armci_msg_clus_llgop(&ll, 1, "+");
	armci_msg_clus_fgop(&f, 1, "+"), armci_msg_clus_dgop(&d, 1, "+");
	armci_msg_clus_brdcst(&root, sizeof root);
	CHECK(i == n && l == n && ll == n && f == n && d == n);
	CHECK(root == armci_domain_glob_proc_id(ARMCI_DOMAIN_SMP, -1, 0) && armci_sameclusnode(root));
}

static void extensions(void)
{
	ARMCI_Group world, half, copy;
	int rank, size, first = me;
	ARMCI_Group_get_world(&world);
	ARMCIX_Group_split(&world, me % 2, -me, &half);
	ARMCIX_Group_dup(&half, &copy);
	ARMCI_Group_rank(&copy, &rank), ARMCI_Group_size(&copy, &size);
	int host = ARMCI_Absolute_id(&copy, 0);
	CHECK(size == (ranks + 1 - me % 2) / 2 && rank == size - 1 - me / 2 && host == me + 2 * rank);
	armci_grp_clus_brdcst(&first, sizeof first, 0, size, &copy);
	CHECK(first == host);

	void *all[MAX_RANKS] = {0}, *some[MAX_RANKS] = {0};
	all[me] = some[rank] = (void *)(-1L - me);
	armci_exchange_address(all, ranks);
	armci_exchange_address_grp(some, size, &copy);
	CHECK(all[next] == (void *)(-1L - next) && some[0] == (void *)(-1L - host));

	armcix_mutex_hdl_t set = ARMCIX_Create_mutexes_hdl(2, &copy);
	if (rank == 0)
		ARMCIX_Lock_hdl(set, 1, host);
	armci_msg_group_barrier(&copy);
	CHECK(ARMCIX_Trylock_hdl(set, 1, host) != 0);
	for (int i = 0; i < 20; i++) {
		while (ARMCIX_Trylock_hdl(set, 0, host))
			ARMCIX_Progress();
		ARMCI_PutValueDouble(ARMCI_GetValueDouble(table[host], host) + 1, table[host], host);
		ARMCIX_Unlock_hdl(set, 0, host);
	}
	ARMCI_GroupFence(&copy);
	ARMCIX_Destroy_mutexes_hdl(set);
	CHECK(rank != 0 || mine[0] == 20 * size);
	ARMCI_Group_free(&copy);
	ARMCI_Group_free(&half);
}

// Parts come and go in no order, and each must be found.
static void many_allocations(void)
{
	enum { count = 307 };
	static int *parts[count][MAX_RANKS];
	for (int i = 0; i < count; i++) {
		ARMCI_Malloc((void **)parts[i], 4 + i % 5 * 1000);
		*parts[i][me] = i;
	}
	ARMCI_Barrier();
	for (int i = 0; i < count; i++) {
		for (int later = i; later < count; later += 37)
			CHECK(ARMCI_GetValueInt(parts[later * 101 % count][next], next) == later * 101 % count);
		ARMCI_Free(parts[i * 101 % count][me]);
	}
}

int main(int argc, char **argv)
{
	armci_msg_init(&argc, &argv);
	ARMCI_Init();
	find_neighbours();
	CHECK(ARMCI_Malloc((void **)table, N * 8) == 0);
	mine = table[me];
	theirs = table[next];
	void (*parts[])(void) = {
		reference_forms, backwards, overlapping, unaligned, same_bits, notifications, own_memory, walk, within_a_domain, extensions,
		many_allocations,
	};
	for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
		reset();
		parts[i]();
	}
	ARMCI_Finalize();
	armci_msg_finalize();
	return passed();
}
