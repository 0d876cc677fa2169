/* Torque 6.1: C++ classes in arrays of slots that are linked by index. */
#include <pthread.h>

#include <string>
#include <vector>

#define VERSION "6.1.3"
#define STATE_COUNTERS 7
#define NEW(type) (new type())

namespace container {

template <class T> struct item {
	std::string id;
	T ptr;
};

template <class T> struct slot {
	item<T> *pItem;
	int next, prev;
};

template <class T> struct item_container {
	void add(T element, const char *id)
	{
		if (++num >= max) {
			slots = (slot<T> *) realloc(slots, 2 * (max + 5) * sizeof(*slots));
			memset(slots + max, 0, (max + 10) * sizeof(*slots));
			max = 2 * (max + 5);
		}
		slots[num] = {new item<T>{id, element}, 0, num - 1};
		slots[num - 1].next = num;
	}

	void drop_last()
	{
		slots[num].pItem->ptr = nullptr;
		delete slots[num].pItem;
		slots[num] = {};
		slots[--num].next = 0;
	}

	pthread_mutex_t mutex;
	slot<T> *slots;
	int max, num;
};

} // namespace container

class job {
public:
	struct pbs_queue *ji_qhdr;
	jobfix ji_qs;
	pbs_attribute ji_wattr[JOB_ATTRIBUTES];
};

typedef container::item_container<job *> all_jobs;

struct pbs_queue {
	all_jobs *qu_jobs;
	queuefix qu_qs;
	int qu_numjobs;
	pbs_attribute qu_attr[QUEUE_ATTRIBUTES];
};

class resource {
public:
	resource_def *rs_defin;
	pbs_attribute rs_value;
};

struct pbsnode {
	std::string nd_name;
	struct execution_slot_tracker {
		std::vector<bool> slots;
	} nd_slots;
	short nd_ngpus;
	unsigned short nd_state;
};

all_jobs alljobs;
container::item_container<pbs_queue *> svr_queues;
container::item_container<pbsnode *> allnodes;

static void add_queue(pbs_queue *queue)
{
	queue->qu_jobs = NEW(all_jobs);
	svr_queues.add(queue, queue->qu_qs.qu_name);
}

static void add_job(job *added)
{
	alljobs.add(added, added->ji_qs.ji_jobid);
	added->ji_qhdr->qu_jobs->add(added, added->ji_qs.ji_jobid);
}

static void drop_last_job(job *last)
{
	alljobs.drop_last();
	last->ji_qhdr->qu_jobs->drop_last();
}

static void add_node(const char *name, int slot_count, int state)
{
	allnodes.add(new pbsnode{name, {std::vector<bool>(slot_count)}, 4, (unsigned short) state}, name);
}

static void add_resources(pbs_attribute *list, pbs_attribute **values)
{
	auto *resources = new std::vector<resource>(2);

	set(list, RESOURCES)->at_ptr = counted(resources);
	counted(resources->data());
	for (int index = 0; index < 2; index++) {
		(*resources)[index].rs_defin = &svr_resc_def[index];
		values[index] = &(*resources)[index].rs_value;
	}
}

static void damage_list(char **argv, job *victim)
{
	int index = atoi(victim->ji_qs.ji_jobid) + 1;

	if (sample_switch(argv, "bad_next", 0))
		alljobs.slots[index].next = 1 << 30;
	if (sample_switch(argv, "bad_prior", 0))
		alljobs.slots[index].prev--;
	if (sample_switch(argv, "cycle", 0))
		alljobs.slots[index].next = index - 1;
}

static int count_jobs()
{
	return alljobs.num;
}

/* Each request has a channel of its own, which is freed with it. */
static void serve_clients(long, long)
{
}
