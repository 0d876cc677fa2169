/* More ways to be stuck, many of them on another process, and healthy twins. */
#include "case.h"

#include <linux/futex.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

pthread_mutex_t backend_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold_one;
volatile long sink;

static void idle(void)
{
	settle();
	ready();
}

static void start_many(int count, void *(*run)(void *))
{
	while (count--)
		start(run, NULL);
	idle();
}

static void rest(void)
{
	for (;;)
		pause();
}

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

SEPARATE static void reconnect(int port)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = port, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };

	for (;;) {
		int link = socket(AF_INET, SOCK_STREAM, 0);

		sink = connect(link, (struct sockaddr *) &address, sizeof(address));
		close(link);
		usleep(100 * 1000);
	}
}

THREAD(serve)
{
	for (;;)
		close(accept((long) argument, NULL, NULL));
	return NULL;
}

static int port_of(int socket)
{
	struct sockaddr_in address;
	socklen_t length = sizeof(address);

	CHECK(getsockname(socket, (struct sockaddr *) &address, &length) == 0);
	return address.sin_port;
}

/* The port is bound, and nothing listens on it. */
static void refused(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int bound = socket(AF_INET, SOCK_STREAM, 0);

	CHECK(bind(bound, (struct sockaddr *) &address, sizeof(address)) == 0);
	ready();
	reconnect(port_of(bound));
}

/* The server is back, and only errno remembers. */
static void refused_ok(void)
{
	long listener = listen_locally();

	start(serve, (void *) listener);
	ready();
	errno = ECONNREFUSED;
	reconnect(port_of(listener));
}

/* A child holds a lock on the file, and does `then`. */
static int locked_by_child(void (*then)(void))
{
	char path[] = "/tmp/gdbext-lock-XXXXXX";
	int file = mkstemp(path), own = open(path, O_RDWR);

	unlink(path);
	if (fork_tied() == 0) {
		close(own);
		flock(file, LOCK_EX);
		then();
	}
	close(file);
	idle();
	return own;
}

static void file_lock(void)
{
	sink = flock(locked_by_child(rest), LOCK_EX);
}

static void file_lock_retried(void)
{
	int file = locked_by_child(rest);

	while (flock(file, LOCK_EX | LOCK_NB))
		usleep(20 * 1000);
}

static void accept_clients(void)
{
	serve((void *) (long) listen_locally());
}

/* Processes of one server take turns to accept. */
static void file_lock_ok(void)
{
	sink = flock(locked_by_child(accept_clients), LOCK_EX);
}

/* The daemon reads a script's output; the script waits for its own child, which does `last`. */
static void run_script(void (*last)(void))
{
	int ends[2];
	char byte;

	CHECK(pipe(ends) == 0);
	if (fork_tied() == 0) {
		prctl(PR_SET_NAME, "epilog");
		if (fork_tied() == 0) {
			close(ends[1]);
			prctl(PR_SET_NAME, "cleanup");
			last();
		}
		_exit(wait(NULL) < 0);
	}
	close(ends[1]);
	idle();
	sink = read(ends[0], &byte, 1);
}

static void stop(void)
{
	raise(SIGSTOP);
}

/* Until its child ends, the kernel keeps it in the state of a process whose file server is gone. */
static void sleep_deeply(void)
{
	if (!vfork()) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		pause();
	}
}

static void script_stopped(void)
{
	run_script(stop);
}

static void take_backend_lock(void)
{
	pthread_mutex_lock(&backend_lock);
}

/* The child has a copy of the lock, and nobody to let that go. */
static void forked_with_lock(void)
{
	take_backend_lock();
	run_script(take_backend_lock);
}

static void script_in_kernel(void)
{
	run_script(sleep_deeply);
}

static void script_ok(void)
{
	run_script(rest);
}

/* A helper that never gets the end of its input, which the daemon should close before it waits. */
static void helper_input(void)
{
	int ends[2];
	char byte;

	CHECK(pipe(ends) == 0);
	if (fork_tied() == 0) {
		close(ends[1]);
		_exit(read(ends[0], &byte, 1));
	}
	close(ends[0]);
	idle();
	sink = wait(NULL);
}

/* The thread that accepted has ended, and the others are idle. */
static void backlog(void)
{
	int listener = listen_locally();

	for (int i = 0; i < 3; i++)
		connect_to(listener);
	ready();
}

static void unix_backlog(void)
{
	struct sockaddr_un address = { AF_UNIX, "" };
	int listener = socket(AF_UNIX, SOCK_STREAM, 0);

	sprintf(address.sun_path + 1, "gdbext-%d", getpid());
	CHECK(bind(listener, (struct sockaddr *) &address, sizeof(address)) == 0 && listen(listener, 8) == 0);
	CHECK(connect(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *) &address, sizeof(address)) == 0);
	ready();
}

/* The queue is never empty, but its head moves. */
static void backlog_ok(void)
{
	int listener = listen_locally();

	if (fork_tied() == 0)
		for (int i = 0;; i++) {
			close(connect_to(listener));
			usleep(i < 20 ? 0 : 50 * 1000);
		}
	for (ready();; usleep(50 * 1000))
		close(accept(listener, NULL, NULL));
}

/* It takes one client, reads `size` bytes of its request of 10, and goes back to accept. */
static void take_request(int size, int answers)
{
	int listener = listen_locally(), client;
	char request[10] = "status";

	if (fork_tied() == 0) {
		sink = write(connect_to(listener), request, sizeof(request));
		rest();
	}
	client = accept(listener, NULL, NULL);
	settle();
	sink = read(client, request, size);
	sink = write(client, request, answers);
	sleep(1);
	ready();
	serve((void *) (long) listener);
}

static void unread(void)
{
	take_request(0, 0);
}

static void unanswered(void)
{
	take_request(10, 0);
}

static void unanswered_ok(void)
{
	take_request(10, 2);
}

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

static int backend;

static void swallow(int client)
{
	char request[64];

	while (read(client, request, sizeof(request)) > 0)
		continue;
}

THREAD(ask_backend)
{
	for (char reply;;) {
		pthread_mutex_lock(&backend_lock);
		sink = write(backend, "?", 1);
		sink = read(backend, &reply, 1);
		pthread_mutex_unlock(&backend_lock);
	}
	return NULL;
}

/* The holder has asked, so it does not wait for new work, although others are queued to take its place. */
static void swallowed(void)
{
	backend = connect_to_child(swallow);
	start_many(3, ask_backend);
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
}

static void mangled_lock(void)
{
	start_many(2, keep_cache);
}

static void input_ok(void)
{
	char byte;

	ready();
	sink = read(STDIN_FILENO, &byte, 1);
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

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "crawl", crawl },
		{ "refused", refused },
		{ "refused-ok", refused_ok },
		{ "file-lock", file_lock },
		{ "file-lock-retried", file_lock_retried },
		{ "file-lock-ok", file_lock_ok },
		{ "script-stopped", script_stopped },
		{ "script-in-kernel", script_in_kernel },
		{ "forked-with-lock", forked_with_lock },
		{ "script-ok", script_ok },
		{ "helper-input", helper_input },
		{ "backlog", backlog },
		{ "unix-backlog", unix_backlog },
		{ "backlog-ok", backlog_ok },
		{ "unread", unread },
		{ "unanswered", unanswered },
		{ "unanswered-ok", unanswered_ok },
		{ "join-after-signal", join_after_signal },
		{ "join-ok", join_ok },
		{ "flag-unseen", flag_unseen },
		{ "signal-blocked", signal_blocked },
		{ "swallowed", swallowed },
		{ "exiting", exiting },
		{ "robust", robust },
		{ "heap-trylock", heap_trylock },
		{ "wrapped-trylock", wrapped_trylock },
		{ "read-twice", read_twice },
		{ "no-children", wait_for_all_tasks },
		{ "poll-closed", poll_closed },
		{ "poll-and-count", poll_and_count },
		{ "busy-wait", busy_wait },
		{ "compute-ok", compute_ok },
		{ "poll-ok", poll_ok },
		{ "no-broadcast", no_broadcast },
		{ "no-broadcast-ok", no_broadcast_ok },
		{ "promise", promise },
		{ "promise-ok", promise_ok },
		{ "mangled-lock", mangled_lock },
		{ "input-ok", input_ok },
		{ "handler-ok", handler_ok },
		{ NULL, NULL },
	};

	return run_mode(modes, argc, argv);
}
