// Global Arrays on libarmci.
#include <ga.h>
#include <macdecls.h>

#include "check.h"

enum { N = 24 };

static int first[] = {0, 0}, last[] = {N - 1, N - 1}, extent[] = {N, N}, row = N;
static double got[N][N];

static double element(int i, int j)
{
	return (i * N + j) % 17 - 8;
}

static void fill(int array)
{
	// Rows are dealt out in turn, so most go to other ranks.
	for (int i = me; i < N; i += ranks) {
		for (int j = 0; j < N; j++)
			got[0][j] = element(i, j);
		NGA_Put(array, (int[]){i, 0}, (int[]){i, N - 1}, got, &row);
	}
	GA_Sync();
}

#define EXPECT(array, value) \
	do { \
		NGA_Get(array, first, last, got, &row); \
		for (int i = 0; i < N; i++) \
			for (int j = 0; j < N; j++) \
				CHECK(got[i][j] == (value)); \
		GA_Sync(); \
	} while (0)

static void put_get_accumulate(int a)
{
	fill(a);
	EXPECT(a, element(i, j));
	double scale = 2;
	ga_nbhdl_t handle;
	NGA_Acc(a, first, last, got, &row, &scale);
	NGA_NbAcc(a, first, last, got, &row, &scale, &handle);
	NGA_NbWait(&handle);
	GA_Sync();
	EXPECT(a, (1 + 4 * ranks) * element(i, j));
}

// Rank r writes the diagonal that lies r to the right of the main one.
static void scatter_gather(int a)
{
	int index[N][2], *indices[N];
	double values[N], scale = 1;
	for (int i = 0; i < N; i++) {
		indices[i] = index[i];
		index[i][0] = i;
		index[i][1] = (i + me) % N;
		values[i] = i + 1;
	}
	GA_Zero(a);
	NGA_Scatter(a, values, indices, N);
	NGA_Scatter_acc(a, values, indices, N, &scale);
	GA_Sync();
	NGA_Gather(a, values, indices, N);
	for (int i = 0; i < N; i++)
		CHECK(values[i] == 2 * (i + 1));
	EXPECT(a, (j - i + N) % N < ranks ? 2 * (i + 1) : 0);
}

static double product(int i, int j)
{
	double sum = 0;
	for (int k = 0; k < N; k++)
		sum += element(i, k) * element(j, k);
	return sum;
}

static void multiply(int a)
{
	int c = GA_Duplicate(a, "product");
	fill(a);
	GA_Dgemm('n', 't', N, N, N, 1, a, a, 0, c);
	EXPECT(c, product(i, j));
	double trace = 0, largest;
	for (int i = 0; i < N; i++)
		trace += product(i, i);
	CHECK(GA_Ddot(a, a) == trace);
	int where[2];
	NGA_Select_elem(a, "max", &largest, where);
	CHECK(largest == 8 && element(where[0], where[1]) == 8);
	GA_Destroy(c);
}

static void ghost_cells(void)
{
	int a = NGA_Create_ghosts(C_DBL, 2, extent, (int[]){1, 1}, "ghosts", NULL), low[2], high[2], size[2], pitch;
	double *local;
	fill(a);
	GA_Update_ghosts(a);
	NGA_Distribution(a, me, low, high);
	NGA_Access_ghosts(a, size, &local, &pitch);
	CHECK(size[0] == high[0] - low[0] + 3 && size[1] == high[1] - low[1] + 3);
	for (int i = 0; i < size[0]; i++)
		for (int j = 0; j < size[1]; j++)
			CHECK(local[i * pitch + j] == element((low[0] + i + N - 1) % N, (low[1] + j + N - 1) % N));
	NGA_Release_ghosts(a);
	GA_Destroy(a);
}

// Every ticket is drawn once, and no locked increment is lost.
static void counters_and_locks(void)
{
	enum { ROUNDS = 20 };
	int counters = NGA_Create(C_LONG, 1, &row, "counters", NULL), drawn[MAX_RANKS * ROUNDS] = {0}, at = N - 1;
	long total;
	GA_Zero(counters);
	CHECK(GA_Create_mutexes(ranks));
	for (int i = 0; i < ROUNDS; i++) {
		long ticket = NGA_Read_inc(counters, first, 1);
		CHECK(ticket >= 0 && ticket < ranks * ROUNDS);
		drawn[ticket]++;
		GA_Lock(ranks - 1);
		NGA_Get(counters, &at, &at, &total, NULL);
		total++;
		NGA_Put(counters, &at, &at, &total, NULL);
		GA_Unlock(ranks - 1);
	}
	GA_Igop(drawn, ranks * ROUNDS, "+");
	for (int i = 0; i < ranks * ROUNDS; i++)
		CHECK(drawn[i] == 1);
	GA_Sync();
	NGA_Get(counters, &at, &at, &total, NULL);
	CHECK(total == ranks * ROUNDS);
	CHECK(GA_Destroy_mutexes());
	GA_Destroy(counters);
}

// The even ranks and the odd each have an array.
static void subgroups(void)
{
	int list[MAX_RANKS], n = 0;
	for (int r = me % 2; r < ranks; r += 2)
		list[n++] = r;
	int group = GA_Pgroup_create(list, n), a = NGA_Create_config(C_DBL, 2, extent, "half", NULL, group);
	CHECK(GA_Pgroup_nnodes(group) == n && GA_Pgroup_nodeid(group) == me / 2);
	double mine = me + 1, sum = mine;
	GA_Pgroup_dgop(group, &sum, 1, "+");
	CHECK(sum == n * (n + me % 2));
	GA_Zero(a);
	for (int i = 0; i < N * N; i++)
		got[i / N][i % N] = 1;
	NGA_Acc(a, first, last, got, &row, &mine);
	GA_Pgroup_sync(group);
	EXPECT(a, sum);

	// These two reduce over ARMCI's default group.
	double largest, norm;
	int where[2];
	GA_Pgroup_set_default(group);
	NGA_Select_elem(a, "max", &largest, where);
	GA_Norm1(a, &norm);
	CHECK(largest == sum && norm == N * N * sum);
	// And this spans the job all the same.
	GA_Pgroup_sync(GA_Pgroup_get_world());
	GA_Pgroup_set_default(GA_Pgroup_get_world());
	GA_Destroy(a);
	CHECK(GA_Pgroup_destroy(group));
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	GA_Initialize();
	find_neighbours();
	CHECK(GA_Nodeid() == me && GA_Nnodes() == ranks && MA_init(C_DBL, 1 << 20, 1 << 20));
	int a = NGA_Create(C_DBL, 2, extent, "a", NULL);
	put_get_accumulate(a);
	scatter_gather(a);
	multiply(a);
	GA_Destroy(a);
	ghost_cells();
	counters_and_locks();
	subgroups();
	GA_Terminate();
	MPI_Finalize();
	return passed();
}
