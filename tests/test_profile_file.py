import contextlib
import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import REPOSITORY
from support.strategies import profiles
from syslace.pipeline import SyslaceError, load_profile
from syslace.policy.profile import ArgumentRule, Origin
from syslace.policy.profile_file import dump_profile, parse_profile
from syslace.policy.storage import write_atomically
from syslace.runtime.filters import choose_filters
from syslace.runtime.options import Options
from syslace.runtime.plan import pack_plan

STORED = REPOSITORY / "tests" / "data" / "profile-v1.json"
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=8), inner, max_size=3)
    ),
    max_leaves=4,
)


@given(profiles())
def test_a_profile_survives_saving(profile):
    text = dump_profile(profile)
    assert parse_profile(text.encode(), "p") == profile
    assert dump_profile(parse_profile(text.encode(), "p")) == text


def test_a_version_1_file_opens_whole():
    profile = load_profile(STORED)
    (program,) = profile.programs
    assert list(program.phases) == ["init", "serving"]
    assert program.triggers[0].at == Origin("/usr/bin/server", 0x1234)
    assert program.phases["init"].unseen["socket"].arguments == (
        ArgumentRule(0, 0xFFFFFFFF, frozenset([1, 2])),
    )
    assert program.phases["serving"].calls["write"].origins is None
    assert json.loads(dump_profile(profile)) == json.loads(STORED.read_text())


def slots(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots(node[key])


@given(st.data())
def test_a_changed_value_is_refused_or_usable(data):
    document = json.loads(STORED.read_text())
    places = list(slots(document))
    parent, key = places[data.draw(st.integers(0, len(places) - 1))]
    if data.draw(st.booleans()):
        del parent[key]
    else:
        parent[key] = data.draw(json_values)
    with contextlib.suppress(SyslaceError):
        profile = parse_profile(json.dumps(document).encode(), "p")
        assert pack_plan(profile, choose_filters(profile, Options()), Options(), "")


@given(st.integers(0, len(STORED.read_bytes().rstrip()) - 1))
def test_a_file_cut_short_is_refused(length):
    with pytest.raises(SyslaceError, match="damaged"):
        parse_profile(STORED.read_bytes()[:length], "p")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_opens(encoding):
    data = STORED.read_text().replace("\n", "\r\n").encode(encoding)
    assert parse_profile(data, "p") == load_profile(STORED)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "upgrade syslace"),
        ('"socket": {', '"sokket": {', "unknown system call 'sokket'"),
        ('"mode": "hybrid"', '"mode": "hybrid", "mode": "static"', "same key twice"),
        ('"syslace-profile"', '"other"', "not a syslace profile"),
    ],
)
def test_a_fault_is_named(old, new, message):
    with pytest.raises(SyslaceError, match=message):
        parse_profile(STORED.read_text().replace(old, new).encode(), "p")


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    target = tmp_path / "profile.json"
    target.write_text("old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(SyslaceError, match="No space left"):
        write_atomically(target, b"new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
