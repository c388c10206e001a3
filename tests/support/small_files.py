"""ELF files of a few kilobytes, in each form that the analyzer reads. They seed the fuzzer."""

import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "programs" / "freestanding.c"
_SMALL = "-O2 -nostdlib -fexceptions -Wl,-z,noseparate-code,-z,max-page-size=16,-z,norelro"
_UNRESOLVED = "-Wl,--unresolved-symbols=ignore-all"
FORMS = {
    "static": "gcc -static -fno-pie",
    "static-pie": "gcc -static-pie -s -Wl,-z,pack-relative-relocs",
    "bare": "gcc -static -fno-pie -s -O0 -fno-exceptions -fno-asynchronous-unwind-tables",
    "dynamic": "gcc -pie -rdynamic -Wl,-rpath,$ORIGIN,--no-as-needed -lc",
    "library": "gcc -shared -fPIC -fcf-protection -Wl,--default-symver,-soname,a,-e,_start",
    "clang": "clang -shared -fPIC -s -fno-plt -Wl,--hash-style=sysv,-z,now,-e,_start",
    "go": 'gcc -static -fno-pie -s -DGO_VERSION="0xf1"',
}


def build(form, folder):
    compiler, *flags = FORMS[form].split()
    path = Path(folder, form)
    subprocess.run([compiler, *_SMALL.split(), _UNRESOLVED, SOURCE, *flags, "-o", path], check=True)
    return path


if __name__ == "__main__":
    for name in FORMS:
        build(name, sys.argv[1])
