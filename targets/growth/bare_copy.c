/* The floor for a snapshot's pause: prints the seconds that process_vm_readv takes to copy BYTES of PID,
 * given as ADDRESS LENGTH lines on stdin, into pages touched beforehand. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <time.h>

int main(int argc, char **argv)
{
	size_t size = argc == 3 ? strtoul(argv[2], NULL, 10) : 0, address, length;
	char *next = memset(malloc(size), 1, size);
	double seconds = 0;

	while (size && scanf("%zu %zu", &address, &length) == 2) {
		struct iovec local = {next, length}, remote = {(void *)address, length};
		struct timespec start, end;

		clock_gettime(CLOCK_MONOTONIC, &start);
		process_vm_readv(atoi(argv[1]), &local, 1, &remote, 1, 0);
		clock_gettime(CLOCK_MONOTONIC, &end);
		seconds += end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9;
		next += length;
	}
	printf("%f\n", seconds);
	return !size;
}
