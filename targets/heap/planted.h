/* What the parts of the planted sample share. */
#ifndef PLANTED_H
#define PLANTED_H

#include <malloc.h>
#include <pthread.h>
#include <stdint.h>

#include "sample.h"

#define SEPARATE __attribute__((noinline))

struct buffer {
	size_t size;
	char *data;
};

struct session {
	long id;
	char *user;
	struct buffer input;
	void (*close)(struct session *);
	double weights[4];
};

struct request {
	struct request *next;
	long number;
	char *text;
	long spare[4];
};

struct queue {
	struct request *first, *last;
	long length;
};

/* No reachable block has this type. */
struct ring {
	long serials[20];
	struct ring *left, *right;
};

extern char **switches;

/* Zeroed, so that nothing stale is a pointer. Counted as lost while this thread's `losing` is set. */
void *take(size_t size);
char *take_text(const char *text);
extern __thread int losing;

struct session *new_session(long id, size_t input_size);
struct request *new_request(long number);
void in_thread(void *(*body)(void *), void *argument);


void build_containers(void);
void plant_leaks(void);
void plant_damage(void);

#endif
