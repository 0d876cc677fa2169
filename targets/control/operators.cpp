// A global on which innocent-looking expressions call functions.
#include "../sample.h"

struct Item {
	long size;
};

struct Shelf {
	Item items[2];
	long uses;

	Item *operator[](int index);
	Item *operator*();
	Item *operator->();
	Item *operator+(int index);
	Shelf operator+(const Shelf &other);
	bool operator==(Shelf other);
} shelf;

Item *Shelf::operator[](int index) { return uses++, items + index; }
Item *Shelf::operator*() { return uses++, items; }
Item *Shelf::operator->() { return uses++, items; }
Item *Shelf::operator+(int index) { return uses++, items + index; }
Shelf Shelf::operator+(const Shelf &other) { return uses++, other; }
bool Shelf::operator==(Shelf other) { return uses++ == other.uses; }

int main()
{
	for (;;) {
		sample_ready();
		sample_command();
	}
}
