/* Lists: slots in pools to 19.05, then one block each, and from 24.11 with their nodes inside. */
#include <string.h>

#include "slurm.h"

struct listNode {
	void *data;
	struct listNode *next;
};

struct LIST_TAG {
#if SINCE(20, 11)
	unsigned int magic;
#endif
#if SINCE(24, 11)
	int count;
#endif
	struct listNode *head, **tail;
#if SINCE(20, 11) && !SINCE(22, 5)
	struct listNode *tail_ptr;
#endif
	void *iNext;
	ListDelF fDel;
#if !SINCE(24, 11)
	int count;
#endif
#if SINCE(22, 5)
	pthread_rwlock_t mutex;
#else
	pthread_mutex_t mutex;
#endif
#if SINCE(24, 11)
	struct listNode *free_nodes, *node_allocations;
	struct listNode nodes[];
#endif
};

#if SINCE(24, 11)
enum { INNER_NODES = 247 };

static void add_spares(List list, struct listNode *nodes, int count)
{
	while (count--) {
		nodes[count].next = list->free_nodes;
		list->free_nodes = &nodes[count];
	}
}

static List new_header(void)
{
	List list = xmalloc(sizeof(*list) + INNER_NODES * sizeof(struct listNode));

	add_spares(list, list->nodes, INNER_NODES);
	return list;
}

static struct listNode *new_node(List list)
{
	struct listNode *node;

	if (!list->free_nodes) {
		node = xmalloc(INNER_NODES * sizeof(*node));
		node->next = list->node_allocations;
		list->node_allocations = node;
		add_spares(list, node + 1, INNER_NODES - 1);
	}
	node = list->free_nodes;
	list->free_nodes = node->next;
	return node;
}

static void free_header(List list)
{
	for (struct listNode *chunk; (chunk = list->node_allocations);) {
		list->node_allocations = chunk->next;
		xfree(chunk);
	}
	xfree(list);
}

#define free_node(node) (void)(node)
#elif SINCE(20, 2)
#define new_header() xmalloc(sizeof(struct LIST_TAG))
#define new_node(list) xmalloc(sizeof(struct listNode))
#define free_header(list) xfree(list)
#define free_node(node) xfree(node)
#else
enum { POOL_SLOTS = 128 };
static List list_free_lists;
static struct listNode *list_free_nodes;

/* The chain runs through each slot's first word; the rest of a free slot keeps its old contents. */
static void give_slot(void *chain, void *slot)
{
	memcpy(slot, chain, sizeof(void *));
	memcpy(chain, &slot, sizeof(void *));
}

static void *take_slot(void *chain, size_t size)
{
	char *slot;

	memcpy(&slot, chain, sizeof(void *));
	if (!slot) {
		slot = xmalloc(POOL_SLOTS * size);
		for (int spare = POOL_SLOTS - 1; spare; spare--)
			give_slot(chain, slot + spare * size);
		return slot;
	}
	memcpy(chain, slot, sizeof(void *));
	return memset(slot, 0, size);
}

#define new_header() take_slot(&list_free_lists, sizeof(struct list))
#define new_node(list) take_slot(&list_free_nodes, sizeof(struct listNode))
#define free_header(list) give_slot(&list_free_lists, list)
#define free_node(node) give_slot(&list_free_nodes, node)
#endif

List list_create(ListDelF destructor)
{
	List list = new_header();

#if SINCE(20, 11)
	list->magic = 0xDEADBEEF;
#endif
	list->tail = &list->head;
	list->fDel = destructor;
	return list;
}

void list_destroy(List list)
{
	for (struct listNode *node = list->head, *next; node; node = next) {
		next = node->next;
		if (list->fDel)
			list->fDel(node->data);
		free_node(node);
	}
#if SINCE(20, 11)
	list->magic = ~0xDEADBEEF;
#endif
	free_header(list);
}

void list_append(List list, void *item)
{
	struct listNode *node = new_node(list);

	*node = (struct listNode){ item, NULL };
	*list->tail = node;
	list->tail = &node->next;
	list->count++;
}

void *list_pop(List list)
{
	struct listNode *node = list->head;
	void *item = node->data;

	if (!(list->head = node->next))
		list->tail = &list->head;
	list->count--;
#if SINCE(24, 11)
	add_spares(list, node, 1);
#endif
	free_node(node);
	return item;
}

void *list_item(List list, int position)
{
	struct listNode *node = list ? list->head : NULL;

	while (node && position--)
		node = node->next;
	return node ? node->data : NULL;
}

void list_loop(List list)
{
	*list->tail = list->head;
}

/* Cuts the list after its second element. */
void list_dangle(List list)
{
	list->head->next->next = (struct listNode *)0xdead0000;
}
