/* The select plugin, with the leak of 2.2.4 as a switch. */
#include "slurm.h"

/* Like the real plugins, it defines the controller's globals again. The loader never uses these copies. */
node_table_t node_record_table_ptr;
int node_record_count;
List job_list;

const uint32_t plugin_version = SINCE(15, 8) ? MAJOR << 16 | MINOR << 8 | MICRO : 91;
__attribute__((visibility("protected"))) node_use_record_t *select_node_usage;
static volatile int select_node_cnt;
__attribute__((visibility("protected"))) bool select_state_initializing = true;

#if SINCE(20, 2)
#define _dup_node_usage node_data_dup_use
#define _destroy_node_data node_data_destroy
#endif

static void select_p_node_init(void)
{
	select_node_cnt = node_record_count;
	select_node_usage = xmalloc(select_node_cnt * sizeof(*select_node_usage));
	select_state_initializing = false;
}

static void account(int node_index, long memory, int sharing)
{
	select_node_usage[node_index].alloc_memory += memory;
	select_node_usage[node_index].node_state += sharing;
}

static __attribute__((noipa)) node_use_record_t *_dup_node_usage(node_use_record_t *orig_ptr)
{
	node_use_record_t *new_use_ptr = xmalloc(select_node_cnt * sizeof(*new_use_ptr));

	for (int i = 0; i < select_node_cnt; i++) {
		struct node_record *node = node_at(i);

		new_use_ptr[i] = orig_ptr[i];
		if (node && node->gres_list)
			new_use_ptr[i].gres_list = gres_plugin_node_state_dup(node->gres_list);
	}
	return new_use_ptr;
}

static __attribute__((noipa)) void _destroy_node_data(node_use_record_t *node_usage, bool leak)
{
	for (int i = 0; i < (leak ? 1 : select_node_cnt); i++)
		if (node_usage[i].gres_list)
			list_destroy(node_usage[i].gres_list);
	xfree(node_usage);
}

static void _will_run_test(bool leak, void (*while_in_use)(void))
{
	node_use_record_t *future_usage = _dup_node_usage(select_node_usage);

	if (while_in_use)
		while_in_use();
	_destroy_node_data(future_usage, leak);
	__asm__ volatile(""); /* no tail call, so that this frame shows in stacks */
}

const struct select_ops ops = { select_p_node_init, account, &select_node_usage, _will_run_test };
