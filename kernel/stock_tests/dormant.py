"""For a boot with no `bpf` in lsm=, where hooks attach and are never called."""

from effects import run_confined


def test_no_call_is_said_to_be_prevented(tmp_path):
    outcomes, hooks = run_confined(tmp_path)
    assert hooks == 0
    assert {(outcome.ending, outcome.logged) for outcome in outcomes} == {("killed", (False,))}
    assert all(outcome.changed for outcome in outcomes if outcome.call == "mkdir")
