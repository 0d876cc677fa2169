/*
 * A large heap for benchmarks: blocks=N of about size=BYTES each, in a hash table of records that each own
 * a string. One record in a hundred is lost.
 */
#include <stdint.h>

#include "sample.h"

struct record {
	struct record *next, *peer;
	char *text;
	long number;
	char payload[];
};

struct record **table;

int main(int argc, char **argv)
{
	long records = sample_switch(argv, "blocks", 1000000) / 2, size = sample_switch(argv, "size", 100);
	long buckets = records / 8 + 1, lost = 0;
	struct record *volatile latest = NULL;
	uint64_t random = 1;

	(void)argc;
	table = calloc(buckets, sizeof(*table));
	for (long number = 0; number < records; number++) {
		struct record *record, **bucket;

		random = random * 6364136223846793005u + 1442695040888963407u;
		bucket = table + (random >> 33) % buckets;
		record = calloc(1, size - 24 + (random >> 20) % 4 * 16);
		record->number = number;
		record->text = calloc(1, size - 32);
		memset(record->text, 'a' + number % 26, size - 33);
		latest = record;
		if (number % 100 == 50 && number + 1 < records) {
			lost += 2;
			continue;
		}
		record->peer = table[(random >> 7) % buckets];
		record->next = *bucket;
		*bucket = record;
	}
	printf("lost_blocks=%ld\n", latest ? lost : 0);
	for (sample_ready(); sample_command();)
		;
}
