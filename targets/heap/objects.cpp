// A C++ program with a known heap: standard containers of classes with vtables. Switches: lost=N, spool, crowd=N, leftovers, dangling,
// stale.
#include <list>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "sample.h"

namespace batch {
struct Task {
	virtual ~Task() = default;
	std::string command = std::string(100, 'c');
};

struct ArrayTask : Task {
	std::vector<int> indices = std::vector<int>(300);
};

struct Account {
	long usage;
	std::string notes;
};
}

std::vector<batch::Task *> tasks;
std::map<int, batch::Account> accounts;
std::list<std::string> history;
std::unordered_map<int, std::unique_ptr<batch::Task>> running;
std::map<std::string, std::unordered_map<std::string, std::string>> spool;

struct Small {
	long numbers[10];
};

struct Large {
	long numbers[40];
};

struct Reply {
	union {
		Small *small;
		Large *large;
		char *text;
	} body;
} replies[3];

__attribute__((noinline)) static void fill_spool()
{
	for (int i = 0; i < 40; i++)
		spool["user" + std::to_string(i)]["small"].assign(100, 's');
	for (int i = 0; i < 9; i++)
		spool["a user with a long name"][i == 4 ? "large" : std::to_string(i)].assign(i == 4 ? 2000000 : 100, 's');
	printf("spooled=%p\n", spool["a user with a long name"]["large"].c_str());
	replies[0].body.text = strdup("a reply in words");
	replies[1].body.large = new Large();
	replies[2].body.small = static_cast<Small *>(calloc(1, 1000)); /* as large as none of them */
}

struct Timer {
	Large *owner;
	long times[6];
};

std::list<Timer> *timers;
std::vector<Timer> expired;
Large *pinned[2];

/* The list's head is a block of its own, and the vector's spare capacity points at freed memory. */
__attribute__((noinline)) static void leave_leftovers(bool is_dangling)
{
	timers = new std::list<Timer>(3);
	expired.reserve(2);
	for (auto &pin : pinned) {
		expired.push_back({ new Large(), {} });
		pin = new Large();
	}
	delete expired.back().owner;
	if (!is_dangling)
		expired.pop_back();
}

std::string label;
std::map<std::string, int> labels;
std::unique_ptr<batch::Task> labelled;

/* Strings made in used memory, whose spare bytes still point at what `tasks` owns. The old ABI has no such bytes. */
__attribute__((noinline)) static void leave_stale_bytes()
{
	label = "a";
	labels = { { "b", 1 }, { std::string(100, 'l'), 2 } };
	labelled = std::make_unique<batch::Task>();
	const std::string *strings[] = { &label, &labels.begin()->first, &labels.rbegin()->first, &labelled->command };

	for (int i = 0; i < 4 && _GLIBCXX_USE_CXX11_ABI; i++) {
		void *end = const_cast<std::string *>(strings[i] + 1);

		static_cast<int **>(end)[-1] = static_cast<batch::ArrayTask *>(tasks[2 * i])->indices.data();
	}
}

__attribute__((noinline)) static void fill(long lost)
{
	for (int i = 0; i < 50; i++) {
		tasks.push_back(i % 2 ? new batch::Task : new batch::ArrayTask);
		accounts[i] = { i, std::string(2000, 'n') };
		history.emplace_back(500, 'h');
		running[i] = std::make_unique<batch::Task>();
	}
	while (lost--)
		printf("lost=%p\n", static_cast<void *>(new batch::ArrayTask));
}

int main(int, char **argv)
{
	fill(sample_switch(argv, "lost", 0));
	if (sample_switch(argv, "spool", 0))
		fill_spool();
	for (long i = sample_switch(argv, "crowd", 0); i > 0; i--)
		spool[std::to_string(i)];
	if (sample_switch(argv, "leftovers", 0))
		leave_leftovers(sample_switch(argv, "dangling", 0));
	if (sample_switch(argv, "stale", 0))
		leave_stale_bytes();
	printf("notes=%p\ncommand=%p\n", accounts[7].notes.data(), tasks[5]->command.data());
	wipe_stack();
	for (sample_ready(); sample_command();)
		;
}
