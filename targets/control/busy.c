/*
 * A daemon that does all that makes breakpoints hard: it allocates from several threads, starts threads and
 * children, and takes signals both in sigwait and in handlers.
 *
 * Switches: lose, keep (a record of RECORD bytes each round, lost or retained), workers=N (threads that allocate
 * and free records of the same size), pause=US (between their rounds), spawn (threads and children too),
 * forkers=N (threads that only start children), churn (a thread that only allocates and frees another size),
 * variety (loses a record from each allocating function, and aborts if one misbehaves).
 * Commands: `count`, `dlopen`, `exec`, `crash`, `exit`.
 */
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <time.h>

#include "../sample.h"

#define RECORD 200
#define KEEP_APART __attribute__((noipa))

struct record {
	struct record *next;
	char rest[RECORD - sizeof(void *)];
};

struct record *history;
static atomic_long signals[NSIG], rounds, children, failed_children, stalled_us;
static long pause_us, loses, keeps, spawns, varies;
static sigset_t awaited;

KEEP_APART static struct record *new_record(void)
{
	struct record *record = malloc(sizeof(*record));

	memset(record, 0, sizeof(*record));
	__asm__ volatile("" : : "r"(record) : "memory");
	return record;
}

KEEP_APART static void lose_record(void)
{
	new_record()->rest[0] = 1;
}

KEEP_APART static void keep_record(void)
{
	struct record *record = new_record();

	record->next = history;
	history = record;
}

KEEP_APART static void require(int holds, void *block)
{
	if (!holds || malloc_usable_size(block) < RECORD)
		abort();
	memset(block, 0, RECORD);
}

KEEP_APART static void lose_variety(void)
{
	static const char zeros[RECORD];
	void *block = calloc(RECORD / 8, 8);

	require(!memcmp(block, zeros, RECORD), block);
	block = realloc(strdup("contents"), RECORD);
	require(!strcmp(block, "contents"), block);
	block = memalign(64, RECORD);
	require(!((size_t)block % 64), block);
	if (posix_memalign(&block, 64, RECORD))
		abort();
	require(!((size_t)block % 64), block);
}

static long microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000L + now.tv_nsec / 1000;
}

KEEP_APART static void *borrow_record(void *unused)
{
	free(new_record());
	rounds++;
	return unused;
}

static void *work(void *unused)
{
	for (;;) {
		long began = microseconds();

		borrow_record(NULL);
		stalled_us += microseconds() - began;
		if (pause_us)
			usleep(pause_us);
	}
	return unused;
}

static void *churn(void *unused)
{
	for (;;) {
		void *volatile block = malloc(RECORD / 8);

		free(block);
	}
	return unused;
}

static void run_child(void)
{
	int status;
	pid_t child = fork();

	if (!child) {
		borrow_record(NULL); /* dies here if it has inherited a breakpoint */
		_exit(0);
	}
	while (waitpid(child, &status, 0) < 0)
		continue;
	children++;
	failed_children += status != 0;
}

static void *run_children(void *unused)
{
	for (;;)
		run_child();
	return unused;
}

static void spawn(void)
{
	pthread_t thread;

	run_child();
	pthread_create(&thread, NULL, borrow_record, NULL);
	pthread_join(thread, NULL);
}

static void *serve(void *unused)
{
	for (;;) {
		borrow_record(NULL); /* its block is the next to be lost or kept */
		if (loses)
			lose_record();
		if (keeps)
			keep_record();
		if (varies)
			lose_variety();
		if (spawns)
			spawn();
		usleep(10000);
	}
	return unused;
}

static void count_signal(int number)
{
	signals[number]++;
}

static void *await_signals(void *unused)
{
	for (int number; !sigwait(&awaited, &number);)
		count_signal(number);
	return unused;
}

static void obey(const char *command)
{
	if (!strcmp(command, "dlopen"))
		dlclose(dlopen("libm.so.6", RTLD_NOW));
	else if (!strcmp(command, "exec"))
		execl("/proc/self/exe", "busy", "lose", NULL);
	else if (!strcmp(command, "crash"))
		raise(SIGSEGV);
	else if (!strcmp(command, "exit"))
		_exit(0);
}

int main(int argc, char **argv)
{
	pthread_t thread;

	(void)argc;
	loses = sample_switch(argv, "lose", 0);
	keeps = sample_switch(argv, "keep", 0);
	varies = sample_switch(argv, "variety", 0);
	spawns = sample_switch(argv, "spawn", 0);
	pause_us = sample_switch(argv, "pause", 10000);
	sigaddset(&awaited, SIGINT);
	sigaddset(&awaited, SIGTERM);
	sigaddset(&awaited, SIGHUP);
	pthread_sigmask(SIG_BLOCK, &awaited, NULL);
	signal(SIGUSR1, count_signal);
	signal(SIGRTMIN, count_signal);
	for (int i = 0; loses && i < 20; i++)
		lose_record();
	for (int i = 0; keeps && i < 20; i++)
		keep_record();
	pthread_create(&thread, NULL, await_signals, NULL);
	pthread_create(&thread, NULL, serve, NULL);
	for (long workers = sample_switch(argv, "workers", 0); workers; workers--)
		pthread_create(&thread, NULL, work, NULL);
	if (sample_switch(argv, "churn", 0))
		pthread_create(&thread, NULL, churn, NULL);
	for (long forkers = sample_switch(argv, "forkers", 0); forkers; forkers--)
		pthread_create(&thread, NULL, run_children, NULL);
	for (;;) {
		printf("SIGINT=%ld\nSIGTERM=%ld\nSIGHUP=%ld\nSIGUSR1=%ld\nSIGRTMIN=%ld\n", signals[SIGINT], signals[SIGTERM],
		       signals[SIGHUP], signals[SIGUSR1], signals[SIGRTMIN]);
		printf("rounds=%ld\nchildren=%ld\nfailed_children=%ld\nstalled_us=%ld\n", rounds, children,
		       failed_children, stalled_us);
		sample_ready();
		obey(sample_command());
	}
}
