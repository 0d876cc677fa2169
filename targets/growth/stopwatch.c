/* Preloaded into any daemon: a thread that keeps, in the file $STOPWATCH, the longest time that it could not run. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void *watch(void *shared)
{
	volatile int64_t *longest_ns = shared;

	for (int64_t before = now_ns(), after;; before = after) {
		usleep(500);
		after = now_ns();
		if (after - before > *longest_ns)
			*longest_ns = after - before;
	}
	return NULL;
}

__attribute__((constructor)) static void start(void)
{
	const char *path = getenv("STOPWATCH");
	int file = path ? open(path, O_RDWR) : -1;
	sigset_t all, before;
	pthread_t thread;

	if (file < 0)
		return;
	unsetenv("STOPWATCH");
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_create(&thread, NULL, watch, mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	close(file);
}
