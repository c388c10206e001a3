"""Compiles the supervisors and the eBPF filters. Both setup.py and the Makefile use it."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parent
SUPERVISOR = SOURCE / "runtime" / "supervisor"
LAUNCHER = SOURCE / "runtime" / "launcher"
BPF = SOURCE / "kernel" / "bpf"
# By back end, the files that are not in every one.
OWN_PARTS = {
    "seccomp": {"backend_seccomp", "unmarked"},
    "ebpf": {"backend_ebpf", "ebpf_checkers", "ebpf_lsm", "ebpf_tables"},
    "seccomp-ebpf": {"ebpf_tables", "unmarked", *(path.stem for path in LAUNCHER.glob("*.c"))},
}
# kernel/examples/seccomp_filter.h says why.
UNPRIVILEGED = ["-mcpu=v3", "-mllvm", "-no-stack-slot-sharing"]
FILTERS = {"seccomp": UNPRIVILEGED, "paths": UNPRIVILEGED, "lsm": [], "filter": []}
HEADER_PACKAGES = {
    "stdio.h": "libc6-dev",
    "linux/seccomp.h": "linux-libc-dev",
    "bpf/libbpf.h": "libbpf-dev",
}


class BuildError(Exception):
    pass


def build(destination: Path, werror: bool = False) -> None:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    clang = shlex.split(os.environ.get("CLANG") or "clang")
    _check_tools(compiler, clang)
    destination.mkdir(parents=True, exist_ok=True)
    flags = ["-O2", "-Wall", "-Wextra", *(["-Werror"] if werror else []), f"-I{BPF}"]
    _build_supervisors([*compiler, *flags], destination)
    # -g keeps the type information that CO-RE needs.
    for_bpf = ["-target", "bpf", "-g", f"-fdebug-prefix-map={SOURCE}=.", "-c"]
    multiarch = "-idirafter/usr/include/x86_64-linux-gnu"
    for name, own_flags in FILTERS.items():
        source = str(BPF / f"{name}.bpf.c")
        command = [*clang, *flags, *own_flags, *for_bpf, multiarch, source]
        _compile(command, destination / f"{name}.o")


def _build_supervisors(compiler: list[str], destination: Path) -> None:
    flags = ["-std=gnu11", "-D_GNU_SOURCE", "-fstack-protector-strong", f"-I{SUPERVISOR}", "-c"]
    sources = sorted([*SUPERVISOR.glob("*.c"), *LAUNCHER.glob("*.c")])
    shared = {source.stem for source in sources}.difference(*OWN_PARTS.values())
    with tempfile.TemporaryDirectory() as folder:
        for source in sources:
            _compile([*compiler, *flags, str(source)], Path(folder, f"{source.stem}.o"))
        for backend, own in OWN_PARTS.items():
            objects = [os.path.join(folder, f"{name}.o") for name in sorted(shared | own)]
            libraries = ["-lbpf"] if "ebpf_tables" in own else []
            command = [*compiler, "-Wl,-z,now", *objects, *libraries]
            _compile(command, destination / f"supervisor-{backend}")


def _check_tools(compiler: list[str], clang: list[str]) -> None:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise BuildError("syslace builds only on x86-64 Linux")
    tools = {compiler[0]: "gcc", clang[0]: "clang"}
    missing = {tool: package for tool, package in tools.items() if not shutil.which(tool)}
    if compiler[0] not in missing:
        missing |= {h: p for h, p in HEADER_PACKAGES.items() if not _has_header(compiler, h)}
    if missing:
        raise BuildError(
            f"syslace cannot be built without {', '.join(missing)}; "
            f"on Debian, run: apt-get install {' '.join(missing.values())}"
        )


def _has_header(compiler: list[str], header: str) -> bool:
    program = f"#include <{header}>\n".encode()
    probe = subprocess.run([*compiler, "-E", "-xc", "-"], input=program, capture_output=True)
    return probe.returncode == 0


def _compile(command: list[str], output: Path) -> None:
    # A running supervisor cannot be overwritten, but it can be replaced.
    draft = output.with_name(f".{output.name}.new")
    if subprocess.run([*command, "-o", str(draft)]).returncode:
        raise BuildError(
            f"compiling {output.name} failed; on Debian, run: apt-get install gcc clang libbpf-dev"
        )
    draft.replace(output)


if __name__ == "__main__":
    try:
        build(SOURCE / "runtime" / "native", werror=True)
    except BuildError as error:
        sys.exit(f"error: {error}")
