// Groups and domains.
#include <stdlib.h>

#include "entry.h"

static void require_running(const char *caller)
{
	if (!YONDER_LOAD(yonder_armci.peers))
		armci_fail(caller, "ARMCI is not running: call ARMCI_Init first");
}

static void *zeros(const char *caller, long n, size_t size)
{
	void *list = calloc((size_t)n + 1, size);
	if (!list)
		armci_fail(caller, "there is no memory for a list of %ld ranks", n);
	return list;
}

static void create(const char *caller, int n, int *ranks, ARMCI_Group *created, long parent)
{
	if (n < 0 || (n > 0 && !ranks) || !created)
		armci_fail(caller, "the number of ranks is negative, or a pointer is NULL");
	int *members = zeros(caller, n, sizeof *members);
	for (int i = 0; i < n; i++)
		members[i] = ranks[i];
	*created = (ARMCI_Group){.size = n};
	check_for(caller, yonder_armci_group_create(parent, members, n, &created->id, &created->rank));
	armci_mpi_open_group(created, members);
	free(members);
}

ENTRY(void, Group_create, int n, int *ranks, ARMCI_Group *created)
{
	create(CALLER, n, ranks, created, armci_default_group.id);
}

ENTRY(void, Group_create_child, int n, int *ranks, ARMCI_Group *created, ARMCI_Group *parent)
{
	create(CALLER, n, ranks, created, GROUP_ID(parent));
}

static void create_run(const char *caller, int first, int n, ARMCI_Group *created, long parent)
{
	int *ranks = zeros(caller, n < 0 ? 0 : n, sizeof *ranks);
	for (int i = 0; i < n; i++)
		ranks[i] = (int)((unsigned)first + (unsigned)i);
	create(caller, n, ranks, created, parent);
	free(ranks);
}

int ARMCIX_Group_dup(ARMCI_Group *parent, ARMCI_Group *created)
{
	REQUIRE(parent);
	create_run(CALLER, 0, (int)parent->size, created, parent->id);
	return 0;
}

int ARMCIX_Group_split(ARMCI_Group *parent, int color, int key, ARMCI_Group *created)
{
	REQUIRE(parent);
	require_running(CALLER);
	int n, *ranks = zeros(CALLER, yonder_armci.size, sizeof *ranks);
	CHECK(yonder_armci_group_split(parent->id, color, key, ranks, &n));
	create(CALLER, n, ranks, created, parent->id);
	free(ranks);
	return 0;
}

void armci_grp_clus_brdcst(void *buffer, int bytes, int first, int count, ARMCI_Group *group)
{
	ARMCI_Group run;
	create_run(CALLER, first, count, &run, GROUP_ID(group));
	if (run.rank >= 0)
		CHECK(yonder_armci_broadcast(run.id, SCOPE_ALL, buffer, bytes, PARMCI_Absolute_id(&run, 0)));
	PARMCI_Group_free(&run);
}

ENTRY(void, Group_free, ARMCI_Group *group)
{
	if (GROUP_ID(group) == YONDER_ARMCI_WORLD)
		return;
	// After ARMCI_Finalize only the communicator is left.
	if (YONDER_LOAD(yonder_armci.peers))
		CHECK(yonder_armci_group_free(group->id));
	armci_mpi_close_group(group);
	if (armci_default_group.id == group->id)
		armci_default_group = armci_world;
}

ENTRY(void, Group_get_world, ARMCI_Group *group)
{
	REQUIRE(group);
	require_running(CALLER);
	*group = armci_world;
}

ENTRY(void, Group_get_default, ARMCI_Group *group)
{
	REQUIRE(group);
	require_running(CALLER);
	*group = armci_default_group;
}

ENTRY(void, Group_set_default, ARMCI_Group *group)
{
	REQUIRE(group);
	require_running(CALLER);
	armci_default_group = *group;
}

ENTRY(int, Group_rank, ARMCI_Group *group, int *rank)
{
	REQUIRE(group), REQUIRE(rank);
	*rank = (int)group->rank;
	return *rank < 0 ? -1 : 0;
}

ENTRY(void, Group_size, ARMCI_Group *group, int *size)
{
	REQUIRE(group), REQUIRE(size);
	*size = (int)group->size;
}

ENTRY(int, Absolute_id, ARMCI_Group *group, int rank)
{
	if (GROUP_ID(group) != YONDER_ARMCI_WORLD || (unsigned)rank >= yonder_armci.size)
		CHECK(yonder_armci_absolute_id(group->id, &rank));
	return rank;
}

static int ask(const char *caller, armci_domain_t kind, int question, int subject, int local_rank)
{
	int answer = -1;
	if (kind == ARMCI_DOMAIN_SMP)
		check_for(caller, yonder_armci_domain(question, subject, local_rank, &answer));
	return answer;
}

int armci_domain_count(armci_domain_t kind)
{
	return ask(CALLER, kind, YONDER_ARMCI_DOMAIN_COUNT, 0, 0);
}

int armci_domain_my_id(armci_domain_t kind)
{
	return ask(CALLER, kind, YONDER_ARMCI_DOMAIN_OF_RANK, (int)yonder_armci.rank, 0);
}

int armci_domain_id(armci_domain_t kind, int proc)
{
	return ask(CALLER, kind, YONDER_ARMCI_DOMAIN_OF_RANK, proc, 0);
}

int armci_domain_nprocs(armci_domain_t kind, int id)
{
	return ask(CALLER, kind, YONDER_ARMCI_DOMAIN_SIZE, id, 0);
}

int armci_domain_glob_proc_id(armci_domain_t kind, int id, int local_rank)
{
	return ask(CALLER, kind, YONDER_ARMCI_DOMAIN_MEMBER, id, local_rank);
}

// Global Arrays asks this for each transfer, so it does not enter Go.
ENTRY(int, Same_node, int proc)
{
	require_running(CALLER);
	return proc >= yonder_armci.domain_first && proc < yonder_armci.domain_first + yonder_armci.domain_size;
}

int armci_sameclusnode(int proc) __attribute__((alias("PARMCI_Same_node")));

int armci_domain_same_id(armci_domain_t kind, int proc)
{
	return kind == ARMCI_DOMAIN_SMP ? PARMCI_Same_node(proc) : -1;
}
