/* A daemon that starts programs as HTCondor does. The child of clone loses a block of its heap; that of fork, of a copy. */
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

#include "sample.h"

static void *volatile last;

static void __attribute__((noinline, noclone)) lose_in_shared_child(void)
{
	last = strcpy(malloc(200), "shared");
	last = NULL;
}

static void __attribute__((noinline, noclone)) lose_in_forked_child(void)
{
	last = strcpy(malloc(200), "forked");
	last = NULL;
}

static int run_program(void *shares)
{
	shares ? lose_in_shared_child() : lose_in_forked_child();
	execl("/bin/true", "true", NULL);
	_exit(1);
}

int main(void)
{
	static char stack[1 << 16] __attribute__((aligned(16)));
	int status = 0;

	for (int round = 0; !status; round++, usleep(20000)) {
		/* It waits, so as to be the last to take the address that the other child is about to. */
		pid_t forked = fork();

		if (!forked) {
			usleep(5000);
			run_program(NULL);
		}
		waitpid(clone(run_program, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, stack), &status, 0);
		waitpid(forked, status ? NULL : &status, 0);
		if (round == 10)
			sample_ready();
	}
	return 1;
}
