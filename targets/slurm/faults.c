/* Faults planted at start-up, each by the switch of its name. */
#include <semaphore.h>

#include "../sample.h"
#include "slurm.h"

static sem_t parked;

static void park(void)
{
	sem_post(&parked);
	for (;;)
		pause();
}

static void *backfill_agent(void *unused)
{
	select_ops->will_run(false, park);
	return unused;
}

static void *hold_locks(void *unused)
{
	lock_slurmctld();
	park();
	return unused;
}

static void start_and_wait(void *(*body)(void *))
{
	pthread_t thread;

	pthread_create(&thread, NULL, body, NULL);
	sem_wait(&parked);
}

/* Takes them off a list that lives on, whose spare nodes still point at them. */
static __attribute__((noinline)) void lose_elements(long count)
{
	static List volatile drained;

	drained = list_create(NULL);
	for (long added = 0; added < count; added++)
		list_append(drained, xstrdup("an element"));
	while (count--)
		list_pop(drained);
}

void plant_faults(char **argv)
{
	struct job_record *first = list_item(job_list, 0);

	sem_init(&parked, 0, 0);
	if (sample_switch(argv, "stepless", 0)) {
		struct job_record *job = create_job("stepless", 4, 2, 1, 0);

		start_job(job);
#if SINCE(21, 8) /* as restored from an older release's state */
		xfree(((gres_job_state_t *)((gres_state_t *)list_item(job->gres_list_held, 0))->gres_data)->gres_bit_step_alloc);
#endif
		printf("stepless_job=%u\n", job->job_id);
	}
	if (sample_switch(argv, "two_gres", 0)) {
		struct job_record *job = create_job("two-gres", 5, 1, 1, 1);

		start_job(job);
		add_step(job);
		printf("two_gres_job=%u\n", job->job_id);
	}
	for (long lost = sample_switch(argv, "lost_job_lists", 0); lost; lost--)
		gres_job_list(1, 0);
	for (long lost = sample_switch(argv, "lost_step_lists", 0); lost; lost--)
		gres_step_list(NULL);
	if (sample_switch(argv, "lost_elements", 0))
		lose_elements(sample_switch(argv, "lost_elements", 0));
	for (long cached = sample_switch(argv, "cached_bitmaps", 0); cached; cached--)
		bit_cache(bit_alloc(64));
	if (sample_switch(argv, "hostile_name", 0)) {
		xfree(first->name);
		first->name = xstrdup("\033[2J<b>caf\303\251\377\n$(x)");
	}
#if SINCE(23, 11)
	if (sample_switch(argv, "stale_usage_job", 0))
		list_append((*select_ops->usage)[0].jobs = list_create(NULL), xmalloc(sizeof(*first)));
#endif
	if (sample_switch(argv, "copy_in_use", 0))
		start_and_wait(backfill_agent);
	if (sample_switch(argv, "locked", 0))
		start_and_wait(hold_locks);
	if (sample_switch(argv, "cycle", 0))
		list_loop(job_list);
	if (sample_switch(argv, "dangling", 0))
		list_dangle(job_list);
	if (sample_switch(argv, "freed_job", 0))
		first->magic = 0;
	if (sample_switch(argv, "freed_node_list", 0)) {
		printf("freed_list=%p\n", (void *)node_at(2)->gres_list);
		list_destroy(node_at(2)->gres_list);
	}
	if (sample_switch(argv, "wild_bitmap", 0))
		first->node_bitmap = (bitstr_t *)0xdead0000;
	if (sample_switch(argv, "absurd_node_count", 0))
		node_record_count = 2000000000;
}
