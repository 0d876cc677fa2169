/* A library in which a thread waits, so that a backtrace needs this very build. */
#include <unistd.h>

#ifdef UPGRADED
long added_by_upgrade[600] = {1};
void also_added_by_upgrade(void) { sleep(added_by_upgrade[0]); }
#endif

long library_counter = 40;

long library_count(void)
{
	return __atomic_load_n(&library_counter, __ATOMIC_SEQ_CST);
}

__attribute__((noinline)) void wait_in_library(void)
{
	library_counter += 2;
	for (;;)
		pause();
}
