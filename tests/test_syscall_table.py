import ctypes

from syslace.policy import syscalls


def test_numbers_agree_with_libseccomp():
    resolve = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name
    theirs = {name: resolve(name.encode()) for name in syscalls.NUMBERS}
    known = {name: number for name, number in theirs.items() if number >= 0}
    assert len(known) > 350
    assert known == {name: syscalls.NUMBERS[name] for name in known}


def test_groups_name_only_real_calls():
    groups = [value for value in vars(syscalls).values() if isinstance(value, frozenset)]
    groups += [syscalls.CONSTRAINABLE, syscalls.NEWER_FORMS, *syscalls.NEWER_FORMS.values()]
    assert set().union(*groups) <= syscalls.NUMBERS.keys()
