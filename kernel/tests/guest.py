import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
BUILT = CHECKOUT / "build/guest"
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
