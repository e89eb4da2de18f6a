// Groups' communicators, which Global Arrays uses. MPI is only ever called on the program's own thread.
#include <sys/ioctl.h>
#include <unistd.h>

#include "../entry.h"

_Static_assert(sizeof(ARMCI_Group) == 2 * sizeof(MPI_Comm) + 24, "as Global Arrays was compiled");

// A copy of what ARMCI_Init_mpi_comm was given, or MPI_COMM_NULL if the job is MPI_COMM_WORLD.
static MPI_Comm chosen = MPI_COMM_NULL;
static bool started_here;

static bool running(void)
{
	int started, ended;
	MPI_Initialized(&started);
	MPI_Finalized(&ended);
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

ENTRY(int, Init_mpi_comm, MPI_Comm comm)
{
	if (!running() || comm == MPI_COMM_NULL)
		armci_fail(CALLER, "MPI is not running, or the communicator is MPI_COMM_NULL");
	int likeness = MPI_IDENT;
	if (yonder_armci.size == 0)
		MPI(Comm_dup, comm, &chosen);
	else
		MPI(Comm_compare, comm, job(), &likeness);
	if (likeness != MPI_IDENT && likeness != MPI_CONGRUENT)
		armci_fail(CALLER, "a process joins one job in its life, and this one has joined other ranks");
	struct yonder_ranks ranks = {.allgather = allgather};
	armci_mpi_place(&ranks.rank, &ranks.size);
	armci_init(CALLER, &ranks);
	return 0;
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
