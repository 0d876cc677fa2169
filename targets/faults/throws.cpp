// Dies of an exception that nothing catches: `range` or `memory`.
#include <vector>

#include "sample.h"

volatile long sink;

__attribute__((noipa)) static void look_up(std::vector<long> &slots, size_t index)
{
	sink = slots.at(index);
}

__attribute__((noipa)) static void reserve(std::vector<long> &slots)
{
	slots.reserve(slots.max_size() / 2);
}

int main()
{
	std::vector<long> slots(4);

	sample_ready();
	if (!strcmp(sample_command(), "range"))
		look_up(slots, 9);
	else
		reserve(slots);
}
