/* Fills memory with blocks=N of the smallest size, in one list. One in lose=N is lost. */
#include <malloc.h>

#include "sample.h"

struct node {
	struct node *next;
	long number;
};

struct node *list_head;

int main(int argc, char **argv)
{
	long blocks = sample_switch(argv, "blocks", 1000000), lose = sample_switch(argv, "lose", 1000), lost = 0;
	struct node *volatile latest = NULL;

	(void)argc;
	for (long number = 0; number < blocks; number++) {
		latest = calloc(1, sizeof(*latest));
		latest->number = number;
		if (number % lose == lose / 2 && number + 1 < blocks) {
			lost++;
		} else {
			latest->next = list_head;
			list_head = latest;
		}
	}
	printf("lost_blocks=%ld\nlisted=%ld\n", lost, blocks - lost);
	for (sample_ready(); sample_command(); sample_ready())
		;
}
