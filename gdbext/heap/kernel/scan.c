/*
 * The hot loops of the heap analysis. twin.py does the same in Python, and documents each entry point.
 *
 * It uses neither libc nor Python, so one build serves any gdb. Python's tables are trusted; no byte of the
 * target is. Long work returns PAUSED after `budget` blocks, and goes on when it is called again.
 */
#include "reader.h"
#include "shapes.h"

/* A block's bytes, with how much of them to scan. */
struct view { const u8 *bytes; u64 words; const struct cell *cell; };

static const struct cell whole_block;

EXPORT scan_version(void)
{
	return VERSION << 16 | sizeof(struct heap);
}

EXPORT scan_walk(struct heap *h, u64 end, u64 arena_bit, u64 budget)
{
	struct reader *r = READER(h, h->word);
	u64 word = h->word, start = h->address, chunk = start;
	const u8 *bytes = start <= end ? bytes_at(r, start, end - start + 2 * word) : 0;

	if (!bytes)
		return BAD_SIZE;
	for (; chunk < end; h->address = chunk) {
		const u8 *header = bytes + (chunk - start);
		u64 field = word_at(r, header, 1), size = field & ~7ull;

		if (!budget--)
			return PAUSED;
		if (size < 4 * word || size & (h->alignment - 1) || size > end - chunk || field & 2)
			return BAD_SIZE;
		__builtin_prefetch(header + 1024);
		if (word_at(r, header + size, 1) & 1) {
			if ((field & 4) != arena_bit || size >> 34)
				return BAD_SIZE;
			h->blocks[h->count++] = (struct block){ chunk + 2 * word, size / word - 1, 0 };
		} else if (word_at(r, header + size, 0) != size) {
			return BAD_FOOTER;
		} else if (read_word(r, word_at(r, header, 2) + 3 * word) != chunk ||
			   read_word(r, word_at(r, header, 3) + 2 * word) != chunk) {
			return BAD_LINK;
		} else {
			h->found++;
			h->found_bytes += size;
		}
		chunk += size;
	}
	return DONE;
}

EXPORT scan_index(struct heap *h)
{
	u64 next = 0;

	for (const struct area *area = h->areas; area < h->areas + h->area_count; area++)
		for (u64 bucket = 0; bucket <= ((area->end - area->start) >> area->shift) + 1; bucket++) {
			u64 edge = area->start + (bucket << area->shift);

			while (next < h->count && h->blocks[next].start < edge && h->blocks[next].start < area->end)
				next++;
			h->buckets[area->first_bucket + bucket] = next;
		}
	return DONE;
}

EXPORT scan_find(struct heap *h, u64 address)
{
	return block_at(READER(h, h->word), address);
}

EXPORT scan_release(struct heap *h, u64 offset, u64 words, u64 masked)
{
	struct reader *r = READER(h, h->word);

	while (h->address) {
		u64 start = h->address + offset, index = block_at(r, start);
		struct block *block = index == NONE ? 0 : h->blocks + index;

		if (!block || block->start != start || block->label & IDLE || (words && block->words != words))
			return BAD_LINK;
		block->label = REACHED | IDLE;
		h->found++;
		h->found_bytes += block->words * h->word;
		h->target = start;
		h->address = read_word(r, start) ^ (masked ? start >> 12 : 0);
	}
	return DONE;
}

EXPORT scan_classify(struct heap *h, u64 first, u64 last, u64 fine)
{
	return FOR_WORD_SIZE(classify, h, first, last, fine);
}

INLINE struct view view_of(struct reader *r, const struct block *block)
{
	const struct heap *h = r->h;
	struct view view = { bytes_at(r, block->start, block->words * r->word), block->words, &whole_block };

	if (!view.bytes)
		return (struct view){ 0, 0, &whole_block };
	if (block->label & REACHED)
		view.cell = h->cells + (block->label & NUMBER);
	if (view.cell->header && view.cell->header <= view.words) {
		u64 asked = integer(view.bytes + h->header_integer, h->header_integer) / r->word;

		view.bytes += view.cell->header * r->word;
		view.words -= view.cell->header;
		view.words = asked < view.words ? asked : view.words;
	}
	if (view.cell->live && view.cell->live < view.words)
		view.words = view.cell->live;
	return view;
}

/* A pointer's bucket and then its block are likely cache misses, so both are fetched ahead. */
INLINE void prefetch_target(struct reader *r, u64 value, int has_bucket)
{
	const u32 *bucket = bucket_at(r, value);

	if (bucket)
		__builtin_prefetch(has_bucket ? (const void *)(r->h->blocks + *bucket) : bucket);
}

/* The next word that may be a pointer: those of the block come first, then the elements of its chain. */
INLINE int fetch(struct reader *r, const struct view *view, struct cursor *at, u64 *value)
{
	const struct cell *cell = view->cell;

	for (; at->position < view->words; at->position++)
		if (may_be_heap(r, *value = word_at(r, view->bytes, at->position))) {
			if (at->position + 256 < view->words) {
				prefetch_target(r, word_at(r, view->bytes, at->position + 32), 0);
				prefetch_target(r, word_at(r, view->bytes, at->position + 16), 1);
			}
			return 1;
		}
	if (!cell->chain_head || cell->chain_head > view->words)
		return 0;
	if (at->position == view->words)
		at->link = word_at(r, view->bytes, cell->chain_head - 1);
	*value = read_word(r, at->link + cell->chain_data * r->word);
	return at->link && at->link != at->mark;
}

INLINE void advance(struct reader *r, const struct view *view, struct cursor *at)
{
	if (at->position++ >= view->words) {
		u64 steps = at->position - view->words;

		if (!(steps & (steps - 1))) /* Brent's test for a cycle */
			at->mark = at->link;
		at->link = read_word(r, at->link + view->cell->chain_next * r->word);
	}
}

INLINE u64 slot_at(const struct view *view, u64 position)
{
	const struct cell *cell = view->cell;

	if (position >= view->words)
		return cell->span + 1;
	if (cell->stride && position >= cell->fold_start && position < cell->fold_end)
		position = cell->fold_start + (u32)(position - cell->fold_start) % cell->stride;
	return position < cell->span ? position : cell->span;
}

INLINE struct edge *edge_of(const struct heap *h, u64 key)
{
	u64 slot = scatter(key ^ key >> 31);

	while (h->edges[slot % EDGE_SLOTS].key && h->edges[slot % EDGE_SLOTS].key != key)
		slot++;
	return h->edges + slot % EDGE_SLOTS;
}

EXPORT scan_learn(struct heap *h, u64 key, u64 cell, u64 level)
{
	*edge_of(h, key) = (struct edge){ key, cell << 2 | level };
	return DONE;
}

/* Loads with nothing between them overlap their walks of the page tables. So many prefetches would be dropped. */
INLINE void touch(const void *const *places, u64 count)
{
	while (count)
		(void)*(const volatile u8 *)places[--count];
}

INLINE u64 words_ahead(const struct block *block)
{
	return block->words < WORDS_AHEAD ? block->words : WORDS_AHEAD;
}

/* Brings into the cache, for the queue's next batch: its rows, its first words, their buckets, and those rows. */
INLINE void look_ahead(struct reader *r)
{
	const struct heap *h = r->h;
	const u32 *queue = h->queue + h->head, *buckets[AHEAD * WORDS_AHEAD];
	const void *places[2 * AHEAD * WORDS_AHEAD];
	const u8 *bytes[AHEAD];
	u64 count = 0, far = 0;

	if (h->head % AHEAD || h->head + AHEAD >= h->tail)
		return;
	for (u64 i = 0; i < AHEAD; i++) {
		places[count++] = h->blocks + queue[i];
		places[count++] = h->blocks + queue[i] + 1;
	}
	touch(places, count);
	for (u64 i = count = 0; i < AHEAD; i++) {
		u64 size = words_ahead(h->blocks + queue[i]) * r->word;

		if ((bytes[i] = size ? bytes_at(r, h->blocks[queue[i]].start, size) : 0)) {
			places[count++] = bytes[i];
			places[count++] = bytes[i] + size - 1;
		}
	}
	touch(places, count);
	for (u64 i = 0; i < AHEAD; i++)
		for (u64 word = 0; bytes[i] && word < words_ahead(h->blocks + queue[i]); word++) {
			u64 value = word_at(r, bytes[i], word);

			if (value - h->blocks[queue[i]].start > NEAR_BYTES && (buckets[far] = bucket_at(r, value)))
				places[far] = buckets[far], far++;
		}
	touch(places, far);
	for (u64 i = 0; i < far; i++) {
		places[2 * i] = h->blocks + buckets[i][0] - !!buckets[i][0];
		places[2 * i + 1] = h->blocks + buckets[i][1] - !!buckets[i][1];
	}
	touch(places, 2 * far);
}

INLINE u64 spread(struct reader *r, u64 level, u64 budget)
{
	struct heap *h = r->h;

	for (; h->head < h->tail; h->head++, h->cursor = (struct cursor){ 0 }) {
		struct block *block = h->blocks + h->queue[h->head];
		struct view view = view_of(r, block);
		u64 value, index;

		if (!budget--)
			return PAUSED;
		look_ahead(r);
		for (struct cursor at = h->cursor; fetch(r, &view, &at, &value); advance(r, &view, &at)) {
			struct block *target;
			const struct edge *edge;
			u64 key, shape, payload;

			if ((index = block_near(r, block, value)) == NONE || (target = h->blocks + index)->label & REACHED)
				continue;
			shape = target->label & NUMBER;
			payload = target->start + (h->shapes[shape].traits & HAS_HEADER ? 2 * h->header_integer : 0);
			key = (u64)view.cell->node << 44 | slot_at(&view, at.position) << 17 | shape << 1 | (value != payload);
			if (!(edge = edge_of(h, key))->key) {
				h->cursor = at, h->key = key, h->target = index;
				return UNKNOWN_EDGE;
			}
			if ((edge->cell_and_level & 3) > level) {
				block->label |= FLAGGED;
				continue;
			}
			if (!(target->label & LEAF))
				h->queue[h->tail++] = index;
			target->label = REACHED | edge->cell_and_level >> 2;
		}
	}
	return DONE;
}

EXPORT scan_spread(struct heap *h, u64 level, u64 budget)
{
	return FOR_WORD_SIZE(spread, h, level, budget);
}

EXPORT scan_requeue(struct heap *h)
{
	h->head = h->tail = 0;
	for (u64 index = 0; index < h->total; index++)
		if ((h->blocks[index].label & (REACHED | FLAGGED)) == (REACHED | FLAGGED)) {
			h->blocks[index].label &= ~FLAGGED;
			h->queue[h->tail++] = index;
		}
	return DONE;
}

static u64 flood(struct heap *h, u64 barrier, u64 *budget)
{
	struct reader *r = READER(h, h->word);

	for (; h->head < h->tail; h->head++) {
		struct view view = view_of(r, h->blocks + h->queue[h->head]);
		u64 value, index;

		if (!*budget)
			return PAUSED;
		--*budget;
		look_ahead(r);
		for (struct cursor at = { 0 }; fetch(r, &view, &at, &value); advance(r, &view, &at)) {
			struct block *target;

			if ((index = block_at(r, value)) == NONE || (target = h->blocks + index)->label & barrier)
				continue;
			if (index != h->leader)
				target->label &= ~FLAGGED;
			if (target->label & VISITED)
				continue;
			target->label |= VISITED;
			h->found++;
			h->found_bytes += target->words * h->word;
			if (h->parents)
				h->parents[index] = h->queue[h->head];
			h->queue[h->tail++] = index;
		}
	}
	return DONE;
}

EXPORT scan_flood(struct heap *h, u64 budget)
{
	return flood(h, IDLE, &budget);
}

EXPORT scan_follow(struct heap *h, u64 first, u64 links, u64 budget)
{
	struct reader *r = READER(h, h->word);

	for (; h->sweep < h->found; h->sweep++, h->cursor.position = 0) {
		if (!budget--)
			return PAUSED;
		for (u64 *bit = &h->cursor.position; *bit < 64 && links >> *bit;) {
			u64 value, index;

			h->address = h->elements[h->sweep] + (first + *bit) * h->word;
			if (!(links >> (*bit)++ & 1) || !(value = read_word(r, h->address)))
				continue;
			if ((index = block_at(r, value)) == NONE || h->blocks[index].label & IDLE)
				return BAD_LINK;
			if (!(h->blocks[index].label & VISITED))
				h->elements[h->found++] = value;
			h->blocks[index].label |= VISITED;
		}
	}
	return DONE;
}

EXPORT scan_fence(struct heap *h, u64 count)
{
	struct reader *r = READER(h, h->word);

	for (u64 index; h->sweep < count; h->sweep++) {
		if ((index = block_at(r, h->elements[h->sweep])) == NONE || h->blocks[index].label & IDLE)
			return BAD_LINK;
		h->blocks[index].label |= VISITED | LEAF;
	}
	return DONE;
}

EXPORT scan_weigh(struct heap *h, u64 count, u64 budget)
{
	struct reader *r = READER(h, h->word);

	for (u64 index; flood(h, IDLE, &budget) == DONE;) {
		if (h->sweep) {
			h->weights[2 * h->sweep - 2] = h->found;
			h->weights[2 * h->sweep - 1] = h->found_bytes;
		}
		if (h->sweep == count)
			return DONE;
		h->head = h->tail = h->found = h->found_bytes = 0;
		if ((index = block_at(r, h->elements[h->sweep++])) != NONE && h->blocks[index].label & LEAF) {
			h->blocks[index].label &= ~LEAF;
			h->queue[h->tail++] = index;
			h->found = 1, h->found_bytes = h->blocks[index].words * h->word;
		}
	}
	return PAUSED;
}

EXPORT scan_forget_visits(struct heap *h)
{
	for (u64 index = 0; index < h->total; index++)
		h->blocks[index].label &= ~(VISITED | LEAF);
	return DONE;
}

EXPORT scan_find_leaders(struct heap *h, u64 budget)
{
	while (flood(h, REACHED, &budget) == DONE) {
		struct block *block;
		u64 rank;

		if (h->sweep == h->count) {
			if (!(h->ranks &= ~(1ull << h->rank)))
				return DONE;
			h->rank = top_bit(h->ranks);
			h->sweep = 0;
		}
		while (h->sweep + 1 < h->count && h->blocks[h->sweep].label & (REACHED | VISITED))
			h->sweep++;
		if ((block = h->blocks + h->sweep++)->label & (REACHED | VISITED))
			continue;
		rank = top_bit(block->words) + (h->shapes[block->label & NUMBER].traits & 0xff00 ? 32 : 0);
		h->ranks |= 1ull << rank;
		if (rank == h->rank) {
			block->label |= VISITED | FLAGGED;
			h->queue[0] = h->leader = h->sweep - 1;
			h->head = 0, h->tail = 1;
		}
	}
	return PAUSED;
}

EXPORT scan_adopt_leaders(struct heap *h)
{
	for (; h->sweep < h->count; h->sweep++) {
		struct block *block = h->blocks + h->sweep;
		const struct edge *edge;

		if ((block->label & (REACHED | FLAGGED)) != FLAGGED) {
			block->label &= ~VISITED;
		} else if ((edge = edge_of(h, h->key = (block->label & NUMBER) << 1))->key) {
			block->label = REACHED | edge->cell_and_level >> 2;
			h->queue[h->tail++] = h->sweep;
		} else {
			h->target = h->sweep;
			return UNKNOWN_EDGE;
		}
	}
	return DONE;
}

EXPORT scan_tally(struct heap *h, u64 required)
{
	u64 unreached = 0;

	for (u64 index = 0; index < h->count; index++) {
		const struct block *block = h->blocks + index;
		struct tally *tally;

		unreached += !(block->label & REACHED);
		if ((block->label & (required | REACHED)) != (required | REACHED))
			continue;
		tally = h->tallies + (block->label & NUMBER);
		if (tally->blocks < SAMPLES)
			tally->samples[tally->blocks] = index;
		if (!tally->blocks++ || block->words < tally->least_words)
			tally->least_words = block->words;
		if (block->words > tally->most_words)
			tally->most_words = block->words;
		tally->words += block->words;
	}
	return unreached;
}

EXPORT scan_used_words(struct heap *h)
{
	u64 words = 0;

	for (u64 index = 0; index < h->count; index++)
		words += h->blocks[index].label & IDLE ? 0 : h->blocks[index].words;
	return words;
}

EXPORT scan_select(struct heap *h, u64 least_words, u64 most_words, u64 first_word, u64 by_cell)
{
	struct reader *r = READER(h, h->word);
	u64 found = 0;

	for (u64 index = 0; index < h->count; index++) {
		const struct block *block = h->blocks + index;

		if (block->label & IDLE || block->words < least_words || block->words > most_words)
			continue;
		if (by_cell && !(block->label & REACHED && h->cells[block->label & NUMBER].selected))
			continue;
		if (first_word == NONE || read_word(r, block->start) == first_word)
			h->queue[found++] = index;
	}
	return found;
}

EXPORT scan_next_holder(struct heap *h, u64 last, u64 start, u64 end)
{
	struct reader *r = READER(h, h->word);

	for (; h->sweep < last; h->sweep++, h->cursor.position = 0) {
		const struct block *block = h->blocks + h->sweep;
		const u8 *bytes = block->label & IDLE ? 0 : bytes_at(r, block->start, block->words * h->word);

		for (u64 position = h->cursor.position; bytes && position < block->words; position++)
			if (word_at(r, bytes, position) - start < end - start) {
				h->cursor.position = position + 1;
				return block->start + position * h->word;
			}
	}
	return NONE;
}

/* What a word leads to, as the low bits of an audit's key; NONE for memory that is not malloc's. */
INLINE u64 destination(struct reader *r, u64 value, u64 *index)
{
	const struct heap *h = r->h;
	const struct block *target;
	u64 cell;

	if ((*index = block_at(r, value)) == NONE) {
		if (bucket_at(r, value))
			return 0;
		return bytes_at(r, value, 1) || row_at(h->codes, h->code_count, sizeof(*h->codes), value) ? NONE : 1;
	}
	target = h->blocks + *index;
	if ((target->label & (REACHED | IDLE)) != REACHED)
		return 0;
	cell = target->label & NUMBER;
	return cell << 1 | (value != target->start + h->cells[cell].header * r->word);
}

INLINE u64 audit(struct reader *r, u64 last, u64 near, u64 far, u64 budget)
{
	struct heap *h = r->h;
	struct reader *wide = READER(h, r->word);

	far = far > r->lowest + r->extent ? far : r->lowest + r->extent;
	wide->lowest = near < r->lowest ? near : r->lowest;
	wide->extent = far - wide->lowest;
	for (; h->sweep < last; h->sweep++, h->cursor = (struct cursor){ 0 }) {
		const struct block *block = h->blocks + h->sweep;
		struct view view;
		u64 value, index;

		if (!budget--)
			return PAUSED;
		if ((block->label & (REACHED | IDLE)) != REACHED || !h->cells[block->label & NUMBER].selected)
			continue;
		view = view_of(wide, block);
		for (struct cursor at = h->cursor; fetch(wide, &view, &at, &value); advance(wide, &view, &at)) {
			u64 slot = slot_at(&view, at.position), key, level;
			const struct edge *edge;

			if ((value < near && !may_be_heap(r, value)) || !may_be_heap(wide, value) ||
			    (key = destination(r, value, &index)) == NONE)
				continue;
			key |= 1ull << 63 | (u64)view.cell->node << 44 | (slot < LAST_AUDITED_SLOT ? slot : LAST_AUDITED_SLOT) << 21;
			if (!(edge = edge_of(h, key))->key) {
				h->cursor = at, h->key = key, h->target = index;
				return UNKNOWN_EDGE;
			}
			h->tallies[edge->cell_and_level >> 2].blocks++;
			level = edge->cell_and_level & 3;
			if (level == OWNED && index != NONE && !(h->blocks[index].label & VISITED)) {
				h->blocks[index].label |= VISITED;
				h->parents[index] = h->sweep;
			} else if (level != COUNTED) {
				h->key = key, h->target = index;
				h->address = at.position < view.words ? block->start + (view.cell->header + at.position) * r->word
								      : at.link + view.cell->chain_data * r->word;
				advance(wide, &view, &at);
				h->cursor = at;
				return SUSPECT;
			}
		}
	}
	return DONE;
}

EXPORT scan_audit(struct heap *h, u64 last, u64 near, u64 far, u64 budget)
{
	return FOR_WORD_SIZE(audit, h, last, near, far, budget);
}

EXPORT scan_next_pointer(struct heap *h, u64 start, u64 end, u64 barrier)
{
	struct reader *r = READER(h, h->word);
	const u8 *bytes = start < end ? bytes_at(r, start, end - start) : 0;

	for (u64 offset = 0, index; bytes && offset + h->word <= end - start; offset += h->word)
		if ((index = block_at(r, integer(bytes + offset, h->word))) != NONE && !(h->blocks[index].label & barrier))
			return start + offset;
	return NONE;
}
