/* The `notify` trigger: the message with which a service tells its manager that it is ready. */
#ifndef SYSLACE_NOTIFY_H
#define SYSLACE_NOTIFY_H

#include "tree.h"

/*
 * A service sends nothing without NOTIFY_SOCKET. If a trigger waits for the message and there is no
 * manager, the first names a socket in the environment, and the second opens it.
 */
void notify_name_socket(void);
void notify_open_socket(void);
bool notify_says_ready(const struct task *task, const struct call *call);

#endif
