/*
 * A sample slurmctld.
 *
 * Switches: nodes=N (at least 8), leak (each will-run test loses all but one gres list), copies=N (tests at
 * start-up), backfill=MS (a test every so many milliseconds), end=JOB (ends it at start-up, as a saved
 * completing job would), background, and those of faults.c.
 * Commands: `copies N`, `end JOB`, `restart JOB`, `exit CODE`, `exec` (starts itself anew).
 *
 * Its jobs: 101 runs on n[1-2] with 2 GPUs each and a step; 102 runs on n1; 103 waits for 4 GPUs;
 * 104 is completing on n3; 105 has completed; 106 waits, from 14.11 as the array 106_[0-9].
 */
#include <dlfcn.h>
#include <malloc.h>

#include "../sample.h"
#include "slurm.h"

const struct select_ops *select_ops;
static long nodes, leak, copies_made, bytes_lost;

#if SINCE(18, 8)
static pthread_rwlock_t slurmctld_locks[5];
#else
static struct { volatile int entity[SINCE(14, 3) ? 16 : 12]; } slurmctld_locks;
static pthread_mutex_t locks_mutex = PTHREAD_MUTEX_INITIALIZER;
#endif

/* Takes or drops the job and node write locks. */
static void set_locks(bool held)
{
#if SINCE(18, 8)
	for (int lock = 1; lock <= 2; lock++)
		(held ? pthread_rwlock_wrlock : pthread_rwlock_unlock)(&slurmctld_locks[lock]);
#else
	if (held)
		pthread_mutex_lock(&locks_mutex);
	for (int lock = 1; lock <= 2; lock++)
		slurmctld_locks.entity[lock * (SINCE(14, 3) ? 4 : 3) + 1] = held;
	if (!held)
		pthread_mutex_unlock(&locks_mutex);
#endif
}

void lock_slurmctld(void)
{
	set_locks(true);
}

void unlock_slurmctld(void)
{
	set_locks(false);
}

static void load_select_plugins(void)
{
	/* From 19.05 the controller loads every select plugin and uses one. */
	void *plugin = dlopen("select_cons_res.so", RTLD_NOW);

	if (plugin && SINCE(19, 5))
		plugin = dlopen("select_cons_tres.so", RTLD_NOW);
	if (!plugin) {
		fprintf(stderr, "%s\n", dlerror());
		exit(1);
	}
	select_ops = dlsym(plugin, "ops");
}

static void end_job(struct job_record *job_ptr)
{
	deallocate_nodes(job_ptr);
	cleanup_completing(job_ptr);
}

static void load_jobs(void)
{
	struct job_record *job = create_job("train", 0, 2, 2, 0);

	start_job(job);
	add_step(job);
	start_job(create_job("plain", 0, 1, 0, 0));
	create_job("waiting", -1, 1, 4, 0);
	start_job(job = create_job("ending", 2, 1, 0, 0));
	deallocate_nodes(job);
	start_job(job = create_job("done", 3, 1, 0, 0));
	end_job(job);
	job = create_job("array", -1, 1, 0, 0);
#if SINCE(14, 11)
	job->array_job_id = job->job_id;
	job->array_recs = xmalloc(sizeof(*job->array_recs));
	job->array_recs->task_id_bitmap = bit_alloc(10);
	while (job->array_recs->task_cnt < 10)
		bit_set(job->array_recs->task_id_bitmap, job->array_recs->task_cnt++);
#endif
}

static void make_copies(long count)
{
	long before = mallinfo2().uordblks;

	for (; count; count--, copies_made++)
		select_ops->will_run(leak, NULL);
	bytes_lost += mallinfo2().uordblks - before;
}

static void *backfill_agent(void *milliseconds)
{
	for (;;) {
		usleep(1000 * (long)milliseconds);
		lock_slurmctld();
		make_copies(1);
		unlock_slurmctld();
	}
	return NULL;
}

static void obey(const char *command)
{
	long number;

	lock_slurmctld();
	if (sscanf(command, "copies %ld", &number) == 1)
		make_copies(number);
	else if (sscanf(command, "end %ld", &number) == 1)
		end_job(find_job_record(number));
	else if (sscanf(command, "restart %ld", &number) == 1)
		start_job(find_job_record(number));
	else if (sscanf(command, "exit %ld", &number) == 1)
		exit(number);
	else if (!strcmp(command, "exec"))
		execl("/proc/self/exe", "slurmctld", NULL);
	unlock_slurmctld();
}

int main(int argc, char **argv)
{
	static const char *volatile version = VERSION;
	long interval = sample_switch(argv, "backfill", 0);
	pthread_t backfill;

	(void)argc;
	if (sample_switch(argv, "background", 0) && daemon(1, 1))
		return 1;
	/* Made at the first read, its buffer would leave on the stack a pointer into the last block that was lost. */
	setvbuf(stdin, NULL, _IOFBF, 0);
	printf("version=%s\n", version);
	nodes = sample_switch(argv, "nodes", 16);
	leak = sample_switch(argv, "leak", 0);
	load_select_plugins();
	read_slurm_conf(nodes);
	load_jobs();
	make_copies(sample_switch(argv, "copies", 0));
	plant_faults(argv);
	if (sample_switch(argv, "end", 0)) {
		lock_slurmctld();
		end_job(find_job_record(sample_switch(argv, "end", 0)));
		unlock_slurmctld();
	}
	if (interval)
		pthread_create(&backfill, NULL, backfill_agent, (void *)interval);
	for (;;) {
		printf("orphans=%ld\nbytes_lost=%ld\n", leak * copies_made * (nodes - 1), bytes_lost);
		wipe_stack();
		sample_ready();
		obey(sample_command());
	}
}
