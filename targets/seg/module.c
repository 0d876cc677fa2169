/*
 * A module for the real SEG, with the state layouts and the faults of 2006. It prints no events.
 *
 * SAMPLE_LOG names its log, and SAMPLE_SWITCHES its faults:
 *   keep_handles=N   ask for the handle of each poll, and run the first N without a pause
 *   never_grow       leave a full buffer as it is
 *   false_length     raise buffer_length without resizing the buffer
 *   retry_errors     take a failed read to mean that more is coming
 *   give_up          schedule no second poll
 *   read_once        poll on, but read only the first time
 *   never_pause      poll again at once, even at the end of the log
 *   crash            write through NULL on reading a line
 * FORK builds the fork module's layout, and STRANGE one that gdbext has never seen.
 */
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>

#include "sample.h"

#define STEP 4096
#define GLOBAL_SPACE (-2)

int globus_callback_space_register_oneshot(int *handle, const struct timeval *delay, void (*function)(void *),
					   void *argument, int space);

#ifdef FORK
typedef struct {
	char *path;
	time_t start_timestamp;
	FILE *fp;
	char *buffer;
	int callback;
	size_t buffer_length, buffer_point, buffer_valid;
	int end_of_log, old_log;
} globus_l_fork_logfile_state_t, state_t;
#define DESCRIPTOR globus_seg_fork_module
#define SPARE 1
#else
typedef struct {
	char *log_dir;
#ifdef STRANGE
	long newer[3];
#endif
	struct stat event_idx_stat;
	char *event_idx_path;
	unsigned int event_idx;
	time_t start_timestamp, end_of_file_timestamp;
	char *path;
	int is_current_file;
	FILE *fp;
	char *buffer;
	size_t buffer_length, buffer_point, buffer_valid;
	int callback;
} globus_l_lsf_logfile_state_t;
#define state_t globus_l_lsf_logfile_state_t
#define DESCRIPTOR globus_seg_lsf_module
#define SPARE 0
#endif

static long keep_handles, never_grow, retry_errors, give_up, read_once, never_pause, crash, polls;

static void read_switches(state_t *state)
{
	char *words[16] = {"module"}, *text = strdup(getenv("SAMPLE_SWITCHES"));

	for (int count = 1; count < 15 && (words[count] = strtok(count == 1 ? text : NULL, " ")); count++)
		;
	keep_handles = sample_switch(words, "keep_handles", 0);
	never_grow = sample_switch(words, "never_grow", 0);
	retry_errors = sample_switch(words, "retry_errors", 0);
	give_up = sample_switch(words, "give_up", 0);
	read_once = sample_switch(words, "read_once", 0);
	never_pause = sample_switch(words, "never_pause", 0);
	crash = sample_switch(words, "crash", 0);
	state->buffer_length += sample_switch(words, "false_length", 0) * STEP;
	free(text);
}

static void drop_whole_lines(state_t *state)
{
	char *end = state->buffer + state->buffer_valid, *rest = end;

	while (rest > state->buffer && rest[-1] != '\n')
		rest--;
	state->buffer_valid = end - rest;
	memmove(state->buffer, rest, state->buffer_valid);
	if (state->buffer_valid + SPARE == state->buffer_length && !never_grow)
		state->buffer = realloc(state->buffer, state->buffer_length += STEP);
}

static void poll_log(void *argument);

static void schedule(state_t *state, int pause)
{
	/* Kept handles would grow without end, so only the first N are asked for. */
	int *handle = polls < keep_handles ? &state->callback : NULL;
	struct timeval delay = {pause && !handle ? 2 : 0, 0};

	globus_callback_space_register_oneshot(handle, &delay, poll_log, state, GLOBAL_SPACE);
}

static void poll_log(void *argument)
{
	state_t *state = argument;
	size_t room = state->buffer_length - state->buffer_valid - SPARE;
	int at_end;

	if (read_once && polls)
		return schedule(state, 1);
	state->buffer_valid += fread(state->buffer + state->buffer_valid, 1, room, state->fp);
	at_end = feof(state->fp) || (ferror(state->fp) && !retry_errors);
	if (crash && state->buffer_valid)
		*(volatile char *) strchr(state->path, '\n') = *state->buffer;
	if (feof(state->fp))
		clearerr(state->fp);
	drop_whole_lines(state);
	if (++polls == (keep_handles ? keep_handles : 1))
		fprintf(stderr, "state=%p\nready\n", argument);
	if (!give_up)
		schedule(state, at_end && !never_pause);
}

static int activate(void)
{
	state_t *state = calloc(1, sizeof(*state));

	state->path = strdup(getenv("SAMPLE_LOG"));
#ifndef FORK
	state->log_dir = strndup(state->path, strrchr(state->path, '/') - state->path);
	state->event_idx_path = malloc(strlen(state->path) + sizeof(".index"));
	strcat(strcpy(state->event_idx_path, state->path), ".index");
	state->is_current_file = 1;
#endif
	state->start_timestamp = time(NULL);
	state->fp = fopen(state->path, "r");
	state->buffer = malloc(state->buffer_length = STEP);
	read_switches(state);
	schedule(state, 0);
	return 0;
}

static int deactivate(void)
{
	return 0;
}

struct {
	const char *name;
	int (*activate)(void), (*deactivate)(void);
	void *unused[4];
} DESCRIPTOR = {"globus_seg_sample", activate, deactivate, {NULL}};
