/* What the programs with one kind of stall each share. */
#include "case.h"

volatile long sink;

static inline void idle(void)
{
	settle();
	ready();
}

static inline void start_many(int count, void *(*run)(void *))
{
	while (count--)
		start(run, NULL);
	idle();
}

__attribute__((unused)) THREAD(serve)
{
	for (;;)
		close(accept((long) argument, NULL, NULL));
	return NULL;
}
