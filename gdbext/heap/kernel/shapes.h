/* Sorting blocks by what they show of themselves: size, header, magic, code pointer or text. */
#ifndef SHAPES_H
#define SHAPES_H

#include "reader.h"

/* All eight bytes are from 32 to 126. */
INLINE int is_printable(u64 bytes)
{
	const u64 ones = 0x0101010101010101;

	return !(((bytes - 32 * ones) | (bytes + ones) | bytes) & 128 * ones);
}

INLINE int is_text(struct reader *r, const u8 *bytes, u64 size, int exact)
{
	u64 length = 0, most = size < 128 ? size : 128;

	while (length + 8 <= most && is_printable(integer(bytes + length, 8)))
		length += 8;
	for (; length < most && bytes[length]; length++)
		if (bytes[length] < 32 ? bytes[length] < 9 || bytes[length] > 13 : bytes[length] > 126 && length < 8)
			return 0;
	if (length == size || (length < 3 && !(exact && length && size == length + 1)))
		return 0;
	if (length < 128 && size > 2 * length + 64)
		return 0;
	/* A 64-bit address has a zero among its bytes. */
	return size < r->word || (r->word == 8 && length >= 8) || !bytes_at(r, word_at(r, bytes, 0), 1);
}

INLINE int is_leaf(const struct reader *r, const u8 *bytes, u64 words)
{
	if (!bytes || words > MOST_LEAF_WORDS)
		return 0;
	while (words)
		if (may_be_heap(r, word_at(r, bytes, --words)))
			return 0;
	return 1;
}

INLINE const struct code *code_at(struct reader *r, u64 value)
{
	const struct heap *h = r->h;

	if (!h->code_count || value < h->codes->start || value >= h->codes[h->code_count - 1].end || bucket_at(r, value))
		return 0;
	return row_at(h->codes, h->code_count, sizeof(*h->codes), value);
}

INLINE struct shape shape_of(struct reader *r, const struct block *block, const u8 *bytes, u64 fine)
{
	const struct heap *h = r->h;
	u64 usable = block->words * r->word, header = 2 * h->header_integer, words;
	struct shape shape = { usable, 0, h->shapes[block->label & NUMBER].traits & 0xff };

	if (!bytes)
		return shape;
	if (shape.traits) {
		shape.traits |= IS_EXACT;
	} else if (header && header <= usable && integer(bytes, header / 2) == h->header_magic) {
		u64 asked = integer(bytes + header / 2, header / 2);

		if (asked <= usable - header && usable - header - asked < (usable < 4000 ? 64 : 8192)) {
			shape = (struct shape){ asked, 0, HAS_HEADER | IS_EXACT };
			bytes += header;
		}
	}
	for (u64 i = 0; i < h->magic_count && !(shape.traits & 0xff00); i++)
		if (h->magics[i].offset + 4 <= shape.size && integer(bytes + h->magics[i].offset, 4) == h->magics[i].value)
			shape.traits |= (i + 1) << 8;
	words = shape.size < SIGN_WORDS * r->word ? shape.size / r->word : SIGN_WORDS;
	for (u64 i = 0; i < words; i++) {
		u64 value = word_at(r, bytes, i), index;
		const struct code *code;

		if (!shape.code && (code = code_at(r, value)) && (!i || code->executable)) {
			shape.code = value;
			shape.traits |= i << 16;
		} else if (fine && (index = block_at(r, value)) != NONE && !(h->blocks[index].label & IDLE)) {
			shape.traits |= 1ull << (32 + i);
		}
	}
	if (!(shape.traits & 0xffff) && !shape.code && is_text(r, bytes, shape.size, shape.traits & IS_EXACT)) {
		shape.size = usable - (shape.traits & HAS_HEADER ? header : 0);
		shape.traits = (shape.traits & ~(u64)IS_EXACT) | IS_TEXT;
	}
	if (shape.size > 16384) {
		shape.size &= ~0ull << (top_bit(shape.size) - 2);
		shape.traits &= ~(u64)IS_EXACT;
	}
	return shape;
}

INLINE u32 *slot_of(const struct heap *h, struct shape shape)
{
	for (u64 slot = scatter(shape.size ^ shape.code << 13 ^ shape.traits << 7 ^ shape.traits >> 29);; slot++) {
		u32 *number = h->shape_slots + slot % SHAPE_SLOTS;
		const struct shape *known = h->shapes + *number;

		if (!*number || (known->size == shape.size && known->code == shape.code && known->traits == shape.traits))
			return number;
	}
}

INLINE u64 classify(struct reader *r, u64 first, u64 last, u64 fine)
{
	struct heap *h = r->h;

	for (struct block *block = h->blocks + first; block < h->blocks + last; block++) {
		struct shape shape;
		const u8 *bytes;
		u32 *number;

		if (block->label & REACHED)
			continue;
		if ((bytes = bytes_at(r, block->start, block->words * r->word)))
			__builtin_prefetch(bytes + 1024);
		shape = shape_of(r, block, bytes, fine);
		number = slot_of(h, shape);
		if (!*number && h->shape_count >= MOST_FINE_SHAPES) {
			shape = (struct shape){ 1ull << top_bit(shape.size) >> !shape.size, 0, shape.traits & (HAS_HEADER | 0xff) };
			number = slot_of(h, shape);
		}
		if (!*number)
			h->shapes[*number = h->shape_count++] = shape;
		block->label = *number | (is_leaf(r, bytes, block->words) ? LEAF : 0);
	}
	return DONE;
}

#endif
