"""Compiles the supervisors and the eBPF filter. Both setup.py and the Makefile use it."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parent
SUPERVISOR = SOURCE / "runtime" / "supervisor"
BPF = SOURCE / "kernel" / "bpf"
EBPF_ONLY = ("backend_ebpf.c", "ebpf_checkers.c", "ebpf_lsm.c", "ebpf_tables.c")
SECCOMP_ONLY = ("backend_seccomp.c",)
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
    hardened = [*flags, "-std=gnu11", "-D_GNU_SOURCE", "-fstack-protector-strong", "-Wl,-z,now"]
    for name, left_out, libraries in (
        ("seccomp", EBPF_ONLY, []),
        ("ebpf", SECCOMP_ONLY, ["-lbpf"]),
    ):
        sources = [
            str(path) for path in sorted(SUPERVISOR.glob("*.c")) if path.name not in left_out
        ]
        _compile([*compiler, *hardened, *sources, *libraries], destination / f"supervisor-{name}")
    # -g keeps the type information that CO-RE needs.
    for_bpf = ["-target", "bpf", "-g", f"-fdebug-prefix-map={SOURCE}=.", "-c"]
    multiarch = "-idirafter/usr/include/x86_64-linux-gnu"
    for name in ("lsm", "filter"):
        source = str(BPF / f"{name}.bpf.c")
        _compile([*clang, *flags, *for_bpf, multiarch, source], destination / f"{name}.o")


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
