// A C++ program with a known heap: standard containers of classes with vtables. Switch: lost=N.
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
	printf("notes=%p\ncommand=%p\n", accounts[7].notes.data(), tasks[5]->command.data());
	wipe_stack();
	for (sample_ready(); sample_command();)
		;
}
