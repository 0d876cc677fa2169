/*
 * A stand-in for Torque's pbs_server. Like the real one, it loses a string and an array as it starts.
 *
 * Switches: jobs=N                        job N % 7 is in state N % 7, and job 7 has a large Variable_List
 *           closed=N                      clients that have left their buffers behind (2.5)
 *           written=N                     how many times its starting size each write buffer has; 3 unless given
 *           replying=N                    a status and a select reply of N jobs are under way (2.5)
 *           lose_strings=N, lose_arrays=N, lose_jobs=N
 *           bad_next, bad_prior, cycle    damage to the job list at job 10
 *           freed_name                    job 10's name is freed
 *           miscount, miscount_states     sv_numjobs is one too high; so is the counter of held jobs
 *           mid_update                    wait inside svr_enquejob, between linking a job and counting it
 *           other_version                 pbs_version is 3.0.6
 * Commands: grow                          lose as much again
 *           load                          4,000 more jobs come, and every buffer grows (2.5)
 *           crash                         read job 10's comment, which is not set
 *           walk                          count the jobs on the list, which may never end (2.5)
 */
#include "attributes.h"
#ifdef __cplusplus
#include "layout_6_1.h"
#else
#include "layout_2_5.h"
#endif

#define NOINLINE __attribute__((noinline, noclone))

struct server {
	struct server_qs sv_qs;
	int sv_jobstates[STATE_COUNTERS];
	attribute sv_attr[SERVER_ATTRIBUTES];
} server;

static pbs_queue *queues[2];
static job *victim;
static size_t job_bytes, variable_bytes, lost_bytes;

static void decode_str(attribute *slot, const char *text)
{
	set(slot, STRING)->at_str = (char *) counted(strdup(text));
}

static void decode_arst(attribute *slot, int type, const char *text, int copies)
{
	size_t each = strlen(text) + 1, size = sizeof(struct array_strings) + (copies + 2) * sizeof(char *);
	struct array_strings *array = (struct array_strings *) counted(calloc(1, size));
	char **strings = (char **) (array + 1) - 1;

	array->as_npointers = copies + 3;
	array->as_bufsize = copies * each + 1;
	array->as_next = array->as_buf = (char *) counted(calloc(1, array->as_bufsize));
	for (; array->as_usedptr < copies; array->as_next += each)
		strings[array->as_usedptr++] = strcpy(array->as_next, text);
	set(slot, type)->at_arst = array;
}

static void decode_resources(attribute *list)
{
	attribute *values[2];

	add_resources(list, values);
	decode_str(values[0], "1:ppn=2");
	set(values[1], SIZE)->at_size.atsv_num = 100;
	values[1]->at_val.at_size.atsv_shift = 20;
}

static job *new_job(int number)
{
	job *made = (job *) counted(NEW(job));
	size_t before;

	made->ji_qhdr = queues[number % 10 == 9];
	made->ji_qs.ji_state = number % 7;
	snprintf(made->ji_qs.ji_jobid, sizeof(made->ji_qs.ji_jobid), "%d.head", number);
	strcpy(made->ji_qs.ji_queue, made->ji_qhdr->qu_qs.qu_name);
	decode_str(&made->ji_wattr[JOB_NAME], "secret-project");
	decode_str(&made->ji_wattr[JOB_OWNER], "alice@login");
	set(&made->ji_wattr[JOB_PRIORITY], LONG)->at_long = 5;
	decode_resources(&made->ji_wattr[JOB_RESOURCES]);
	before = counted_bytes;
	decode_arst(&made->ji_wattr[JOB_VARIABLES], STRINGS, "PBS_O_HOME=/home/alice", number == 7 ? 2000 : 6);
	variable_bytes += counted_bytes - before;
	return made;
}

static void NOINLINE lose(long strings, long arrays, long jobs)
{
	static attribute slot;
	size_t before = counted_bytes, variables = variable_bytes;

	while (strings--)
		decode_str(&slot, "gpu[0]=gpu_mode=Default;gpu_state=Unallocated;gpu_utilization=0%");
	while (arrays--)
		decode_arst(&slot, ACL, "alice@login", 3);
	while (jobs--) {
		job *lost = new_job(1000);

		add_job(lost);
		drop_last_job(lost);
	}
	explicit_bzero(&slot, sizeof(slot));
	variable_bytes = variables;
	lost_bytes += counted_bytes - before;
}

static const char *NOINLINE wait_for_command(void)
{
	printf("job_bytes=%zu\nvariable_bytes=%zu\nlost_bytes=%zu\n", job_bytes, variable_bytes, lost_bytes);
	wipe_stack();
	sample_ready();
	return sample_command();
}

void NOINLINE svr_enquejob(job *added, long interrupted)
{
	add_job(added);
	if (interrupted)
		wait_for_command();
	server.sv_qs.sv_numjobs++;
	if (added->ji_qs.ji_state < STATE_COUNTERS)
		server.sv_jobstates[added->ji_qs.ji_state]++;
	added->ji_qhdr->qu_numjobs++;
}

static void NOINLINE configure(char **argv)
{
	decode_str(&server.sv_attr[SERVER_VERSION], sample_switch(argv, "other_version", 0) ? "3.0.6" : VERSION);
	decode_arst(&server.sv_attr[SERVER_MANAGERS], ACL, "carol@head", 2);
	set(&server.sv_attr[SERVER_TIMEOUT], LONG)->at_long = 6;
	decode_resources(&server.sv_attr[SERVER_RESOURCES]);
	for (int index = 0; index < 2; index++) {
		pbs_queue *queue = queues[server.sv_qs.sv_numque++] = NEW(pbs_queue);

		strcpy(queue->qu_qs.qu_name, index ? "long" : "batch");
		set(&queue->qu_attr[QUEUE_ENABLED], LONG)->at_long = 1;
		set(&queue->qu_attr[QUEUE_STARTED], LONG)->at_long = !index;
		add_queue(queue);
	}
	add_node("n1", 8, 0);
	add_node("a-node-with-a-long-name", 72, 3);
}

static void NOINLINE submit(char **argv)
{
	size_t before = counted_bytes;

	for (int number = 0, jobs = sample_switch(argv, "jobs", 70); number < jobs; number++) {
		job *made = new_job(number);

		svr_enquejob(made, number == jobs - 1 && sample_switch(argv, "mid_update", 0));
		victim = number == 10 ? made : victim;
	}
	job_bytes = counted_bytes - before;
	if (victim)
		damage_list(argv, victim);
	if (sample_switch(argv, "freed_name", 0))
		free(victim->ji_wattr[JOB_NAME].at_val.at_str);
	server.sv_qs.sv_numjobs += sample_switch(argv, "miscount", 0);
	server.sv_jobstates[2] += sample_switch(argv, "miscount_states", 0);
}

int NOINLINE has_comment(attribute *comment)
{
	return comment->at_val.at_str[0] && comment->at_flags;
}

int main(int count, char **argv)
{
	(void) count;
	configure(argv);
	lose(1, 1, 0);
	serve_clients(sample_switch(argv, "closed", 1), sample_switch(argv, "written", 3));
#ifndef __cplusplus
	start_replies(sample_switch(argv, "replying", 0));
#endif
	submit(argv);
	for (const char *command = "grow";; command = wait_for_command()) {
		if (!strcmp(command, "grow"))
			lose(sample_switch(argv, "lose_strings", 0), sample_switch(argv, "lose_arrays", 0),
			     sample_switch(argv, "lose_jobs", 0));
		else if (!strcmp(command, "crash"))
			return has_comment(&victim->ji_wattr[JOB_COMMENT]);
		else if (!strcmp(command, "walk"))
			printf("jobs=%d\n", count_jobs());
#ifndef __cplusplus
		if (!strcmp(command, "load")) {
			for (int number = 0; number < 4000; number++)
				svr_enquejob(new_job(2000 + number), 0);
			grow_buffers();
		}
#endif
	}
}
