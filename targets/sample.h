/* What every sample daemon shares with the tests that start it. */
#ifndef SAMPLE_H
#define SAMPLE_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Switches are given as `name` or `name=number`; the former reads as 1. */
static inline long sample_switch(char **argv, const char *name, long absent)
{
	size_t length = strlen(name);

	for (argv++; *argv; argv++)
		if (!strncmp(*argv, name, length) && ((*argv)[length] == '=' || !(*argv)[length]))
			return (*argv)[length] ? atol(*argv + length + 1) : 1;
	return absent;
}

/* So that no stale pointer hides a block that was lost. */
__attribute__((noinline, unused)) static void wipe_stack(void)
{
	volatile char below[32768];

	for (size_t at = 0; at < sizeof(below); at++)
		below[at] = 0;
}

/* Ends the `name=value` lines in which a sample gives its own counts. */
static inline void sample_ready(void)
{
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0); /* under Yama, a sibling may then attach */
	puts("ready");
	fflush(stdout);
}

/* Returns each line of input; exits when it closes, so that no sample outlives its test. */
static inline const char *sample_command(void)
{
	static char line[128];

	if (!fgets(line, sizeof(line), stdin))
		_exit(0);
	line[strcspn(line, "\n")] = '\0';
	return line;
}

#endif
