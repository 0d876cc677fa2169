/* Connections and requests that nobody takes or answers, and healthy twins. */
#include "stall.h"

#include <sys/un.h>

/* The thread that accepted has ended, and the others are idle. */
static void backlog(void)
{
	int listener = listen_locally();

	for (int i = 0; i < 3; i++)
		connect_to(listener);
	ready();
}

static void unix_backlog(void)
{
	struct sockaddr_un address = { AF_UNIX, "" };
	int listener = socket(AF_UNIX, SOCK_STREAM, 0);

	sprintf(address.sun_path + 1, "gdbext-%d", getpid());
	CHECK(bind(listener, (struct sockaddr *) &address, sizeof(address)) == 0 && listen(listener, 8) == 0);
	CHECK(connect(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *) &address, sizeof(address)) == 0);
	ready();
}

/* The queue is never empty, but its head moves. */
static void backlog_ok(void)
{
	int listener = listen_locally();

	if (fork_tied() == 0)
		for (int i = 0;; i++) {
			close(connect_to(listener));
			usleep(i < 20 ? 0 : 50 * 1000);
		}
	for (ready();; usleep(50 * 1000))
		close(accept(listener, NULL, NULL));
}

/* Clients come in bursts, and the queue drains between them. */
static void bursts_ok(void)
{
	int listener = listen_locally();

	if (fork_tied() == 0)
		for (int i = 1;; i++) {
			close(connect_to(listener));
			usleep(i % 10 ? 0 : 300 * 1000);
		}
	for (ready();; usleep(20 * 1000))
		close(accept(listener, NULL, NULL));
}

/* It takes one client, reads `size` bytes of its request of 10, and goes back to accept. */
static void take_request(int size, int answers)
{
	int listener = listen_locally(), client;
	char request[10] = "status";

	if (fork_tied() == 0) {
		sink = write(connect_to(listener), request, sizeof(request));
		rest();
	}
	client = accept(listener, NULL, NULL);
	settle();
	sink = read(client, request, size);
	sink = write(client, request, answers);
	sleep(1);
	ready();
	serve((void *) (long) listener);
}

static void unread(void)
{
	take_request(0, 0);
}

static void unanswered(void)
{
	take_request(10, 0);
}

static void unanswered_ok(void)
{
	take_request(10, 2);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "backlog", backlog },
		{ "unix-backlog", unix_backlog },
		{ "backlog-ok", backlog_ok },
		{ "bursts-ok", bursts_ok },
		{ "unread", unread },
		{ "unanswered", unanswered },
		{ "unanswered-ok", unanswered_ok },
		{ NULL, NULL },
	};

	return run_mode(modes, argc, argv);
}
