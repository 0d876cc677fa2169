/*
 * Locks that threads take one after another. The process stops itself just as one is let go, before the woken thread
 * has run, which is where a stop can find it on a busy host. SIGCONT lets it go on.
 */
#include "stall.h"

#include <sched.h>

pthread_mutex_t backend_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
static void (*while_holding)(void);
static int uses_rwlock, grabs_again, listener, backend;

static inline __attribute__((always_inline)) void take(void)
{
	uses_rwlock ? pthread_rwlock_wrlock(&table_lock) : pthread_mutex_lock(&backend_lock);
}

static inline __attribute__((always_inline)) void let_go(void)
{
	uses_rwlock ? pthread_rwlock_unlock(&table_lock) : pthread_mutex_unlock(&backend_lock);
}

THREAD(ask_in_turn)
{
	for (;;) {
		take();
		while_holding();
		let_go();
		usleep(1000);
	}
	return NULL;
}

/* On one processor and under SCHED_BATCH, a thread that is woken does not run until its waker sleeps. */
static void stop_at_handover(int waiters, void (*work)(void))
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	CHECK(!sched_setaffinity(0, sizeof(one), &one));
	CHECK(!sched_setscheduler(0, SCHED_BATCH, &(struct sched_param) { 0 }));
	while_holding = work;
	take();
	start_many(waiters, ask_in_turn);
	settle();
	let_go();
	if (grabs_again)
		take();
	raise(SIGSTOP);
	if (grabs_again) {
		work();
		let_go();
	}
}

static void sit_out_timeout(void)
{
	poll(NULL, 0, 400);
}

static void answer_slowly(int connection)
{
	for (char byte; read(connection, &byte, 1) == 1; sink = write(connection, &byte, 1))
		sit_out_timeout();
}

static void ask_backend(void)
{
	char byte = '?';

	CHECK(write(backend, &byte, 1) == 1);
	sink = read(backend, &byte, 1);
}

static void compute(void)
{
	for (;;)
		sink = 0;
}

static void await_client(void)
{
	close(accept(listener, NULL, NULL));
}

static void be_quick(void)
{
	usleep(500);
}

static void crawl(void)
{
	stop_at_handover(4, sit_out_timeout);
}

static void crawl_of_two(void)
{
	stop_at_handover(1, sit_out_timeout);
	usleep(1000);
	ask_in_turn(NULL);
}

static void crawl_again(void)
{
	grabs_again = 1;
	crawl();
}

static void crawl_of_writers(void)
{
	uses_rwlock = 1;
	crawl();
}

static void slow_backend(void)
{
	backend = connect_to_child(answer_slowly);
	stop_at_handover(4, ask_backend);
}

static void kept(void)
{
	stop_at_handover(4, compute);
}

static void turns_ok(void)
{
	listener = listen_locally();
	stop_at_handover(4, await_client);
}

static void quick_ok(void)
{
	stop_at_handover(4, be_quick);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "crawl", crawl },
		{ "crawl-of-two", crawl_of_two },
		{ "crawl-again", crawl_again },
		{ "crawl-of-writers", crawl_of_writers },
		{ "slow-backend", slow_backend },
		{ "kept", kept },
		{ "turns-ok", turns_ok },
		{ "quick-ok", quick_ok },
		{ NULL, NULL },
	};

	return run_mode(modes, argc, argv);
}
