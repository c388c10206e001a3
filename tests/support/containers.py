"""Bundles and images for runc and crun."""

import contextlib
import json
import os
import re
import shutil
import tempfile
from pathlib import Path

from support import execute, machine, succeed

_CAPABILITIES = [f"CAP_{name}" for name in ("CHOWN", "DAC_OVERRIDE", "KILL", "SETGID", "SETUID")]
# crun refuses a host that mounts both versions of cgroups, and these containers need neither.
_WITHOUT_CGROUPS = 'mount -t tmpfs none /sys/fs/cgroup && exec "$@"'


def copy_into(image, *programs):
    """Each of this machine's programs with its libraries, at the same paths."""
    for program in programs:
        for path in [program, *re.findall(r"/\S+(?= \(0x)", execute("ldd", program).stdout)]:
            target = image / str(path).lstrip("/")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)


def host_image(folder):
    """An image, and the folders to mount, that show this machine's programs."""
    folder.mkdir()
    for name in ("bin", "lib", "lib64", "sbin"):
        (folder / name).symlink_to(f"usr/{name}")
    return folder, ["/usr", "/etc"]


def _configuration(image, seccomp, command, shared, no_new_privileges, cwd):
    mounts = [{"destination": "/proc", "type": "proc", "source": "proc"}]
    mounts.append({"destination": "/dev", "type": "tmpfs", "source": "tmpfs"})
    for path in map(str, shared):
        mode = "ro" if path in ("/usr", "/etc") else "rw"
        mounts.append(
            {"destination": path, "type": "bind", "source": path, "options": ["bind", mode]}
        )
    return {
        "ociVersion": "1.0.2",
        "root": {"path": str(image)},
        "process": {
            "args": [str(word) for word in command],
            "cwd": str(cwd),
            "env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin"],
            "user": {"uid": 0, "gid": 0},
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), _CAPABILITIES),
            "noNewPrivileges": no_new_privileges,
        },
        "mounts": mounts,
        "linux": {
            "namespaces": [{"type": "pid"}, {"type": "mount"}, {"type": "ipc"}],
            "seccomp": json.loads(Path(seccomp).read_text()),
        },
    }


@contextlib.contextmanager
def container(image, seccomp, command, shared=(), runtime="runc", no_new_privileges=False, cwd="/"):
    """Gives the command line that runs it, in the network namespace of whoever runs that."""
    machine.require_root()
    with tempfile.TemporaryDirectory(prefix="syslace-bundle-") as bundle:
        configuration = _configuration(image, seccomp, command, shared, no_new_privileges, cwd)
        Path(bundle, "config.json").write_text(json.dumps(configuration))
        name, words = os.path.basename(bundle), [runtime, "--root", f"{bundle}/state"]
        if runtime == "crun":
            private = ["unshare", "--mount", "sh", "-c", _WITHOUT_CGROUPS, "sh"]
            words = [*private, *words, "--cgroup-manager=disabled"]
        try:
            yield [*words, "run", "--bundle", bundle, name]
        finally:
            if os.path.exists(f"{bundle}/state/{name}"):
                succeed(*words, "delete", "--force", name)
