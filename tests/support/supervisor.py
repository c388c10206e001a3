"""Starts a supervisor with no Python in front of it, for tests that need very many runs."""

import contextlib
import os

from syslace.runtime.backends import find_supervisor
from syslace.runtime.filters import choose_filters
from syslace.runtime.launch import supervisor_command


@contextlib.contextmanager
def planned(profile, options, command, filters=None):
    """Gives the command line, and the keywords that `subprocess` needs for it."""
    filters = filters or choose_filters(profile, options)
    supervisor, command = find_supervisor(options.backend), [str(word) for word in command]
    words, plan = supervisor_command(supervisor, profile, filters, options, command)
    try:
        yield words, {"pass_fds": [plan]}
    finally:
        os.close(plan)
