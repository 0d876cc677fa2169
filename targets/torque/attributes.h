/* What both layouts share: links, attributes and their definitions. */
#include <malloc.h>

#include "sample.h"

enum { LONG = 1, CHAR, STRING, STRINGS, SIZE, RESOURCES, LIST, ACL };
enum { JOB_NAME, JOB_OWNER, JOB_PRIORITY, JOB_RESOURCES, JOB_VARIABLES, JOB_COMMENT, JOB_ATTRIBUTES };
enum { SERVER_VERSION, SERVER_MANAGERS, SERVER_TIMEOUT, SERVER_RESOURCES, SERVER_MAIL, SERVER_ATTRIBUTES };
enum { QUEUE_ENABLED, QUEUE_STARTED, QUEUE_ATTRIBUTES };

typedef struct list_link {
	struct list_link *ll_prior, *ll_next;
	void *ll_struct;
} list_link;

struct array_strings {
	int as_npointers, as_usedptr, as_bufsize;
	char *as_buf, *as_next;
	char *as_string[1];
};

struct size_value {
	unsigned long atsv_num;
	unsigned int atsv_shift : 8, atsv_units : 1;
};

#ifdef __cplusplus
#define attribute pbs_attribute
#endif

union attr_val {
	long at_long;
	char at_char;
	char *at_str;
	struct array_strings *at_arst;
	struct size_value at_size;
	list_link at_list;
	struct pbsnode *at_jinfo;
#ifdef __cplusplus
	void *at_ptr;
#endif
};

typedef struct attribute {
	unsigned int at_flags : 16, at_type : 6;
	union attr_val at_val;
} attribute;

typedef struct attribute_def {
	const char *at_name;
	unsigned int at_flags : 16, at_type : 6;
} attribute_def;

struct resource_def {
	const char *rs_name;
	unsigned int rs_flags : 16, rs_type : 6;
};

struct jobfix {
	int ji_state, ji_substate;
	char ji_jobid[1047], ji_queue[16];
};

struct queuefix {
	char qu_name[16];
};

struct server_qs {
	int sv_numjobs, sv_numque;
};

attribute_def job_attr_def[] = {
	{"Job_Name", 0, STRING},	 {"Job_Owner", 0, STRING},	{"Priority", 0, LONG},
	{"Resource_List", 0, RESOURCES}, {"Variable_List", 0, STRINGS}, {"comment", 0, STRING},
};
attribute_def svr_attr_def[] = {
	{"pbs_version", 0, STRING},	     {"managers", 0, ACL},     {"tcp_timeout", 0, LONG},
	{"resources_default", 0, RESOURCES}, {"mail_from", 0, STRING},
};
attribute_def que_attr_def[] = {{"enabled", 0, LONG}, {"started", 0, LONG}};
struct resource_def svr_resc_def[] = {{"nodes", 0, STRING}, {"mem", 0, SIZE}};

/* The usable bytes of every block given to counted(). */
static size_t counted_bytes;

static void *counted(void *block)
{
	counted_bytes += malloc_usable_size(block);
	return block;
}

static union attr_val *set(attribute *slot, int type)
{
	slot->at_flags = 1;
	slot->at_type = type;
	return &slot->at_val;
}
