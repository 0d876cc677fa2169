/* xmalloc and bitmaps. */
#include <stdlib.h>
#include <string.h>

#include "slurm.h"

#if SINCE(14, 11)
typedef size_t header_t;
#else
typedef int header_t;
#endif

enum { WORD_BITS = 8 * sizeof(bitstr_t) };

static void *volatile cached_bitstr;

void *slurm_xmalloc(size_t size, const char *file, int line, const char *function)
{
	header_t *header = calloc(1, size + 2 * sizeof(header_t));

	(void)file, (void)line, (void)function;
	if (!header)
		abort();
	header[0] = 0x42;
	header[1] = size;
	return header + 2;
}

void slurm_xfree(void **item)
{
	if (*item) {
		volatile header_t *header = (header_t *)*item - 2;

		header[0] = 0;
		free((void *)header);
		*item = NULL;
	}
}

char *xstrdup(const char *text)
{
	return strcpy(xmalloc(strlen(text) + 1), text);
}

static size_t bitmap_bytes(int size)
{
	return (2 + (size + WORD_BITS - 1) / WORD_BITS) * sizeof(bitstr_t);
}

bitstr_t *bit_alloc(int size)
{
	bitstr_t *bitmap = SINCE(14, 3) ? xmalloc(bitmap_bytes(size)) : calloc(1, bitmap_bytes(size));

	bitmap[0] = 0x42434445;
	bitmap[1] = size;
	return bitmap;
}

bitstr_t *bit_copy(const bitstr_t *bitmap)
{
	return memcpy(bit_alloc(bitmap[1]), bitmap, bitmap_bytes(bitmap[1]));
}

void bit_free(bitstr_t *bitmap)
{
	if (!bitmap)
		return;
	*(volatile bitstr_t *)bitmap = 0;
	if (SINCE(14, 3))
		xfree(bitmap);
	else
		free(bitmap);
}

/* From 24.11, freed bitmaps of one size wait here. */
void bit_cache(bitstr_t *bitmap)
{
	*(void **)bitmap = cached_bitstr;
	cached_bitstr = bitmap;
}

void bit_set(bitstr_t *bitmap, int bit)
{
	bitmap[2 + bit / WORD_BITS] |= (uint64_t)1 << bit % WORD_BITS;
}

void bit_clear(bitstr_t *bitmap, int bit)
{
	bitmap[2 + bit / WORD_BITS] &= ~((uint64_t)1 << bit % WORD_BITS);
}

bool bit_test(const bitstr_t *bitmap, int bit)
{
	return bitmap[2 + bit / WORD_BITS] >> bit % WORD_BITS & 1;
}
