/*
 * Leaks: sessions=N, rings=N (of three), chain=N (one list of N requests), strings=N, big=N (mapped blocks),
 * in_thread=N (sessions, by a thread that then ends).
 * Damage: overflow, stale_write (to a cached block), bin_write (to a free chunk), double_free, top.
 */
#include "planted.h"

void *volatile keep[16];

/* Through a call that the compiler cannot see into, or it would drop the allocation. */
static SEPARATE void lose(const char *name, void *block)
{
	printf("lost_%s=%p\n", name, block);
}

static void *lose_sessions(void *count)
{
	losing = 1;
	for (long i = 0; i < (long)count; i++)
		lose("session", new_session(i, 200));
	losing = 0;
	return NULL;
}

static void lose_ring(void)
{
	struct ring *members[3];

	for (int i = 0; i < 3; i++)
		members[i] = take(sizeof(struct ring));
	for (int i = 0; i < 3; i++) {
		members[i]->left = members[(i + 1) % 3];
		members[i]->right = members[(i + 2) % 3];
	}
	lose("ring", members[0]);
}

SEPARATE void plant_leaks(void)
{
	struct request *chain = NULL;
	long count;

	in_thread(lose_sessions, (void *)sample_switch(switches, "in_thread", 0));
	lose_sessions((void *)sample_switch(switches, "sessions", 0));
	losing = 1;
	for (count = sample_switch(switches, "rings", 0); count; count--)
		lose_ring();
	for (count = sample_switch(switches, "chain", 0); count; count--) {
		struct request *request = new_request(count);

		request->next = chain;
		chain = request;
	}
	lose("chain", chain);
	for (count = sample_switch(switches, "strings", 0); count; count--)
		lose("string", take_text(sample_switch(switches, "hostile", 0) ? "a lost reply\033[2J" : "a lost reply"));
	for (count = sample_switch(switches, "big", 0); count; count--)
		lose("big", take(140000));
	losing = 0;
}

static SEPARATE void damage(void)
{
	enum { LARGE = 40000 };
	uintptr_t volatile *victim;

	for (int i = 0; i < 12; i++)
		keep[i] = take(sample_switch(switches, "double_free", 0) || sample_switch(switches, "stale_write", 0) ? 24 : LARGE);
	victim = keep[9];
	if (sample_switch(switches, "overflow", 0)) {
		memset(keep[8], 'A', malloc_usable_size(keep[8]) + sizeof(size_t));
	} else if (sample_switch(switches, "top", 0)) {
		victim = (void *)((char *)keep[11] + malloc_usable_size(keep[11]) + sizeof(size_t));
		victim[-1] = 0x1234567;
	} else if (sample_switch(switches, "double_free", 0)) {
		for (int i = 0; i < 11; i++)
			free(keep[i]);
		free(keep[9]);
	} else {
		free(keep[9]);
		victim[0] = 0x41414140;
	}
	printf("victim=%p\nbefore_victim=%p\n", victim, keep[8]);
}

/* In a thread with an arena of its own, where blocks follow one another. It never ends, so its cache stays. */
static void *damage_and_wait(void *barrier)
{
	damage();
	wipe_stack();
	pthread_barrier_wait(barrier);
	for (;;)
		pause();
	return NULL;
}

void plant_damage(void)
{
	static const char *const kinds[] = { "overflow", "stale_write", "bin_write", "double_free", "top" };
	static pthread_barrier_t barrier;
	pthread_t thread;

	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
		if (sample_switch(switches, kinds[i], 0) && !keep[0]) {
			pthread_barrier_init(&barrier, NULL, 2);
			pthread_create(&thread, NULL, damage_and_wait, &barrier);
			pthread_barrier_wait(&barrier);
		}
}
