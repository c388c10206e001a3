/* Calls a plug-in's function, and one of the C library's that it finds by name. */
#include <dlfcn.h>

int main(int argc, char **argv)
{
	long (*marker)(void), (*by_name)(void);

	(void)argc;
	(void)argv;
	marker = dlsym(dlopen(PLUGIN, RTLD_LAZY), "marker");
	by_name = dlsym(RTLD_DEFAULT, "getpgrp");
	return marker() + (by_name() < 0);
}
