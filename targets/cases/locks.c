/* Threads that wait for each other in rarer ways than those of waits.c, and healthy twins. */
#include "stall.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

pthread_mutex_t backend_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold_one;

THREAD(ask_in_turn)
{
	for (;;) {
		pthread_mutex_lock(&backend_lock);
		poll(NULL, 0, 400);
		pthread_mutex_unlock(&backend_lock);
		usleep(1000);
	}
	return NULL;
}

/* Each holder of the lock sits out a timeout. */
static void crawl(void)
{
	start_many(4, ask_in_turn);
}

struct account {
	long balance;
	pthread_mutex_t guard;
} *accounts[2];

THREAD(move_money)
{
	struct account *from = accounts[(long) argument], *to = accounts[!argument];

	pthread_mutex_lock(&from->guard);
	pthread_barrier_wait(&both_hold_one);
	sink = pthread_mutex_lock(&to->guard);
	return NULL;
}

SEPARATE static int try_account(struct account *account)
{
	return pthread_mutex_trylock(&account->guard) == 0;
}

THREAD(try_to_move_money)
{
	struct account *from = accounts[(long) argument], *to = accounts[!argument];

	pthread_mutex_lock(&from->guard);
	pthread_barrier_wait(&both_hold_one);
	while (pthread_mutex_trylock(&to->guard))
		usleep(500);
	return NULL;
}

THREAD(try_through_wrapper)
{
	struct account *from = accounts[(long) argument], *to = accounts[!argument];

	pthread_mutex_lock(&from->guard);
	pthread_barrier_wait(&both_hold_one);
	while (!try_account(to))
		usleep(500);
	return NULL;
}

static void cross_accounts(void *(*move)(void *), int robustness)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setrobust(&attributes, robustness);
	pthread_barrier_init(&both_hold_one, NULL, 2);
	for (int i = 0; i < 2; i++) {
		accounts[i] = calloc(1, sizeof(struct account));
		pthread_mutex_init(&accounts[i]->guard, &attributes);
	}
	start(move, (void *) 0);
	start(move, (void *) 1);
	idle();
}

static void robust(void)
{
	cross_accounts(move_money, PTHREAD_MUTEX_ROBUST);
}

static void heap_trylock(void)
{
	cross_accounts(try_to_move_money, PTHREAD_MUTEX_STALLED);
}

static void wrapped_trylock(void)
{
	cross_accounts(try_through_wrapper, PTHREAD_MUTEX_STALLED);
}

pthread_rwlock_t table_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

THREAD(update_table)
{
	sink = pthread_rwlock_wrlock(&table_lock);
	return NULL;
}

/* A reader asks again, behind a writer that is preferred. */
static void read_twice(void)
{
	pthread_rwlock_rdlock(&table_lock);
	start(update_table, NULL);
	idle();
	sink = pthread_rwlock_rdlock(&table_lock);
}

pthread_mutex_t reply_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t reply_came = PTHREAD_COND_INITIALIZER;
int has_reply;

THREAD(await_reply)
{
	pthread_mutex_lock(&reply_lock);
	while (!has_reply)
		pthread_cond_wait(&reply_came, &reply_lock);
	pthread_mutex_unlock(&reply_lock);
	return NULL;
}

static void reply(void)
{
	pthread_mutex_lock(&reply_lock);
	has_reply = 1;
	pthread_cond_signal(&reply_came);
	pthread_mutex_unlock(&reply_lock);
}

/* Of three, it wakes one. The others sleep on, although on a condition with a past their futex has changed. */
static void signal_one(pthread_t *waiters)
{
	pthread_t earlier = start(await_reply, NULL);

	settle();
	reply();
	pthread_join(earlier, NULL);
	has_reply = 0;
	for (int i = 0; i < 3; i++)
		waiters[i] = start(await_reply, NULL);
	settle();
	reply();
	settle();
	ready();
}

static void no_broadcast(void)
{
	pthread_t waiters[3];

	signal_one(waiters);
	for (int i = 0; i < 3; i++)
		pthread_join(waiters[i], NULL);
}

static void no_broadcast_ok(void)
{
	pthread_t waiters[3];
	int listener = listen_locally();

	for (signal_one(waiters); close(accept(listener, NULL, NULL)) == 0;)
		pthread_cond_signal(&reply_came);
}

/* As std::future waits: on a futex that is not marked as private. */
SEPARATE static void await_promise(int *is_kept)
{
	for (ready(); !*is_kept;)
		syscall(SYS_futex, is_kept, FUTEX_WAIT, 0, NULL);
}

static void promise(void)
{
	await_promise(calloc(1, sizeof(int)));
}

/* Another process may keep it. */
static void promise_ok(void)
{
	int *is_kept = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (!fork_tied())
		rest();
	await_promise(is_kept);
}

/* Named as C++ names db::cache_lock. */
pthread_mutex_t cache_lock __asm__("_ZN2db10cache_lockE") = PTHREAD_MUTEX_INITIALIZER;

THREAD(keep_cache)
{
	pthread_mutex_lock(&cache_lock);
	for (;;)
		sleep(100);
	return NULL;
}

static void mangled_lock(void)
{
	start_many(2, keep_cache);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "crawl", crawl },
		{ "robust", robust },
		{ "heap-trylock", heap_trylock },
		{ "wrapped-trylock", wrapped_trylock },
		{ "read-twice", read_twice },
		{ "no-broadcast", no_broadcast },
		{ "no-broadcast-ok", no_broadcast_ok },
		{ "promise", promise },
		{ "promise-ok", promise_ok },
		{ "mangled-lock", mangled_lock },
		{ NULL, NULL },
	};

	return run_mode(modes, argc, argv);
}
