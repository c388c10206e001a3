/* A name service, "odd", that keeps function pointers from one look-up to the next. */
#include <grp.h>
#include <nss.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/times.h>
#include <unistd.h>

static void (*volatile remembered)(void);

static void between_lookups(void)
{
	getpgid(0);
}

static void on_leaving(void)
{
	times(NULL);
}

enum nss_status _nss_odd_getpwnam_r(void)
{
	getsid(0);
	remembered = between_lookups;
	atexit(on_leaving);
	return NSS_STATUS_NOTFOUND;
}

enum nss_status _nss_odd_getgrnam_r(void)
{
	remembered();
	return NSS_STATUS_NOTFOUND;
}

enum nss_status _nss_odd_getprotobyname_r(void)
{
	getpgrp();
	return NSS_STATUS_NOTFOUND;
}
