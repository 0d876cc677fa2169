/* Stalls on another process, and healthy twins. */
#include "stall.h"

#include <sys/file.h>
#include <sys/wait.h>

pthread_mutex_t backend_lock = PTHREAD_MUTEX_INITIALIZER;

SEPARATE static void reconnect(int port)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = port, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };

	for (;;) {
		int link = socket(AF_INET, SOCK_STREAM, 0);

		sink = connect(link, (struct sockaddr *) &address, sizeof(address));
		close(link);
		usleep(100 * 1000);
	}
}

/* As Slurm connects, and as a health check does: with a time limit. */
SEPARATE static void probe(int port, int asks_result)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = port, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };

	for (;;) {
		struct pollfd link = { socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), POLLOUT, 0 };
		int error;
		socklen_t length = sizeof(error);

		if (connect(link.fd, (struct sockaddr *) &address, sizeof(address)) && poll(&link, 1, 200) > 0 && asks_result)
			sink = getsockopt(link.fd, SOL_SOCKET, SO_ERROR, &error, &length);
		close(link.fd);
		usleep(100 * 1000);
	}
}

static int port_of(int socket)
{
	struct sockaddr_in address;
	socklen_t length = sizeof(address);

	CHECK(getsockname(socket, (struct sockaddr *) &address, &length) == 0);
	return address.sin_port;
}

/* It is bound, and nothing listens on it. */
static int dead_port(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int bound = socket(AF_INET, SOCK_STREAM, 0);

	CHECK(bind(bound, (struct sockaddr *) &address, sizeof(address)) == 0);
	return port_of(bound);
}

static void refused(void)
{
	int port = dead_port();

	ready();
	reconnect(port);
}

static void probe_refused(void)
{
	int port = dead_port();

	ready();
	probe(port, 1);
}

/* The server's backlog is full, so its kernel drops each attempt until it starts to serve. */
static void probe_late_server(int microseconds)
{
	long listener = listen_locally();
	int port = port_of(listener);

	CHECK(listen(listener, 0) == 0);
	if (fork_tied() == 0) {
		connect_to(listener);
		usleep(microseconds);
		serve((void *) listener);
	}
	close(listener);
	settle();
	ready();
	probe(port, 1);
}

static void probe_unanswered(void)
{
	probe_late_server(1000 * 1000 * 1000);
}

static void probe_late_ok(void)
{
	probe_late_server(1000 * 1000);
}

static void probe_living_server(int asks_result)
{
	long listener = listen_locally();

	start(serve, (void *) listener);
	ready();
	probe(port_of(listener), asks_result);
}

static void probe_ok(void)
{
	probe_living_server(1);
}

static void probe_by_poll_ok(void)
{
	probe_living_server(0);
}

/* The server is back, and only errno remembers. */
static void refused_ok(void)
{
	long listener = listen_locally();

	start(serve, (void *) listener);
	ready();
	errno = ECONNREFUSED;
	reconnect(port_of(listener));
}

/* A child holds a lock on the file, and does `then`. */
static int locked_by_child(void (*then)(void))
{
	char path[] = "/tmp/gdbext-lock-XXXXXX";
	int file = mkstemp(path), own = open(path, O_RDWR);

	unlink(path);
	if (fork_tied() == 0) {
		close(own);
		flock(file, LOCK_EX);
		then();
	}
	close(file);
	idle();
	return own;
}

static void file_lock(void)
{
	sink = flock(locked_by_child(rest), LOCK_EX);
}

static void file_lock_retried(void)
{
	int file = locked_by_child(rest);

	while (flock(file, LOCK_EX | LOCK_NB))
		usleep(20 * 1000);
}

static void accept_clients(void)
{
	serve((void *) (long) listen_locally());
}

/* Processes of one server take turns to accept. */
static void file_lock_ok(void)
{
	sink = flock(locked_by_child(accept_clients), LOCK_EX);
}

/* The daemon reads a script's output; the script waits for its own child, which does `last`. */
static void run_script(void (*last)(void))
{
	int ends[2];
	char byte;

	CHECK(pipe(ends) == 0);
	if (fork_tied() == 0) {
		prctl(PR_SET_NAME, "epilog");
		if (fork_tied() == 0) {
			close(ends[1]);
			prctl(PR_SET_NAME, "cleanup");
			last();
		}
		_exit(wait(NULL) < 0);
	}
	close(ends[1]);
	idle();
	sink = read(ends[0], &byte, 1);
}

static void stop(void)
{
	raise(SIGSTOP);
}

/* Until its child ends, the kernel keeps it in the state of a process whose file server is gone. */
static void sleep_deeply(void)
{
	if (!vfork()) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		pause();
	}
}

static void script_stopped(void)
{
	run_script(stop);
}

static void take_backend_lock(void)
{
	pthread_mutex_lock(&backend_lock);
}

/* The child has a copy of the lock, and nobody to let that go. */
static void forked_with_lock(void)
{
	take_backend_lock();
	run_script(take_backend_lock);
}

static void script_in_kernel(void)
{
	run_script(sleep_deeply);
}

static void script_ok(void)
{
	run_script(rest);
}

/* A helper that never gets the end of its input, which the daemon should close before it waits. */
static void helper_input(void)
{
	int ends[2];
	char byte;

	CHECK(pipe(ends) == 0);
	if (fork_tied() == 0) {
		close(ends[1]);
		_exit(read(ends[0], &byte, 1));
	}
	close(ends[0]);
	idle();
	sink = wait(NULL);
}

static int backend;

static void swallow(int client)
{
	char request[64];

	while (read(client, request, sizeof(request)) > 0)
		continue;
}

THREAD(ask_backend)
{
	for (char reply;;) {
		pthread_mutex_lock(&backend_lock);
		sink = write(backend, "?", 1);
		sink = read(backend, &reply, 1);
		pthread_mutex_unlock(&backend_lock);
	}
	return NULL;
}

/* The holder has asked, so it does not wait for new work, although others are queued to take its place. */
static void swallowed(void)
{
	backend = connect_to_child(swallow);
	start_many(3, ask_backend);
}

static void input_ok(void)
{
	char byte;

	ready();
	sink = read(STDIN_FILENO, &byte, 1);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "refused", refused },
		{ "refused-ok", refused_ok },
		{ "probe-refused", probe_refused },
		{ "probe-unanswered", probe_unanswered },
		{ "probe-ok", probe_ok },
		{ "probe-late-ok", probe_late_ok },
		{ "probe-by-poll-ok", probe_by_poll_ok },
		{ "file-lock", file_lock },
		{ "file-lock-retried", file_lock_retried },
		{ "file-lock-ok", file_lock_ok },
		{ "script-stopped", script_stopped },
		{ "script-in-kernel", script_in_kernel },
		{ "forked-with-lock", forked_with_lock },
		{ "script-ok", script_ok },
		{ "helper-input", helper_input },
		{ "swallowed", swallowed },
		{ "input-ok", input_ok },
		{ NULL, NULL },
	};

	return run_mode(modes, argc, argv);
}
