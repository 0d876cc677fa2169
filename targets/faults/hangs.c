/* Gets stuck in the way that its switch names; with none it idles, and with `busy` it is healthy under load. */
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "sample.h"

#define SEPARATE __attribute__((noipa))
#define THREAD(name) SEPARATE void *name(__attribute__((unused)) void *argument)

struct entry {
	int id;
	struct entry *next;
};

struct table {
	struct entry *entries;
	pthread_mutex_t guard;
};

pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER, node_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t work_came = PTHREAD_COND_INITIALIZER;
pthread_rwlock_t config_lock = PTHREAD_RWLOCK_INITIALIZER;
struct table *table;
volatile long sink, locks_config = 1;
static pthread_barrier_t met;
static int ends[2];

/* Called once a thread has its first lock; the tests learn its tid from this. */
SEPARATE static void announce(const char *role)
{
	printf("%s=%d\n", role, (int) syscall(SYS_gettid));
	pthread_barrier_wait(&met);
}

static pthread_t start(void *(*run)(void *), void *argument)
{
	pthread_t thread;

	pthread_create(&thread, NULL, run, argument);
	pthread_barrier_wait(&met);
	return thread;
}

THREAD(idle_worker)
{
	announce("idler");
	pthread_mutex_lock(&idle_lock);
	for (;;)
		pthread_cond_wait(&work_came, &idle_lock);
}

THREAD(poller)
{
	announce("poller");
	for (;;)
		poll(NULL, 0, 300);
}

THREAD(take_queue)
{
	announce("waiter");
	pthread_mutex_lock(&queue_lock);
	return NULL;
}

THREAD(nodes_then_queue)
{
	pthread_mutex_lock(&node_lock);
	announce("second");
	pthread_mutex_lock(&queue_lock);
	return NULL;
}

THREAD(queue_then_nodes)
{
	pthread_mutex_lock(&queue_lock);
	announce("first");
	while (!pthread_mutex_trylock(&node_lock)) {
		pthread_mutex_unlock(&node_lock);
		usleep(1000);
	}
	pthread_mutex_lock(&node_lock);
	return NULL;
}

SEPARATE void count_entries(struct table *counted)
{
	pthread_mutex_lock(&counted->guard);
	sink++;
}

THREAD(relock)
{
	pthread_mutex_lock(&table->guard);
	announce("culprit");
	count_entries(table);
	return NULL;
}

THREAD(upgrade)
{
	pthread_rwlock_rdlock(&config_lock);
	announce("culprit");
	pthread_rwlock_wrlock(&config_lock);
	return NULL;
}

SEPARATE void settings_lock(int writes)
{
	sink = writes ? pthread_rwlock_wrlock(&config_lock) : pthread_rwlock_rdlock(&config_lock);
}

THREAD(queue_then_settings)
{
	pthread_mutex_lock(&queue_lock);
	announce("second");
	while (!pthread_rwlock_trywrlock(&config_lock)) {
		pthread_rwlock_unlock(&config_lock);
		usleep(1000);
	}
	settings_lock(1);
	return NULL;
}

THREAD(settings_then_queue)
{
	settings_lock(0);
	announce("culprit");
	pthread_mutex_lock(&queue_lock);
	return NULL;
}

THREAD(leave_locked)
{
	pthread_mutex_lock(&queue_lock);
	announce("culprit");
	return NULL;
}

THREAD(leave_reading)
{
	pthread_rwlock_rdlock(&config_lock);
	announce("culprit");
	return NULL;
}

THREAD(write_config)
{
	announce("waiter");
	pthread_rwlock_wrlock(&config_lock);
	return NULL;
}

THREAD(tidy_queue)
{
	sink = pthread_mutex_lock(&queue_lock);
	return NULL;
}

THREAD(join_holding)
{
	pthread_t helper;

	pthread_mutex_lock(&queue_lock);
	announce("culprit");
	pthread_create(&helper, NULL, tidy_queue, NULL);
	pthread_join(helper, NULL);
	return NULL;
}

THREAD(read_holding)
{
	char byte;

	pthread_mutex_lock(&queue_lock);
	announce("culprit");
	sink = read(ends[0], &byte, 1);
	return NULL;
}

SEPARATE int weigh(const struct entry *entry)
{
	for (int i = 0; i < 20; i++)
		sink += entry->id;
	return entry->id;
}

SEPARATE void weigh_all(const struct entry *entry)
{
	for (; entry; entry = entry->next) {
		sink += weigh(entry);
		sink += weigh(entry);
	}
}

THREAD(walk_holding)
{
	pthread_mutex_lock(&queue_lock);
	announce("culprit");
	weigh_all(table->entries);
	return NULL;
}

THREAD(retry_read)
{
	char byte;

	announce("culprit");
	while (read(-1, &byte, 1) < 0)
		sink++;
	return NULL;
}

THREAD(fill_pipe)
{
	announce("culprit");
	for (;;)
		sink = write(ends[1], "a log line that nobody reads\n", 29);
}

THREAD(read_answer)
{
	char byte;

	announce("culprit");
	sink = read(ends[0], &byte, 1);
	return NULL;
}

THREAD(await_child)
{
	announce("culprit");
	sink = waitpid((long) argument, NULL, 0);
	return NULL;
}

/* Until its child ends, the kernel keeps it in the state of a thread whose file server is gone. */
THREAD(sleep_deeply)
{
	pthread_mutex_lock(&queue_lock);
	announce("culprit");
	if (!vfork()) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		pause();
	}
	return NULL;
}

THREAD(keep_stream)
{
	flockfile(stderr);
	announce("culprit");
	pthread_mutex_lock(&queue_lock);
	return NULL;
}

THREAD(log_holding)
{
	pthread_mutex_lock(&queue_lock);
	announce("second");
	while (!ftrylockfile(stderr)) {
		funlockfile(stderr);
		usleep(1000);
	}
	fputs("a log line", stderr);
	return NULL;
}

THREAD(busy_worker)
{
	announce("worker");
	for (;;) {
		pthread_mutex_lock(&queue_lock);
		for (int i = 0; i < 20000; i++)
			weigh_all(table->entries);
		pthread_mutex_unlock(&queue_lock);
		usleep(5000);
	}
}

SEPARATE void update_queue(int fails)
{
	pthread_mutex_lock(&queue_lock);
	if (!fails)
		pthread_mutex_unlock(&queue_lock);
	sink++;
}

THREAD(forget)
{
	update_queue(1);
	announce("culprit");
	if (argument)
		update_queue(0);
	for (;;)
		poll(NULL, 0, -1);
}

THREAD(doze_holding)
{
	pthread_mutex_lock(&queue_lock);
	announce("culprit");
	if (argument)
		update_queue(0);
	poll(NULL, 0, -1);
	pthread_mutex_unlock(&queue_lock);
	return NULL;
}

/* Each sleep has ways to it from both the lock and the unlock. */
THREAD(lock_if_asked)
{
	announce("culprit");
	for (;;) {
		sink = poll(NULL, 0, argument ? -1 : 0);
		if (locks_config)
			pthread_rwlock_rdlock(&config_lock);
		announce("holder");
		sink = poll(NULL, 0, -1);
		if (locks_config)
			pthread_rwlock_unlock(&config_lock);
	}
}

static inline __attribute__((always_inline)) int is_wanted(const struct entry *entry)
{
	return weigh(entry) < 0;
}

static inline __attribute__((always_inline)) const struct entry *find_wanted(const struct entry *entry)
{
	while (entry && !is_wanted(entry))
		entry = entry->next;
	return entry;
}

THREAD(search_ring)
{
	announce("culprit");
	sink = (long) find_wanted(table->entries);
	return NULL;
}

THREAD(keep_reading)
{
	pthread_rwlock_rdlock(&config_lock);
	announce("reader");
	for (;;) {
		usleep(3000);
		/* One at a time, so that the lock always has a reader. */
		pthread_mutex_lock(&node_lock);
		pthread_rwlock_unlock(&config_lock);
		pthread_rwlock_rdlock(&config_lock);
		pthread_mutex_unlock(&node_lock);
	}
}

THREAD(take_shared)
{
	announce("waiter");
	sink = pthread_mutex_lock(argument);
	return NULL;
}

static pthread_mutex_t *held_by_child(void)
{
	pthread_mutex_t *lock = mmap(NULL, sizeof(*lock), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_mutexattr_t shared;
	pid_t child;
	char byte = 0;

	pthread_mutexattr_init(&shared);
	pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_mutex_init(lock, &shared);
	if (!(child = fork())) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		pthread_mutex_lock(lock);
		sink = write(ends[1], &byte, 1);
		pause();
	}
	sink = read(ends[0], &byte, 1);
	printf("child=%d\n", child);
	return lock;
}

static long start_child(int ending)
{
	siginfo_t info;
	pid_t child = fork();

	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		raise(ending);
	}
	waitid(P_PID, child, &info, WEXITED | WSTOPPED | WNOWAIT);
	printf("child=%d\n", child);
	return child;
}

int main(__attribute__((unused)) int count, char **argv)
{
	struct entry *entries = calloc(3, sizeof(*entries));

	table = calloc(1, sizeof(*table));
	table->entries = entries;
	entries[0].next = &entries[1];
	entries[1].next = &entries[2];
	pthread_barrier_init(&met, NULL, 2);
	if (pipe(ends))
		return 1;
	for (int i = 0; i < 3; i++)
		start(idle_worker, NULL);
	start(poller, NULL);

	if (sample_switch(argv, "deadlock", 0)) {
		start(queue_then_nodes, NULL);
		start(nodes_then_queue, NULL);
	}
	if (sample_switch(argv, "wrapped", 0)) {
		start(queue_then_settings, NULL);
		start(settings_then_queue, NULL);
	}
	if (sample_switch(argv, "stream", 0)) {
		start(log_holding, NULL);
		start(keep_stream, NULL);
	}
	if (sample_switch(argv, "deep", 0))
		start(sleep_deeply, NULL);
	if (sample_switch(argv, "relock", 0))
		start(relock, NULL);
	if (sample_switch(argv, "upgrade", 0))
		start(upgrade, NULL);
	if (sample_switch(argv, "abandon", 0))
		pthread_join(start(leave_locked, NULL), NULL);
	if (sample_switch(argv, "reader", 0)) {
		start(lock_if_asked, "idles outside the lock");
		pthread_join(start(leave_reading, NULL), NULL);
		start(write_config, NULL);
	}
	if (sample_switch(argv, "join", 0))
		start(join_holding, NULL);
	if (sample_switch(argv, "pipe", 0))
		start(read_holding, NULL);
	if (sample_switch(argv, "cycle", 0)) {
		entries[2].next = &entries[1];
		start(walk_holding, NULL);
	}
	if (sample_switch(argv, "ring", 0)) {
		entries[2].next = &entries[1];
		start(search_ring, NULL);
	}
	if (sample_switch(argv, "forget", 0))
		start(forget, (void *) sample_switch(argv, "again", 0));
	if (sample_switch(argv, "doze", 0))
		start(doze_holding, (void *) sample_switch(argv, "again", 0));
	if (sample_switch(argv, "asked", 0)) {
		start(lock_if_asked, NULL);
		pthread_barrier_wait(&met);
		start(write_config, NULL);
	}
	if (sample_switch(argv, "retry", 0))
		start(retry_read, NULL);
	if (sample_switch(argv, "full", 0))
		start(fill_pipe, NULL);
	if (sample_switch(argv, "dead", 0))
		start(read_answer, (void *) start_child(SIGKILL));
	if (sample_switch(argv, "stopped", 0))
		start(await_child, (void *) start_child(SIGSTOP));
	if (sample_switch(argv, "shared", 0))
		start(take_shared, held_by_child());
	if (sample_switch(argv, "starve", 0)) {
		for (int i = 0; i < 6; i++)
			start(keep_reading, NULL);
		start(write_config, NULL);
	}
	for (int i = 0; i < sample_switch(argv, "busy", 0); i++)
		start(busy_worker, NULL);
	for (int i = 0; i < sample_switch(argv, "waiters", 0); i++)
		start(take_queue, NULL);

	sample_ready();
	for (;;)
		sample_command();
}
