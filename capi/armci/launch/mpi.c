// Groups' communicators, which Global Arrays uses, and MPI's progress. MPI is only ever called on the program's threads.
#include <sys/ioctl.h>
#include <unistd.h>

#include "../entry.h"

_Static_assert(sizeof(ARMCI_Group) == 2 * sizeof(MPI_Comm) + 24, "as Global Arrays was compiled");

// A copy of what ARMCI_Init_mpi_comm was given, or MPI_COMM_NULL if the job is MPI_COMM_WORLD.
static MPI_Comm chosen = MPI_COMM_NULL;
static bool started_here;
static int thread_level;

static bool running(void)
{
	int started, ended;
	PMPI_Initialized(&started);
	PMPI_Finalized(&ended);
	return started && !ended;
}

static MPI_Comm job(void)
{
	return chosen == MPI_COMM_NULL ? MPI_COMM_WORLD : chosen;
}

// The program may have told MPI to return its errors.
static void check_mpi(const char *call, int code)
{
	char text[MPI_MAX_ERROR_STRING] = "";
	int length;
	if (code != MPI_SUCCESS) {
		MPI_Error_string(code, text, &length);
		armci_fail(call, "%s", text);
	}
}

#define MPI(call, ...) check_mpi("MPI_" #call, MPI_##call(__VA_ARGS__))

static int allgather(void *context, void *all, const void *mine, int size)
{
	(void)context;
	return MPI_Allgather(mine, size, MPI_BYTE, all, size, MPI_BYTE, chosen);
}

static bool same_ranks(MPI_Comm a, MPI_Comm b)
{
	int likeness;
	MPI(Comm_compare, a, b, &likeness);
	return likeness == MPI_IDENT || likeness == MPI_CONGRUENT;
}

struct yonder_ranks *armci_mpi_choose(const char *caller, const void *pointer, bool starting)
{
	static struct yonder_ranks ranks = {.allgather = allgather};
	if (starting && running()) {
		MPI(Query_thread, &thread_level);
		yonder_armci.progress = armci_mpi_progress;
	}
	if (!pointer)
		return NULL;
	MPI_Comm comm = *(const MPI_Comm *)pointer;
	if (!running() || comm == MPI_COMM_NULL)
		armci_fail(caller, "MPI is not running, or the communicator is MPI_COMM_NULL");
	if (same_ranks(comm, job()))
		return NULL;
	if (!starting)
		armci_fail(caller, "ARMCI is running on other ranks: finalize it first");
	MPI(Comm_dup, comm, &chosen);
	armci_mpi_place(&ranks.rank, &ranks.size);
	return &ranks;
}

void armci_mpi_forget_choice(void)
{
	if (chosen == MPI_COMM_NULL)
		return;
	if (running())
		MPI(Comm_free, &chosen);
	chosen = MPI_COMM_NULL;
	yonder_armci.size = 0;
}

ENTRY(int, Init_mpi_comm, MPI_Comm comm)
{
	armci_init(CALLER, &comm);
	return 0;
}

ENTRY(int, Init_thread_comm, int level, MPI_Comm comm)
{
	(void)level;
	armci_init(CALLER, &comm);
	return 0;
}

static bool may_call_mpi(bool in_collective)
{
	int is_main = 0;
	if (!yonder_armci.progress || !running())
		return false;
	if (thread_level == MPI_THREAD_MULTIPLE)
		return true;
	return thread_level == MPI_THREAD_SERIALIZED ? in_collective : PMPI_Is_thread_main(&is_main) == MPI_SUCCESS && is_main;
}

// A probe that finds nothing turns MPI's engine once, and a long message takes many turns.
void armci_mpi_progress(bool in_collective)
{
	enum { turns = 16, unlikely_tag = 32749 };
	int found;
	if (may_call_mpi(in_collective))
		for (int i = 0; i < turns; i++)
			PMPI_Iprobe(MPI_ANY_SOURCE, unlikely_tag, job(), &found, MPI_STATUS_IGNORE);
}

void armci_mpi_init(int *argc, char ***argv)
{
	int started;
	MPI_Initialized(&started);
	if (!started) {
		MPI(Init, argc, argv);
		started_here = true;
	}
}

void armci_mpi_finalize(void)
{
	if (started_here && running())
		MPI_Finalize();
}

bool armci_mpi_place(int *rank, int *size)
{
	return running() && MPI_Comm_rank(job(), rank) == MPI_SUCCESS && MPI_Comm_size(job(), size) == MPI_SUCCESS;
}

void armci_mpi_open_world(ARMCI_Group *world)
{
	world->comm = MPI_COMM_NULL;
	if (running())
		MPI(Comm_dup, job(), &world->comm);
}

void armci_mpi_open_group(ARMCI_Group *group, const int *members)
{
	group->comm = MPI_COMM_NULL;
	if (group->rank < 0 || armci_world.comm == MPI_COMM_NULL || !running())
		return;
	MPI_Group all, some;
	MPI(Comm_group, armci_world.comm, &all);
	MPI(Group_incl, all, (int)group->size, members, &some);
	MPI(Comm_create_group, armci_world.comm, some, 0, &group->comm);
	MPI(Group_free, &some);
	MPI(Group_free, &all);
}

void armci_mpi_close_group(ARMCI_Group *group)
{
	if (group->comm != MPI_COMM_NULL && running())
		MPI(Comm_free, &group->comm);
}

void armci_mpi_abort(int status)
{
	if (!running())
		return;
	// A launcher that hears of an abort drops the output that it has not read, which says why.
	for (int tries = 0, unread; tries < 1000 && ioctl(STDERR_FILENO, FIONREAD, &unread) == 0 && unread > 0; tries++)
		usleep(100);
	MPI_Abort(job(), status);
}
