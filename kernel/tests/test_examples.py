import pytest
from guest import NOBODY, run


@pytest.fixture
def under(built):
    def run_under(example, script):
        command = built / "with_filter", built / f"{example}.bpf.o", "/bin/sh", "-c", script
        return run(*command, **NOBODY)

    return run_under


def test_exec_once_lets_the_program_start_no_other(under):
    result = under("exec_once", "echo started; /bin/echo child; exec /bin/echo replaced")
    assert result.stdout == "started\n"
    assert result.stderr.count("Operation not permitted") == 2


def test_deny_path_refuses_only_its_prefix(under):
    result = under("deny_path", "head -qc 4 /etc/passwd /etc/group")
    assert result.stdout == "root"
    assert "'/etc/passwd' for reading: Permission denied" in result.stderr


def test_program_holds_no_part_of_its_filter(under):
    result = under("serialize", "ls -l /proc/$$/fd; cat /proc/$$/maps /proc/$$/status")
    assert "Seccomp_filters:\t1" in result.stdout
    assert "anon_inode:bpf" not in result.stdout
