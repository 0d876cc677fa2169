/*
 * Preloaded into the real SEG under test. Its modules read /etc/globus whatever the environment says, so
 * this sends them to SAMPLE_ETC instead, which needs neither root nor a mount namespace.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>

#include "sample.h"

static FILE *redirected(const char *function, const char *path, const char *mode)
{
	static const char folder[] = "/etc/globus/";
	FILE *(*real)(const char *, const char *) = dlsym(RTLD_NEXT, function);
	const char *found = strstr(path, folder);
	char ours[PATH_MAX];

	if (!found)
		return real(path, mode);
	snprintf(ours, sizeof(ours), "%s/%s", getenv("SAMPLE_ETC"), found + strlen(folder));
	return real(ours, mode);
}

FILE *fopen(const char *path, const char *mode)
{
	return redirected("fopen", path, mode);
}

FILE *fopen64(const char *path, const char *mode)
{
	return redirected("fopen64", path, mode);
}

static void __attribute__((constructor)) allow_tracing(void)
{
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
}
