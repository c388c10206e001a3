/* The calls that the filter holds until the launcher has looked into a file. With no launcher, they fail. */
#ifndef SYSLACE_QUESTIONS_H
#define SYSLACE_QUESTIONS_H

#include "seccomp_state.h"

/* Keeps the notice that comes before a held call. */
void questions_expect(const struct notice *notice);
/* `collect` passes on the notices that have come. */
void questions_answer(int listener, void (*collect)(void));

#endif
