/* Shutdowns that never end, and healthy twins. */
#include "stall.h"

/* It got its signal, and waits for a thread that never hears of that. */
static void join_after_signal(void)
{
	pthread_t server;
	sigset_t signals;
	int number;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	server = start(serve, (void *) (long) listen_locally());
	kill(getpid(), SIGTERM);
	sigwait(&signals, &number);
	idle();
	sink = pthread_join(server, NULL);
}

/* The main thread only waits for the one that serves. */
static void join_ok(void)
{
	pthread_t server = start(serve, (void *) (long) listen_locally());

	idle();
	sink = pthread_join(server, NULL);
}

volatile sig_atomic_t shutdown_requested;

static void request_shutdown(__attribute__((unused)) int number)
{
	shutdown_requested = 1;
}

/* The handler has set the flag, and accept() was restarted. */
static void flag_unseen(void)
{
	int listener = listen_locally();

	signal(SIGTERM, request_shutdown);
	raise(SIGTERM);
	ready();
	serve((void *) (long) listener);
}

static void signal_blocked(void)
{
	sigset_t signals;

	sigfillset(&signals);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	kill(getpid(), SIGTERM);
	ready();
}

static void flush_at_exit(void)
{
	ready();
	rest();
}

static void exiting(void)
{
	atexit(flush_at_exit);
	exit(0);
}

SEPARATE static int has_clients(void)
{
	return !sink;
}

static void drain(void)
{
	ready();
	while (has_clients())
		usleep(100000);
}

static void draining(void)
{
	atexit(drain);
	exit(0);
}

static void drain_by_condition(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static pthread_cond_t client_left = PTHREAD_COND_INITIALIZER;
	struct timespec until = { time(NULL), 0 };

	ready();
	pthread_mutex_lock(&lock);
	while (has_clients()) {
		until.tv_sec++;
		pthread_cond_timedwait(&client_left, &lock, &until);
	}
}

static void draining_by_condition(void)
{
	atexit(drain_by_condition);
	exit(0);
}

/* Its event loop looks at the wrong variable. */
static void flag_ignored(void)
{
	signal(SIGTERM, request_shutdown);
	raise(SIGTERM);
	ready();
	while (has_clients())
		poll(NULL, 0, 100);
}

sem_t told_to_end;

static void post_end(__attribute__((unused)) int number)
{
	sem_post(&told_to_end);
}

static void handler_ok(void)
{
	sem_init(&told_to_end, 0, 0);
	signal(SIGTERM, post_end);
	ready();
	sink = sem_wait(&told_to_end);
}

sem_t reply_came;

THREAD(await_reply)
{
	sink = sem_wait(&reply_came);
	return NULL;
}

/* The main thread's wait is in order, and the worker's is not. */
static void handler_and_worker(void)
{
	sem_init(&reply_came, 0, 0);
	start(await_reply, NULL);
	settle();
	handler_ok();
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "join-after-signal", join_after_signal },
		{ "join-ok", join_ok },
		{ "flag-unseen", flag_unseen },
		{ "signal-blocked", signal_blocked },
		{ "exiting", exiting },
		{ "draining", draining },
		{ "draining-by-condition", draining_by_condition },
		{ "draining-ok", drain },
		{ "flag-ignored", flag_ignored },
		{ "handler-ok", handler_ok },
		{ "handler-and-worker", handler_and_worker },
		{ NULL, NULL },
	};

	return run_mode(modes, argc, argv);
}
