/* The tables that the kernel shares with Python. tables.py declares the same, in the same order. */
#ifndef SCAN_H
#define SCAN_H

typedef __UINT8_TYPE__ u8;
typedef __UINT32_TYPE__ u32;
typedef __UINT64_TYPE__ u64;

#define VERSION 4
#define NONE ((u64)-1)

/* A block's label: its shape until it is reached, and its cell from then on. */
#define REACHED (1u << 31)
#define IDLE (1u << 30)
#define VISITED (1u << 29)
#define FLAGGED (1u << 28) /* reached: it has pointers left for a later level; else: it leads a leak */
#define LEAF (1u << 27) /* not reached, and none of its words is near the heap; else: it is yet to be weighed */
#define NUMBER 0xffffffu

#define MOST_SHAPES 65536
#define MOST_FINE_SHAPES 60000
#define SHAPE_SLOTS (2 * MOST_SHAPES)
#define EDGE_SLOTS (1 << 20)
#define SIGN_WORDS 16
#define MOST_LEAF_WORDS 64
#define NEAR_BYTES 256
#define AHEAD 64
#define WORDS_AHEAD 8
#define SAMPLES 3
#define LAST_AUDITED_SLOT ((1u << 23) - 1)

/* A shape's traits: a byte each for its pool, magic, code word and flags, then a bit for each pointer. */
#define HAS_HEADER (1u << 24)
#define IS_EXACT (1u << 25)
#define IS_TEXT (1u << 26)

enum outcome { DONE, PAUSED, UNKNOWN_EDGE, BAD_SIZE, BAD_FOOTER, BAD_LINK, SUSPECT };
enum audit_level { COUNTED, OWNED, SUSPECTED };

struct span { u64 start, end; const u8 *bytes; };
struct area { u64 start, end, first_bucket, shift; };
struct block { u64 start; u32 words, label; };
struct code { u64 start, end, executable; };
struct magic { u64 offset, value; };
struct shape { u64 size, code, traits; };
struct edge { u64 key, cell_and_level; };
struct tally { u64 blocks, words, least_words, most_words, samples[SAMPLES]; };
struct cursor { u64 position, link, mark; };

/* How to scan the blocks that share a label. All offsets are in words. */
struct cell {
	u32 node, header, fold_start, fold_end, stride, span, live;
	u32 chain_head, chain_data, chain_next; /* chain_head is one more than the offset, or 0 */
	u32 selected;
};

struct heap {
	const struct span *spans;
	const struct area *areas;
	struct block *blocks;
	u32 *buckets, *queue, *parents;
	const struct code *codes;
	const struct magic *magics;
	struct shape *shapes;
	u32 *shape_slots;
	const struct cell *cells;
	struct edge *edges;
	struct tally *tallies;
	u64 *elements, *weights; /* the addresses of a list's nodes; and the blocks and bytes of each */

	u64 word, alignment, header_magic, header_integer;
	u64 span_count, area_count, code_count, magic_count, shape_count;
	u64 count, total; /* blocks; and those with the roots that follow them */
	u64 head, tail;
	struct cursor cursor;
	u64 sweep, rank, ranks, leader;
	u64 address, key, target, found, found_bytes; /* results */
};

#endif
