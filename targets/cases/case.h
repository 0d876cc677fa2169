/* What the sample programs share. Each runs the mode that its argument names, and prints "ready" in that state. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* Keeps a function's own frame and arguments when optimising. */
#ifdef __clang__
#define SEPARATE __attribute__((noinline))
#else
#define SEPARATE __attribute__((noipa))
#endif
#define THREAD(name) SEPARATE static void *name(__attribute__((unused)) void *argument)
#define CHECK(condition) ((condition) ? (void) 0 : (perror(#condition), exit(1)))

struct mode {
	const char *name;
	void (*run)(void);
};

static inline void ready(void)
{
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0); /* under Yama, a sibling may then attach */
	puts("ready");
	fflush(stdout);
}

/* Gives the other threads time to reach their waits. */
static inline void settle(void)
{
	usleep(200 * 1000);
}

static inline void rest(void)
{
	for (;;)
		pause();
}

static inline pthread_t start(void *(*run)(void *), void *argument)
{
	pthread_t thread;

	CHECK((errno = pthread_create(&thread, NULL, run, argument)) == 0);
	return thread;
}

/* A fork whose child dies with the parent. */
static inline pid_t fork_tied(void)
{
	pid_t parent = getpid(), child = fork();

	CHECK(child >= 0);
	if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent))
		_exit(1);
	return child;
}

/* Listens on a free loopback port. */
static inline int listen_locally(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	CHECK(bind(listener, (struct sockaddr *) &address, sizeof(address)) == 0 && listen(listener, 128) == 0);
	return listener;
}

static inline int connect_to(int listener)
{
	struct sockaddr_in address;
	socklen_t length = sizeof(address);
	int connection = socket(AF_INET, SOCK_STREAM, 0);

	CHECK(getsockname(listener, (struct sockaddr *) &address, &length) == 0);
	CHECK(connect(connection, (struct sockaddr *) &address, length) == 0);
	return connection;
}

/* A loopback TCP connection whose other end a child process serves. */
static inline int connect_to_child(void (*serve)(int))
{
	int listener = listen_locally(), connection;

	if (fork_tied() == 0) {
		serve(accept(listener, NULL, NULL));
		_exit(0);
	}
	connection = connect_to(listener);
	close(listener);
	return connection;
}

/* Runs the named mode. If that returns, the main thread idles. */
static inline int run_mode(const struct mode *modes, int argc, char **argv)
{
	for (const struct mode *mode = modes; argc > 1 && mode->name; mode++)
		if (strcmp(mode->name, argv[1]) == 0) {
			mode->run();
			rest();
		}
	fprintf(stderr, "usage: %s MODE, which is one of:\n", argv[0]);
	for (const struct mode *mode = modes; mode->name; mode++)
		fprintf(stderr, "  %s\n", mode->name);
	return 2;
}
