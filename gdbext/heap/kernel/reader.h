/* Reading the target's memory within bounds, and finding the block that holds an address. */
#ifndef READER_H
#define READER_H

#include "scan.h"

#define EXPORT __attribute__((visibility("default"))) u64
#define INLINE static inline __attribute__((always_inline))

/*
 * The tables, as one call reads them. It keeps the span and the area of the last search, which usually serve
 * the next too. The hot loops are compiled once for each word size.
 */
struct reader { struct heap *h; u64 word, lowest, extent; struct span span; struct area area; };

#define FOR_WORD_SIZE(function, h, ...) \
	((h)->word == 8 ? function(READER(h, 8), __VA_ARGS__) : function(READER(h, 4), __VA_ARGS__))
#define READER(h, word) (struct reader[]){ reader_of(h, word) }

INLINE struct reader reader_of(struct heap *h, u64 word)
{
	u64 lowest = h->area_count ? h->areas[0].start : 0, end = h->area_count ? h->areas[h->area_count - 1].end : 0;

	return (struct reader){ h, word, lowest, end - lowest, { 0, 0, 0 }, { 0, 0, 0, 0 } };
}

INLINE u64 integer(const u8 *bytes, u64 size)
{
	u64 wide;
	u32 narrow;

	if (size == 8)
		return __builtin_memcpy(&wide, bytes, 8), wide;
	return __builtin_memcpy(&narrow, bytes, 4), narrow;
}

INLINE u64 word_at(const struct reader *r, const u8 *bytes, u64 index)
{
	return integer(bytes + index * r->word, r->word);
}

INLINE int may_be_heap(const struct reader *r, u64 value)
{
	return value - r->lowest < r->extent;
}

/* In a sorted table whose rows start with their first and last address, the row that holds `address`. */
INLINE const void *row_at(const void *table, u64 count, u64 size, u64 address)
{
	const u8 *row = table;

	if (!count || address < *(const u64 *)row)
		return 0;
	for (; count > 1; count -= count / 2)
		if (*(const u64 *)(row + count / 2 * size) <= address)
			row += count / 2 * size;
	return address < ((const u64 *)row)[1] ? row : 0;
}

INLINE const u8 *bytes_at(struct reader *r, u64 address, u64 size)
{
	if (address - r->span.start >= r->span.end - r->span.start) {
		const struct span *span = row_at(r->h->spans, r->h->span_count, sizeof(*span), address);

		if (!span)
			return 0;
		r->span = *span;
	}
	return size <= r->span.end - address ? r->span.bytes + (address - r->span.start) : 0;
}

INLINE u64 read_word(struct reader *r, u64 address)
{
	const u8 *bytes = bytes_at(r, address, r->word);

	return bytes ? integer(bytes, r->word) : 0;
}

INLINE const u32 *bucket_at(struct reader *r, u64 address)
{
	if (!may_be_heap(r, address))
		return 0;
	if (address - r->area.start >= r->area.end - r->area.start) {
		const struct area *area = row_at(r->h->areas, r->h->area_count, sizeof(*area), address);

		if (!area)
			return 0;
		r->area = *area;
	}
	return r->h->buckets + r->area.first_bucket + ((address - r->area.start) >> r->area.shift);
}

INLINE u64 block_at(struct reader *r, u64 address)
{
	const u32 *bucket = bucket_at(r, address);
	const struct block *block;
	u64 first, count;

	if (!bucket || !bucket[1])
		return NONE;
	first = bucket[0] - !!bucket[0]; /* the block before the bucket may reach into it */
	for (block = r->h->blocks + first, count = bucket[1] - first; count > 1; count -= count / 2)
		block += block[count / 2].start <= address ? count / 2 : 0;
	return address - block->start < block->words * r->word ? (u64)(block - r->h->blocks) : NONE;
}

/* A block often points at the one allocated after it, whose row is at hand. */
INLINE u64 block_near(struct reader *r, const struct block *from, u64 address)
{
	u64 next = from + 1 - r->h->blocks;

	if (next < r->h->count && address - from[1].start < from[1].words * r->word && may_be_heap(r, address))
		return next;
	return block_at(r, address);
}

INLINE u64 top_bit(u64 value)
{
	return 63 - __builtin_clzll(value | 1);
}

INLINE u64 scatter(u64 value)
{
	return value * 0x9e3779b97f4a7c15 >> 40;
}

#endif
