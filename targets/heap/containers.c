/* Structures for leak-walk: an intrusive list, a tree, an array on the heap, and a list cut short. */
#include "planted.h"

struct link {
	struct link *next, *prev;
};

struct timer {
	long due[6];
	struct link link;
};

struct branch {
	struct branch *parent, *left, *right;
	char *key;
};

struct link timers = { &timers, &timers };
struct branch *tree;
struct buffer *buffers;
struct request *cut_short;

static struct branch *grow_tree(struct branch *parent, int depth)
{
	struct branch *branch = depth ? take(sizeof(*branch)) : NULL;

	if (branch)
		*branch = (struct branch){ parent, grow_tree(branch, depth - 1), grow_tree(branch, depth - 1), take_text("key") };
	return branch;
}

void build_containers(void)
{
	for (int i = 0; i < 12; i++) {
		struct timer *timer = take(sizeof(*timer));

		timer->link = (struct link){ &timers, timers.prev };
		timers.prev = timers.prev->next = &timer->link;
	}
	tree = grow_tree(NULL, 4);
	buffers = take(9 * sizeof(*buffers));
	for (int i = 0; i < 9; i++)
		buffers[i].data = take(100);
	cut_short = new_request(1);
	cut_short->next = new_request(2);
	cut_short->next->next = (struct request *)0xdead0000;
}
