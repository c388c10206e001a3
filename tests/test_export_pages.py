"""The commands of docs/export.md and docs/container.md."""

import os
import shutil

import pytest

from support import SYSLACE, generate, manual, succeed
from support.containers import container, copy_into


@pytest.fixture
def follow(tmp_path):
    def run(page):
        environment = os.environ | {"PATH": f"{SYSLACE.parent}:{os.environ['PATH']}"}
        script = "".join(manual.sections(page).values())
        return succeed("sh", "-ec", script, cwd=tmp_path, env=environment).stdout

    return run


def test_the_reference(follow, tmp_path):
    generate("/usr/bin/cat", tmp_path / "cat.json")
    assert "PRETTY_NAME" in follow("export.md")
    assert "Dangerous calls left" in (tmp_path / "cat.html").read_text()


def test_hardening_a_container(follow, program, tmp_path):
    image = tmp_path / "image"
    copy_into(image, "/usr/bin/sh")
    shutil.copy(program("exported.c", "-static")[0], image / "usr/bin/my-server")
    (image / "docker-entrypoint.sh").write_text('#!/usr/bin/sh\nset -e\nexec "$@"\n')
    (image / "docker-entrypoint.sh").chmod(0o755)
    follow("container.md")
    with container(
        image, tmp_path / "seccomp.json", ["/docker-entrypoint.sh", "my-server"]
    ) as line:
        assert succeed(*line).stdout == "hello\n"
