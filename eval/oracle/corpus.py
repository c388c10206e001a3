"""Debian's programs, each with a workload, and the files that they work on."""

import json
import shlex
import shutil
import struct
import wave
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

from syslace.eval.oracle.builds import PROGRAMS

__all__ = ["Entry", "entries", "write_inputs"]

_SIDE = 64
_TEXT = "The quick brown fox jumps over the lazy dog.\nÉté, naïve café; 日本語.\n\n"
_STYLE = (
    '<stylesheet version="1.0" xmlns="http://www.w3.org/1999/XSL/Transform"><template match="/">'
    '<for-each select="//item"><sort select="."/><number value="@n" format="I"/></for-each>'
    "</template></stylesheet>"
)
_PAGE = (
    "%PDF-1.1\n1 0 obj\n<</Type/Catalog/Pages 2 0 R>>\nendobj\n"
    "2 0 obj\n<</Type/Pages/Kids[3 0 R]/Count 1>>\nendobj\n"
    "3 0 obj\n<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R/Resources"
    "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Courier>>>>>>>>\nendobj\n"
    "4 0 obj\n<</Length 30>>\nstream\nBT /F 9 Tf 9 9 Td (text) Tj ET\nendstream\nendobj\n"
    "trailer\n<</Root 1 0 R/Size 5>>\n%%EOF\n"
)
_SCRIPT = """
import asyncio, decimal, hashlib, json, os, socket, sqlite3, threading, zlib
thread = threading.Thread(target=os.listdir)
thread.start()
near, far = socket.socketpair()
near.send(zlib.compress(json.dumps([str(decimal.Decimal(2).sqrt())]).encode()))
print(hashlib.sha256(far.recv(99)).hexdigest(), asyncio.run(asyncio.sleep(0.01)))
print(sqlite3.connect("db").execute("create table t as select 1").fetchall())
"""


class Entry(NamedTuple):
    """A line of workloads.txt."""

    packages: str
    line: str
    preparation: str = ""

    @property
    def command(self) -> list[str]:
        return shlex.split(self.line)


def entries() -> list[Entry]:
    lines = Path(__file__).with_name("workloads.txt").read_text().splitlines()
    return [Entry(*line.split(" :: ")) for line in lines if not line.startswith("#")]


def write_inputs(folder: Path) -> None:
    words = "".join(f"{number * 7919 % 20000}\n" for number in range(20000))
    rows = range(10, 60)
    texts = {
        "words": words,
        "text": _TEXT * 20,
        "tree/branch/a": words,
        "tree/b": _TEXT,
        "table.csv": "n,name,value\n" + "".join(f"{n},k{n % 3},{n * 1.5}\n" for n in rows),
        "data.json": json.dumps([{"n": n, "list": [n, str(n)]} for n in rows]),
        "data.xml": "<all>" + "".join(f'<item n="{n}">{n % 7}</item>' for n in rows) + "</all>",
        "style.xsl": _STYLE,
        "page.pdf": _PAGE,
        "script.py": _SCRIPT,
    }
    (folder / "tree/branch").mkdir(parents=True)
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    (folder / "tree/link").symlink_to("b")
    shutil.copy(PROGRAMS / "hello.c", folder)
    _write_pictures(folder)
    with wave.open(str(folder / "sound.wav"), "wb") as sound:
        sound.setparams((1, 2, 44100, 0, "NONE", ""))
        sound.writeframes(words.encode()[:40000])
    with zipfile.ZipFile(folder / "in.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("folder/words", words)


def _write_pictures(folder: Path) -> None:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = [bytes(x * y % 256 for x in range(3 * _SIDE)) for y in range(_SIDE)]
    (folder / "picture.ppm").write_bytes(b"P6 %d %d 255\n" % (_SIDE, _SIDE) + b"".join(rows))
    header = b"IHDR" + struct.pack(">IIBB3x", _SIDE, _SIDE, 8, 2)
    pixels = b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows))
    chunks = b"".join(map(chunk, (header, pixels, b"IEND")))
    (folder / "picture.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)
