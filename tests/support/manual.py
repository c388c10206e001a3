"""The commands that a page of the manual shows."""

import re
import textwrap

from support import REPOSITORY

DOCS = REPOSITORY / "docs"


def sections(page):
    """Each heading's indented blocks, as one script. Fenced blocks are only for reading."""
    unfenced = re.sub(r"(?ms)^```.*?^```", "", (DOCS / page).read_text())
    parts = re.split(r"(?m)^#+ (.*)\n", unfenced)
    return {
        title: textwrap.dedent("".join(re.findall(r"(?m)^    .*\n", text)))
        for title, text in zip(parts[1::2], parts[2::2], strict=True)
    }
