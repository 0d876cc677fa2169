/*
 * A stand-in for HTCondor's schedd, with its class names and exported job count.
 *
 * Switches: jobs=N, clusters=N   the queue
 *           keep=N, lose=N       ads that a cache keeps for ever, and ads that nothing points to
 *           ghosts=N             jobs taken off the queue and its count, but never deleted
 *           value_bytes=N        the size of the one large string in each kept or lost ad
 *           payload=N            jobs of cluster 2 that each have their own Payload of value_bytes, in the cache
 *           shared               those values are all the same, and so are kept once
 *           limit_mb=N           RLIMIT_AS
 * Commands: remove               delete every job, leaving the heap pinned at its peak
 *           grow                 keep and lose as many ads again
 *           edit                 give as many more jobs a Payload
 *           tangle               make the value of cluster 2's Owner point at itself
 *           tangle-all           the same for every cluster
 *           lose-ids             give cluster 2's ad the id of cluster 1
 *           crash                read through NULL for job 2.7
 *           exhaust              keep ads until `new` throws, which aborts
 *           exhaust-unchecked    the same, ending in a write through the NULL that malloc returned
 */
#include <malloc.h>
#include <sys/resource.h>

#include <memory>
#include <new>
#include <string>
#include <unordered_map>
#include <vector>

#include "sample.h"

namespace classad {

struct ExprTree {
	virtual ~ExprTree() {}
};

struct IntegerLiteral : ExprTree {
	explicit IntegerLiteral(long long number) : value(number) {}
	long long value;
};

struct StringLiteral : ExprTree {
	/* Room that is reserved but not written costs address space only, which keeps a 4 GB core sparse. */
	StringLiteral(const char *text, size_t room)
	{
		value.reserve(room);
		value = text;
	}
	std::string value;
};

struct CacheEntry {
	virtual ~CacheEntry() { delete tree; }
	std::string name, text;
	ExprTree *tree = nullptr; /* until it is parsed */
};

struct CachedExprEnvelope : ExprTree {
	const void *scope;
	std::shared_ptr<CacheEntry> entry;
};

#ifdef HASHED_ATTRIBUTES
using AttrList = std::unordered_map<std::string, ExprTree *>;
#else
struct AttrList : std::vector<std::pair<std::string, ExprTree *>> {
	ExprTree *&operator[](const char *name)
	{
		emplace_back(name, nullptr);
		return back().second;
	}
};
#endif

struct ClassAd : ExprTree {
	~ClassAd() override
	{
		for (auto &attribute : attributes)
			delete attribute.second;
	}
	AttrList attributes;
	ClassAd *chained_parent = nullptr;
};

} // namespace classad

struct JobQueueBase : classad::ClassAd {
	int cluster = 0, proc = -1;
};

struct JobQueueCluster : JobQueueBase {
	int size = 0;
};

struct JobQueueJob : JobQueueBase {
	int status = 5;
};

extern "C" const char *CondorVersion()
{
	return "$CondorVersion: 23.9.6 2024-08-08 BuildID: sample $";
}

int TotalJobsCount;
std::vector<classad::ClassAd *> MatchCache;

struct HashBucket {
	int cluster, proc;
	JobQueueBase *value;
	HashBucket *next;
};

static struct HashTable {
	int size = 1023, count = 0;
	HashBucket **buckets = new HashBucket *[size]();

	HashBucket *&chain(int cluster, int proc) { return buckets[(cluster * 1013 + proc + 1) % size]; }

	JobQueueBase *find(int cluster, int proc)
	{
		HashBucket *bucket = chain(cluster, proc);

		while (bucket->cluster != cluster || bucket->proc != proc)
			bucket = bucket->next;
		return bucket->value;
	}

	void insert(JobQueueBase *ad)
	{
		HashBucket *&first = chain(ad->cluster, ad->proc);

		first = new HashBucket{ad->cluster, ad->proc, ad, first};
		count++;
	}
} *volatile queue;

static std::vector<JobQueueBase *> ghosts;
static std::string *volatile pin;
static size_t value_bytes;

static void fill(classad::ClassAd *ad, int attributes)
{
	char name[32];

	for (int index = 0; index < attributes; index++) {
		snprintf(name, sizeof(name), index % 4 ? "Attr%d" : "CumulativeRemoteAttr%d", index);
		if (index % 2)
			ad->attributes[name] = new classad::IntegerLiteral(index);
		else
			ad->attributes[name] = new classad::StringLiteral("/home/alice/experiments/run", 0);
	}
}

static void set_cached(classad::ClassAd *ad, const char *name, const std::string &value, bool parsed)
{
	static std::unordered_map<std::string, std::unordered_map<std::string, std::weak_ptr<classad::CacheEntry>>> cache;
	std::string text = '"' + value + '"';
	auto *envelope = new classad::CachedExprEnvelope;

	envelope->scope = ad;
	envelope->entry = cache[name][text.c_str()].lock();
	if (!envelope->entry) {
		envelope->entry.reset(new classad::CacheEntry);
		envelope->entry->name = name;
		envelope->entry->text = text.c_str();
		envelope->entry->tree = parsed ? new classad::StringLiteral(value.c_str(), 0) : nullptr;
		cache[name][text] = envelope->entry;
	}
	ad->attributes[name] = envelope;
}

static void __attribute__((noinline)) add_payloads(long jobs, bool shared)
{
	static int proc;
	size_t before = mallinfo2().uordblks + mallinfo2().hblkhd;

	for (; jobs--; proc++)
		set_cached(queue->find(2, proc), "Payload",
			   "hunter2" + std::to_string(shared ? 0 : proc) + std::string(value_bytes, 'x'), true);
	printf("payload_bytes=%zu\n", mallinfo2().uordblks + mallinfo2().hblkhd - before);
}

static JobQueueJob *new_job(JobQueueCluster *cluster)
{
	auto *job = new JobQueueJob;

	job->cluster = cluster->cluster;
	job->proc = cluster->size++;
	job->chained_parent = cluster;
	fill(job, 8);
	return job;
}

static void submit(long jobs, long cluster_count, long ghost_count)
{
	std::vector<JobQueueCluster *> clusters;

	queue = new HashTable;
	for (int id = 1; id <= cluster_count; id++) {
		clusters.push_back(new JobQueueCluster);
		clusters.back()->cluster = id;
		fill(clusters.back(), 70);
		set_cached(clusters.back(), "Owner", id == 2 ? "bo" : "alice", false);
		queue->insert(clusters.back());
	}
	for (; TotalJobsCount < jobs; TotalJobsCount++)
		queue->insert(new_job(clusters[TotalJobsCount % cluster_count]));
	while (ghost_count--)
		ghosts.push_back(new_job(clusters[0]));
}

static classad::ClassAd *new_large_ad()
{
	auto *ad = new classad::ClassAd;

	fill(ad, 4);
	ad->attributes["Environment"] = new classad::StringLiteral("PATH=/usr/bin:/bin HOME=/home/alice", value_bytes);
	return ad;
}

static void __attribute__((noinline)) grow(long keep, long lose)
{
	while (keep--)
		MatchCache.push_back(new_large_ad());
	while (lose--)
		new_large_ad();
}

static void remove_jobs()
{
	pin = new std::string(100000, 'x');
	for (int index = 0; index < queue->size; index++)
		while (HashBucket *bucket = queue->buckets[index]) {
			queue->buckets[index] = bucket->next;
			delete bucket->value;
			delete bucket;
		}
	TotalJobsCount = queue->count = 0;
}

static void exhaust(bool checked)
{
	MatchCache.reserve(MatchCache.size() + (4000u << 20) / (value_bytes + 1000));
	if (!checked)
		std::set_new_handler([] { *(volatile char *) malloc(value_bytes + 1) = '\0'; });
	for (;;)
		MatchCache.push_back(new_large_ad());
}

static void tangle(classad::ClassAd *ad)
{
	for (auto &attribute : ad->attributes)
		if (attribute.first == "Owner")
			memcpy(reinterpret_cast<void **>(attribute.second) + 2, &attribute.second, sizeof(void *));
}

/* A job's parent has no parent. */
void __attribute__((noinline)) schedule(JobQueueBase *job)
{
	job->proc += job->chained_parent->chained_parent->attributes.size();
}

int main(int, char **argv)
{
	long keep = sample_switch(argv, "keep", 0), lose = sample_switch(argv, "lose", 0);
	rlim_t limit = (rlim_t) sample_switch(argv, "limit_mb", 0) << 20;
	struct rlimit address_space = {limit, limit};

	if (limit)
		setrlimit(RLIMIT_AS, &address_space);
	value_bytes = sample_switch(argv, "value_bytes", 120000);
	submit(sample_switch(argv, "jobs", 150), sample_switch(argv, "clusters", 3), sample_switch(argv, "ghosts", 0));
	grow(keep, lose);
	add_payloads(sample_switch(argv, "payload", 0), sample_switch(argv, "shared", 0));
	for (;;) {
		struct mallinfo2 heap = mallinfo2();

		printf("jobs=%d\nused_bytes=%zu\nfree_bytes=%zu\n", TotalJobsCount, heap.uordblks + heap.hblkhd, heap.fordblks);
		wipe_stack();
		sample_ready();
		std::string command = sample_command();
		if (command == "remove")
			remove_jobs();
		else if (command == "grow")
			grow(keep, lose);
		else if (command == "edit")
			add_payloads(sample_switch(argv, "payload", 0), false);
		else if (command == "tangle")
			tangle(queue->find(2, -1));
		else if (command == "tangle-all")
			for (int cluster = sample_switch(argv, "clusters", 3); cluster; cluster--)
				tangle(queue->find(cluster, -1));
		else if (command == "lose-ids")
			queue->find(2, -1)->cluster = 1;
		else if (command == "crash")
			schedule(queue->find(2, 7));
		else if (command == "exhaust" || command == "exhaust-unchecked")
			exhaust(command == "exhaust");
	}
}
