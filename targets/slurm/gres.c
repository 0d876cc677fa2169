/* Gres of nodes, jobs and steps, with the two NULL-array crashes of 14.03. */
#include <stddef.h>

#include "slurm.h"

#define RELEASE (MAJOR * 10000 + MINOR * 100 + MICRO)
#define each_gres(gres, list) \
	for (gres_state_t *gres = list_item(list, 0); gres; gres = next_gres(list, gres))
#if SINCE(21, 8)
#define _gres_job_list_delete gres_job_list_delete
#define _gres_step_list_delete gres_step_list_delete
#endif

enum { GPU = 7696487, NIC = 6515054 };

static struct {
	char *gres_name;
	uint32_t plugin_id;
} *volatile gres_context;
static volatile int gres_context_cnt = -1;

static gres_state_t *next_gres(List list, const gres_state_t *gres)
{
	return gres == list_item(list, 0) ? list_item(list, 1) : NULL; /* there are two kinds at most */
}

static void *append_gres(List list, uint32_t plugin_id, size_t size)
{
	gres_state_t *gres = xmalloc(sizeof(*gres));

	gres->plugin_id = plugin_id;
	gres->gres_data = xmalloc(size);
#if SINCE(21, 8)
	gres->gres_name = xstrdup(plugin_id == GPU ? "gpu" : "nic");
#endif
	list_append(list, gres);
	return gres->gres_data;
}

static void free_gres(gres_state_t *gres)
{
#if SINCE(21, 8)
	xfree(gres->gres_name);
#endif
	xfree(gres->gres_data);
	xfree(gres);
}

static void free_bitmaps(bitstr_t ***array, uint32_t count)
{
	for (uint32_t i = 0; *array && i < count; i++)
		bit_free((*array)[i]);
	xfree(*array);
}

static void _gres_node_list_delete(void *item)
{
	bit_free(((gres_node_state_t *)((gres_state_t *)item)->gres_data)->gres_bit_alloc);
	free_gres(item);
}

static void _gres_job_list_delete(void *item)
{
	gres_job_state_t *state = ((gres_state_t *)item)->gres_data;

	free_bitmaps(&state->gres_bit_alloc, state->node_cnt);
	free_bitmaps(&state->gres_bit_step_alloc, state->node_cnt);
	xfree(state->gres_cnt_step_alloc);
#if SINCE(18, 8)
	xfree(state->gres_cnt_node_alloc);
#endif
	free_gres(item);
}

static void _gres_step_list_delete(void *item)
{
	gres_step_state_t *state = ((gres_state_t *)item)->gres_data;

	bit_free(state->node_in_use);
	free_bitmaps(&state->gres_bit_alloc, state->node_cnt);
	free_gres(item);
}

List gres_node_list(void)
{
	List list = list_create(_gres_node_list_delete);
	gres_node_state_t *gpus = append_gres(list, GPU, sizeof(*gpus));
	gres_node_state_t *nics = append_gres(list, NIC, sizeof(*nics));

	if (!gres_context) {
		gres_context = xmalloc(2 * sizeof(*gres_context));
		gres_context[0].gres_name = xstrdup("gpu");
		gres_context[0].plugin_id = GPU;
		gres_context[1].gres_name = xstrdup("nic");
		gres_context[1].plugin_id = NIC;
		gres_context_cnt = 2;
	}
	gpus->gres_cnt_config = gpus->gres_cnt_avail = GPUS_PER_NODE;
	gpus->gres_bit_alloc = bit_alloc(GPUS_PER_NODE);
	nics->gres_cnt_config = nics->gres_cnt_avail = 2; /* counted, with no devices */
	return list;
}

List gres_plugin_node_state_dup(List gres_list)
{
	List new_list = list_create(_gres_node_list_delete);

	each_gres(gres, gres_list) {
		gres_node_state_t *copy = append_gres(new_list, gres->plugin_id, sizeof(*copy));

		*copy = *(gres_node_state_t *)gres->gres_data;
		if (copy->gres_bit_alloc)
			copy->gres_bit_alloc = bit_copy(copy->gres_bit_alloc);
	}
	return new_list;
}

List gres_job_list(int gpus, int nics)
{
	List list = list_create(_gres_job_list_delete);

	((gres_job_state_t *)append_gres(list, GPU, sizeof(gres_job_state_t)))->gres_cnt_each = gpus;
	if (nics)
		((gres_job_state_t *)append_gres(list, NIC, sizeof(gres_job_state_t)))->gres_cnt_each = nics;
	return list;
}

/* A step takes all of its job's gres, and so gives the job its step arrays. */
List gres_step_list(List job_gres_list)
{
	List list = list_create(_gres_step_list_delete);

	each_gres(gres, job_gres_list) {
		gres_job_state_t *job = gres->gres_data;
		gres_step_state_t *step = append_gres(list, gres->plugin_id, sizeof(*step));

		step->gres_cnt_each = job->gres_cnt_each;
		step->node_cnt = job->node_cnt;
		step->node_in_use = bit_alloc(job->node_cnt);
		step->gres_bit_alloc = xmalloc(job->node_cnt * sizeof(bitstr_t *));
		xfree(job->gres_bit_step_alloc);
		job->gres_bit_step_alloc = xmalloc(job->node_cnt * sizeof(bitstr_t *));
		for (uint32_t n = 0; n < job->node_cnt; n++) {
			bit_set(step->node_in_use, n);
			job->gres_cnt_step_alloc[n] = job->gres_cnt_each;
			if (job->gres_bit_alloc[n]) {
				step->gres_bit_alloc[n] = bit_copy(job->gres_bit_alloc[n]);
				job->gres_bit_step_alloc[n] = bit_copy(job->gres_bit_alloc[n]);
			}
		}
	}
	return list;
}

/* The arrays are made only while node_cnt is 0, so a stale count leads to a NULL dereference. */
__attribute__((noipa)) int _job_alloc(void *job_gres_data, void *node_gres_data, int node_cnt, int node_offset, uint32_t job_id)
{
	gres_job_state_t *job_gres_ptr = job_gres_data;
	gres_node_state_t *node_gres_ptr = node_gres_data;
	amount_t wanted = job_gres_ptr->gres_cnt_each;

	(void)job_id;
	if (!job_gres_ptr->node_cnt) {
		job_gres_ptr->node_cnt = node_cnt;
		xfree(job_gres_ptr->gres_bit_alloc);
		job_gres_ptr->gres_bit_alloc = xmalloc(node_cnt * sizeof(bitstr_t *));
		xfree(job_gres_ptr->gres_cnt_step_alloc);
		job_gres_ptr->gres_cnt_step_alloc = xmalloc(node_cnt * sizeof(amount_t));
#if SINCE(18, 8)
		job_gres_ptr->gres_cnt_node_alloc = xmalloc(node_cnt * sizeof(uint64_t));
#endif
#if SINCE(21, 8)
		job_gres_ptr->gres_bit_step_alloc = xmalloc(node_cnt * sizeof(bitstr_t *));
#endif
	}
#if SINCE(18, 8)
	job_gres_ptr->gres_cnt_node_alloc[node_offset] = wanted;
#endif
	bit_free(job_gres_ptr->gres_bit_alloc[node_offset]);
	job_gres_ptr->gres_bit_alloc[node_offset] = node_gres_ptr->gres_bit_alloc ? bit_alloc(GPUS_PER_NODE) : NULL;
	node_gres_ptr->gres_cnt_alloc += wanted;
	for (int device = 0; node_gres_ptr->gres_bit_alloc && wanted && device < GPUS_PER_NODE; device++) {
		if (!bit_test(node_gres_ptr->gres_bit_alloc, device)) {
			bit_set(node_gres_ptr->gres_bit_alloc, device);
			bit_set(job_gres_ptr->gres_bit_alloc[node_offset], device);
			wanted--;
		}
	}
	return 0;
}

static gres_node_state_t *on_node(List node_gres_list, const gres_state_t *gres)
{
	return ((gres_state_t *)list_item(node_gres_list, gres->plugin_id == NIC))->gres_data;
}

void gres_plugin_job_alloc(List job_gres_list, List node_gres_list, int node_cnt, int node_offset, uint32_t job_id)
{
	each_gres(gres, job_gres_list)
		_job_alloc(gres->gres_data, on_node(node_gres_list, gres), node_cnt, node_offset, job_id);
}

void gres_plugin_job_dealloc(List job_gres_list, List node_gres_list, int node_offset)
{
	each_gres(gres, job_gres_list) {
		gres_job_state_t *job = gres->gres_data;
		gres_node_state_t *node = on_node(node_gres_list, gres);

		node->gres_cnt_alloc -= job->gres_cnt_each;
		for (int device = 0; node->gres_bit_alloc && device < GPUS_PER_NODE; device++)
			if (bit_test(job->gres_bit_alloc[node_offset], device))
				bit_clear(node->gres_bit_alloc, device);
	}
}

void gres_plugin_job_clear(List job_gres_list)
{
	gres_job_state_t *job_state_ptr = NULL;

	each_gres(job_gres_ptr, job_gres_list) {
		job_state_ptr = job_gres_ptr->gres_data;
		for (uint32_t i = 0; RELEASE == 140305 && i < job_state_ptr->node_cnt; i++) {
			bit_free(job_state_ptr->gres_bit_step_alloc[i]); /* with no test for NULL */
			job_state_ptr->gres_bit_step_alloc[i] = NULL;
		}
		free_bitmaps(&job_state_ptr->gres_bit_alloc, job_state_ptr->node_cnt);
		free_bitmaps(&job_state_ptr->gres_bit_step_alloc, job_state_ptr->node_cnt);
		xfree(job_state_ptr->gres_cnt_step_alloc);
		if (RELEASE != 140305 && RELEASE != 140306)
			job_state_ptr->node_cnt = 0;
	}
	if (job_state_ptr) /* those two releases reset the last entry only */
		job_state_ptr->node_cnt = 0;
}
