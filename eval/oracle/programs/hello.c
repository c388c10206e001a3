/* The least that a C program does, and the input of the corpus's compilers. */
#include <stdio.h>

int main(int argc, char **argv)
{
	for (int i = 0; i < argc; i++)
		printf("hello, %s\n", argv[i]);
	return puts("goodbye") < 0;
}
