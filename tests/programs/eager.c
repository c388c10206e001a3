/* Leaves a trace as soon as it is loaded, as a program or as a library. */
#include <sys/stat.h>

static __attribute__((constructor)) void on_load(void)
{
	mkdir("made", 0755);
}

int main(void)
{
	return 0;
}
