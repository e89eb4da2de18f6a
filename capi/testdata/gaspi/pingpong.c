// Prints the nanoseconds of half a round trip of 8 notified bytes. pingpong/main.go is its twin.
#include <time.h>

#include "check.h"

static void bounce(long *m, long trips)
{
	for (long i = 0; i < trips; i++) {
		m[0] = i;
		if (me == 1)
			await(0, 0);
		OK(gaspi_write_notify(0, 0, next, 0, 128, 8, 0, 1, 0, GASPI_BLOCK));
		OK(gaspi_wait(0, GASPI_BLOCK));
		if (me == 0)
			await(0, 0);
	}
	CHECK(m[16] == trips - 1);
}

static double now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1e9 + t.tv_nsec;
}

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	long trips = atol(argv[1]);
	start();
	long *m = create(0, 256);
	bounce(m, trips / 10);
	barrier();
	double began = now();
	bounce(m, trips);
	if (me == 0)
		printf("%f\n", (now() - began) / trips / 2);
}
