/* Takes malloc, free and realloc down each of their paths, and loses only what it says. */
#include "case.h"

#include <malloc.h>

#define SMALL 11 /* more than a thread's cache holds */
#define LOST 3

void *volatile few[SMALL], *volatile *kept = few, *volatile large, *volatile fence;

/* A debugger steps from the first of these to the second. */
SEPARATE void steps_begin(void)
{
	__asm__ volatile("");
}

SEPARATE void steps_end(void)
{
	__asm__ volatile("");
}

static void release(void *volatile *place)
{
	void *block = *place;

	*place = NULL;
	free(block);
}

static void fill(int count)
{
	for (int i = 0; i < count; i++)
		kept[i] = malloc(112);
}

static void empty(int count)
{
	for (int i = 0; i < count; i++)
		release(&kept[i]);
}

SEPARATE static void take_every_path(int is_stepped)
{
	fill(SMALL);
	large = malloc(70000);
	fence = malloc(2000);
	if (is_stepped)
		steps_begin();
	empty(SMALL);    /* into the cache, and then a fastbin */
	release(&large); /* which consolidates that */
	kept[0] = malloc(1500);
	kept[0] = realloc(kept[0], 3000);
	kept[0] = realloc(kept[0], 1200);
	kept[1] = malloc(1100);
	kept[0] = realloc(kept[0], 80000);
	kept[2] = malloc(120000); /* the heap grows */
	kept[3] = malloc(1 << 20);
	kept[3] = realloc(kept[3], 2 << 20);
	empty(4); /* and shrinks */
	release(&fence);
	if (is_stepped)
		steps_end();
}

THREAD(step_through)
{
	mallopt(M_MMAP_THRESHOLD, 128 << 10);
	take_every_path(0); /* binds the functions */
	take_every_path(1);
	return NULL;
}

static void main_arena(void)
{
	step_through(NULL);
}

static void thread_arena(void)
{
	pthread_join(start(step_through, NULL), NULL);
}

/* Much of its time is spent consolidating. */
static void fill_and_empty(void)
{
	kept = calloc(200000, sizeof(*kept));
	for (ready();;) {
		fill(200000);
		large = malloc(70000);
		empty(200000);
		release(&large);
	}
}

THREAD(lose)
{
	for (int i = 0; i < LOST; i++)
		kept[0] = calloc(1, 5000);
	kept[0] = NULL;
	return NULL;
}

static void lose_and_churn(void)
{
	pthread_join(start(lose, NULL), NULL);
	fill_and_empty();
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "main-arena", main_arena },
		{ "thread-arena", thread_arena },
		{ "fill-and-empty", fill_and_empty },
		{ "lose-and-churn", lose_and_churn },
		{ NULL, NULL },
	};

	return run_mode(modes, argc, argv);
}
