/*
 * Slurm's names and layouts, chosen by -DMAJOR and -DMINOR. Lists, bitmaps and node_usage have the real
 * layouts; the other records keep the fields that gdbext reads, with each release's names and widths.
 */
#ifndef SLURM_H
#define SLURM_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define SINCE(major, minor) (MAJOR * 100 + MINOR >= (major) * 100 + (minor))
#define NO_VAL 0xfffffffe

#if SINCE(17, 2)
typedef int64_t bitstr_t;
typedef uint64_t amount_t;
typedef uint32_t state_t;
#else
typedef int32_t bitstr_t;
typedef uint32_t amount_t;
typedef uint16_t state_t;
#endif

#if SINCE(17, 11)
#define LIST_TAG xlist
#else
#define LIST_TAG list
#endif
typedef struct LIST_TAG *List; /* complete only in list.c */
typedef void (*ListDelF)(void *);

enum { JOB_PENDING, JOB_RUNNING, JOB_SUSPENDED, JOB_COMPLETE, JOB_CONFIGURING = 0x4000, JOB_COMPLETING = 0x8000 };
enum { NODE_STATE_DOWN = 1, NODE_STATE_IDLE, NODE_STATE_ALLOCATED, NODE_STATE_DRAIN = 0x200, NODE_STATE_COMPLETING = 0x400 };
enum job_state_reason { WAIT_NO_REASON, WAIT_PRIORITY, WAIT_DEPENDENCY, WAIT_RESOURCES };

typedef struct gres_state {
#if SINCE(22, 5)
	uint32_t config_flags;
#endif
	uint32_t plugin_id;
	void *gres_data;
#if SINCE(21, 8)
	char *gres_name;
	int state_type;
#endif
} gres_state_t;

typedef struct gres_node_state {
	amount_t gres_cnt_found, gres_cnt_config, gres_cnt_avail, gres_cnt_alloc;
	bitstr_t *gres_bit_alloc;
	uint16_t topo_cnt;
	bitstr_t **topo_cpus_bitmap, **topo_gres_bitmap;
	amount_t *topo_gres_cnt_alloc, *topo_gres_cnt_avail;
} gres_node_state_t;

#if SINCE(18, 8)
#define GRES_AMOUNT char *type_name; uint64_t gres_per_node, *gres_cnt_node_alloc
#define gres_cnt_each gres_per_node
#else
#define GRES_AMOUNT uint32_t gres_cnt_alloc
#define gres_cnt_each gres_cnt_alloc
#endif

typedef struct gres_job_state {
	GRES_AMOUNT;
	uint32_t node_cnt;
	bitstr_t **gres_bit_alloc, **gres_bit_step_alloc;
	amount_t *gres_cnt_step_alloc;
} gres_job_state_t;

typedef struct gres_step_state {
	GRES_AMOUNT;
	uint32_t node_cnt;
	bitstr_t *node_in_use, **gres_bit_alloc;
} gres_step_state_t;

#if SINCE(21, 8)
#define GRES_LISTS List gres_list_req, gres_list_alloc
#define gres_list_held gres_list_alloc
#define gres_list_asked gres_list_req
#else
#define GRES_LISTS List gres_list
#define gres_list_held gres_list
#define gres_list_asked gres_list
#endif

struct config_record {
	uint16_t cpus, sockets, cores, threads;
	amount_t real_memory;
};

struct node_record {
	uint32_t magic;
	char *name;
	state_t node_state;
	uint16_t cpus, cores, threads;
#if SINCE(20, 11)
	uint16_t tot_sockets;
#else
	uint16_t sockets;
#endif
#if SINCE(22, 5)
	uint32_t index;
	uint16_t tot_cores;
#endif
	amount_t real_memory;
	struct config_record *config_ptr;
	uint16_t comp_job_cnt, run_job_cnt, sus_job_cnt;
	char *reason;
	List gres_list;
};

struct part_record {
	uint32_t magic;
	char *name;
	bitstr_t *node_bitmap;
};

struct job_resources {
	bitstr_t *core_bitmap;
	uint16_t *cpus, *cpus_used, *cores_per_socket;
	amount_t *memory_allocated, *memory_used;
	uint32_t nhosts;
	bitstr_t *node_bitmap;
#if SINCE(14, 3)
	uint32_t node_req;
#else
	uint8_t node_req;
#endif
	uint32_t *sock_core_rep_count;
	uint16_t *sockets_per_node;
};

struct job_details {
	uint32_t magic, min_cpus, min_nodes;
};

typedef struct {
	uint32_t task_cnt;
	bitstr_t *task_id_bitmap;
} job_array_struct_t;

struct job_record {
	char *account;
#if SINCE(14, 3)
	uint32_t array_job_id, array_task_id;
#endif
#if SINCE(14, 11)
	job_array_struct_t *array_recs;
#endif
	struct job_details *details;
	GRES_LISTS;
	uint32_t job_id;
	struct job_record *job_next;
	struct job_resources *job_resrcs;
	state_t job_state;
	uint32_t magic;
	char *name, *nodes;
	bitstr_t *node_bitmap, *node_bitmap_cg;
	uint32_t node_cnt;
	char *partition;
	struct part_record *part_ptr;
	time_t start_time;
	char *state_desc;
	enum job_state_reason state_reason;
	List step_list;
	uint32_t total_cpus, total_nodes, user_id;
};

struct step_record {
	bitstr_t *core_bitmap_job;
	uint32_t cpu_count;
	GRES_LISTS;
	struct job_record *job_ptr;
	char *name;
	time_t start_time;
#if SINCE(14, 3)
	state_t state;
#endif
#if SINCE(20, 11)
	struct { uint32_t job_id, step_het_comp, step_id; } step_id;
#else
	uint32_t step_id;
#endif
	bitstr_t *step_node_bitmap;
};

#if SINCE(20, 2)
typedef struct {
#else
typedef struct node_use_record {
#endif
	amount_t alloc_memory;
	List gres_list;
#if SINCE(23, 11)
	List jobs;
#endif
	uint16_t node_state;
} node_use_record_t;

#if SINCE(22, 5)
typedef struct node_record **node_table_t;
#define node_at(index) (node_record_table_ptr[index])
#else
typedef struct node_record *node_table_t;
#define node_at(index) (&node_record_table_ptr[index])
#endif
extern node_table_t node_record_table_ptr;
extern int node_record_count;
extern List job_list, part_list;

/* memory.c */
void *slurm_xmalloc(size_t size, const char *file, int line, const char *function);
void slurm_xfree(void **item);
#define xmalloc(size) slurm_xmalloc(size, __FILE__, __LINE__, __func__)
#define xfree(item) slurm_xfree((void **)&(item))
char *xstrdup(const char *text);
bitstr_t *bit_alloc(int size);
bitstr_t *bit_copy(const bitstr_t *bitmap);
void bit_free(bitstr_t *bitmap);
void bit_cache(bitstr_t *bitmap);
void bit_set(bitstr_t *bitmap, int bit);
void bit_clear(bitstr_t *bitmap, int bit);
bool bit_test(const bitstr_t *bitmap, int bit);

/* list.c */
List list_create(ListDelF destructor);
void list_destroy(List list);
void list_append(List list, void *item);
void *list_pop(List list);
void *list_item(List list, int position); /* NULL past the end */
void list_loop(List list);
void list_dangle(List list);

/* gres.c */
enum { GPUS_PER_NODE = 4 };
List gres_node_list(void);
List gres_plugin_node_state_dup(List gres_list);
List gres_job_list(int gpus, int nics);
List gres_step_list(List job_gres_list);
void gres_plugin_job_alloc(List job_gres_list, List node_gres_list, int node_cnt, int node_offset, uint32_t job_id);
void gres_plugin_job_dealloc(List job_gres_list, List node_gres_list, int node_offset);
void gres_plugin_job_clear(List job_gres_list);

/* select.c, through dlopen */
struct select_ops {
	void (*node_init)(void);
	void (*account)(int node_index, long memory, int sharing);
	node_use_record_t **usage;
	void (*will_run)(bool leak, void (*while_in_use)(void));
};
extern const struct select_ops *select_ops;

/* cluster.c */
void read_slurm_conf(int nodes);
struct job_record *create_job(const char *name, int first_node, int nodes, int gpus, int nics);
void start_job(struct job_record *job_ptr);
void add_step(struct job_record *job_ptr);
void deallocate_nodes(struct job_record *job_ptr);
void cleanup_completing(struct job_record *job_ptr);
struct job_record *find_job_record(uint32_t job_id);

/* main.c and faults.c */
void lock_slurmctld(void);
void unlock_slurmctld(void);
void plant_faults(char **argv);

#endif
