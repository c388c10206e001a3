"""For the tests under kernel/, which run in a guest."""

import subprocess

from support import REPOSITORY

BUILT = REPOSITORY / "build/guest"
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
