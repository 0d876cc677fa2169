/* Torque 2.5: C structs on circular lists of embedded links, and connection buffers kept by descriptor. */
#include <sys/socket.h>
#include <time.h>

#define VERSION "2.5.8"
#define STATE_COUNTERS 6
#define BUFFER_BYTES 262144
#define NEW(type) ((type *) calloc(1, sizeof(type)))

typedef struct job {
	list_link ji_alljobs, ji_jobque;
	struct pbs_queue *ji_qhdr;
	struct jobfix ji_qs;
	attribute ji_wattr[JOB_ATTRIBUTES];
} job;

typedef struct pbs_queue {
	list_link qu_link, qu_jobs;
	struct queuefix qu_qs;
	int qu_numjobs;
	attribute qu_attr[QUEUE_ATTRIBUTES];
} pbs_queue;

typedef struct resource {
	list_link rs_link;
	struct resource_def *rs_defin;
	attribute rs_value;
} resource;

struct pbsnode {
	char *nd_name;
	short nd_nsn, nd_ngpus;
	unsigned short nd_state;
};

struct tcp_chan {
	struct tcpdisbuf {
		unsigned long tdis_bufsize;
		char *tdis_leadp, *tdis_thebuf;
	} readbuf, writebuf;
};

struct brp_select {
	struct brp_select *brp_next;
	char brp_jobid[1047];
};

/* Of the size of a brp_select, so that only the tag can tell. */
struct brp_status {
	list_link brp_stlink;
	char brp_objname[1007];
	list_link brp_attr;
};

typedef struct svrattrl {
	list_link al_link;
	char al_text[80];
} svrattrl;

struct batch_request {
	list_link rq_link;
	int rq_type;
	long rq_time;
	struct batch_reply {
		int brp_choice;
		union {
			char brp_jid[1047];
			struct brp_select *brp_select;
			list_link brp_status;
		} brp_un;
	} rq_reply;
	union {
		list_link rq_select;
		char rq_locate[1047];
	} rq_ind;
};

struct connection {
	enum conn_type { FromClientDIS = 3, Idle = 7 } cn_active;
} svr_conn[64];

list_link svr_alljobs = {&svr_alljobs, &svr_alljobs, NULL}, svr_queues = {&svr_queues, &svr_queues, NULL};
list_link svr_requests = {&svr_requests, &svr_requests, NULL};
struct pbsnode **pbsndmast;
int svr_totnodes;
static struct tcp_chan **volatile tcparray;
static volatile int tcparraymax;

static void clear_head(list_link *head)
{
	head->ll_prior = head->ll_next = head;
}

static void append(list_link *head, list_link *link, void *owner)
{
	*link = (list_link){head->ll_prior, head, owner};
	head->ll_prior = head->ll_prior->ll_next = link;
}

static void detach(list_link *link)
{
	link->ll_prior->ll_next = link->ll_next;
	link->ll_next->ll_prior = link->ll_prior;
	clear_head(link);
}

static void add_queue(pbs_queue *queue)
{
	clear_head(&queue->qu_jobs);
	append(&svr_queues, &queue->qu_link, queue);
}

static void add_job(job *added)
{
	append(&svr_alljobs, &added->ji_alljobs, added);
	append(&added->ji_qhdr->qu_jobs, &added->ji_jobque, added);
}

static void drop_last_job(job *last)
{
	detach(&last->ji_alljobs);
	detach(&last->ji_jobque);
}

static void add_node(const char *name, int slot_count, int state)
{
	struct pbsnode *node = NEW(struct pbsnode);

	*node = (struct pbsnode){strdup(name), slot_count, 4, state};
	pbsndmast = realloc(pbsndmast, (svr_totnodes + 1) * sizeof(node));
	pbsndmast[svr_totnodes++] = node;
}

static void add_resources(attribute *list, attribute **values)
{
	clear_head(&set(list, RESOURCES)->at_list);
	for (int index = 0; index < 2; index++) {
		resource *added = counted(NEW(resource));

		added->rs_defin = &svr_resc_def[index];
		append(&list->at_val.at_list, &added->rs_link, added);
		values[index] = &added->rs_value;
	}
}

static void damage_list(char **argv, job *victim)
{
	list_link *link = &victim->ji_alljobs;

	if (sample_switch(argv, "bad_next", 0))
		link->ll_next = (list_link *) 0x10;
	if (sample_switch(argv, "bad_prior", 0))
		link->ll_prior = link->ll_prior->ll_prior;
	if (sample_switch(argv, "cycle", 0))
		link->ll_next = link->ll_prior;
}

static int count_jobs(void)
{
	int count = 0;

	for (list_link *link = svr_alljobs.ll_next; link->ll_struct; link = link->ll_next)
		count++;
	return count;
}

/* One reply of each kind is under way, with `jobs` entries. */
static void start_replies(long jobs)
{
	for (int choice = 5; jobs && choice <= 6; choice++) {
		struct batch_request *request = NEW(struct batch_request);

		*request = (struct batch_request){.rq_type = choice == 5 ? 16 : 19, .rq_time = time(NULL), .rq_reply.brp_choice = choice};
		append(&svr_requests, &request->rq_link, request);
		if (choice == 6)
			clear_head(&request->rq_reply.brp_un.brp_status);
		for (int number = 0; number < jobs && choice == 5; number++) {
			struct brp_select *selected = NEW(struct brp_select);

			selected->brp_next = request->rq_reply.brp_un.brp_select;
			request->rq_reply.brp_un.brp_select = selected;
		}
		for (int number = 0; number < jobs && choice == 6; number++) {
			struct brp_status *status = NEW(struct brp_status);
			svrattrl *value = NEW(svrattrl);

			clear_head(&status->brp_attr);
			append(&status->brp_attr, &value->al_link, value);
			append(&request->rq_reply.brp_un.brp_status, &status->brp_stlink, status);
		}
	}
}

/* Each client has read a longer reply, and sent a longer request. */
static void grow_buffers(void)
{
	for (int descriptor = 0; descriptor < tcparraymax; descriptor++)
		for (int side = 0; tcparray[descriptor] && side < 2; side++) {
			struct tcpdisbuf *buffer = side ? &tcparray[descriptor]->writebuf : &tcparray[descriptor]->readbuf;

			buffer->tdis_bufsize += BUFFER_BYTES;
			buffer->tdis_leadp = buffer->tdis_thebuf = realloc(buffer->tdis_thebuf, buffer->tdis_bufsize);
		}
}

static void connect_client(int descriptor, int active, long written)
{
	struct tcp_chan *channel = tcparray[descriptor] = NEW(struct tcp_chan);

	channel->readbuf = (struct tcpdisbuf){BUFFER_BYTES, NULL, malloc(BUFFER_BYTES)};
	channel->writebuf = (struct tcpdisbuf){written * BUFFER_BYTES, NULL, malloc(written * BUFFER_BYTES)};
	svr_conn[descriptor].cn_active = active;
}

/* One client stays connected, and `closed` have left. */
static void serve_clients(long closed, long written)
{
	int pair[2];

	socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
	tcparraymax = 64;
	tcparray = calloc(tcparraymax, sizeof(*tcparray));
	connect_client(pair[0], FromClientDIS, written);
	for (int client = 0; client < closed; client++)
		connect_client(20 + client, Idle, written);
	printf("closed_connection_bytes=%ld\n", closed * (1 + written) * BUFFER_BYTES);
}
