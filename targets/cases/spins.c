/* Loops that get nowhere, and healthy twins. */
#include "stall.h"

#include <sys/wait.h>

/* As a step daemon does whose task's status was discarded. */
SEPARATE static void wait_for_all_tasks(void)
{
	ready();
	for (int ended = 0; ended < 1;)
		ended += wait3(NULL, 0, NULL) > 0;
}

/* A closed connection stays in the poll set. */
static void poll_closed(void)
{
	int ends[2];
	char byte;

	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
	close(ends[1]);
	ready();
	for (struct pollfd input = { ends[0], POLLIN, 0 }; poll(&input, 1, -1);)
		sink = recv(ends[0], &byte, 1, 0);
}

unsigned long tasks_done;

SEPARATE static void compute(void)
{
	for (int i = 0; i < 100000; i++)
		sink += i;
}

THREAD(computing_worker)
{
	for (;; tasks_done++)
		compute();
	return NULL;
}

/* It never sleeps, and finishes task after task. */
static void compute_ok(void)
{
	start_many(1, computing_worker);
}

/* It takes end of file for "no data yet", and is so seldom in its nap that a few looks miss that. */
static void poll_and_count(void)
{
	int ends[2];
	char byte;

	CHECK(pipe(ends) == 0);
	close(ends[1]);
	for (ready(); read(ends[0], &byte, 1) < 1; usleep(1))
		for (int i = 0; i < 200 * 1000; i++)
			sink = i;
}

/* It counts its tries, which is no progress. */
THREAD(try_and_count)
{
	int ends[2];
	char byte;

	CHECK(pipe2(ends, O_NONBLOCK) == 0);
	while (read(ends[0], &byte, 1) < 0)
		sink++;
	return NULL;
}

static void busy_wait(void)
{
	start_many(1, try_and_count);
}

static void poll_ok(void)
{
	int ends[2];
	char byte;

	CHECK(pipe2(ends, O_NONBLOCK) == 0);
	for (ready(); read(ends[0], &byte, 1) < 0;)
		usleep(1000);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "no-children", wait_for_all_tasks },
		{ "poll-closed", poll_closed },
		{ "poll-and-count", poll_and_count },
		{ "busy-wait", busy_wait },
		{ "compute-ok", compute_ok },
		{ "poll-ok", poll_ok },
		{ NULL, NULL },
	};

	return run_mode(modes, argc, argv);
}
