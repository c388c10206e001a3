"""Rules as tables of keys and values: what a rules file and a profile both hold."""

import contextlib
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from syslace.policy.errors import suggestion
from syslace.policy.profile import PHASES
from syslace.policy.rules import (
    DEFAULT_TIMEOUT,
    Allow,
    Condition,
    Deny,
    Limit,
    Rule,
    Rules,
    Serialize,
    join_rules,
)
from syslace.policy.syscalls import (
    ALWAYS_ALLOWED,
    IO_URING,
    IO_URING_OPERATIONS,
    NUMBERS,
    SIGNATURES,
    argument_mask,
)

__all__ = ["MAX_RULES", "RuleFault", "describe_rule", "dump_rules", "parse_tables", "rule_as_toml"]

MAX_RULES = 1000
# The supervisor remembers the time of each call in a rate's window.
_MAX_RATE = 100_000
_WORD = 0xFFFFFFFF
_KEYS = {
    "allow": ("syscall", "args", "phase", "operations"),
    "deny": ("syscall", "args", "phase", "action"),
    "limit": ("syscall", "args", "phase", "action", "count", "rate"),
    "serialize": ("syscalls", "phase", "timeout"),
}
# clone3 always answers ENOSYS, so that programs use clone.
_ALIASES = {"clone3": "clone", "io_uring": "io_uring_setup"}
_MILLISECONDS = {
    name: length
    for length, names in {
        1: "ms",
        1000: "s sec second seconds",
        60_000: "m min minute minutes",
        3_600_000: "h hour hours",
        86_400_000: "d day days",
    }.items()
    for name in names.split()
}


class RuleFault(Exception):
    """`word` is the text at fault, and `table` the kind and position of the rule that has it."""

    def __init__(self, message: str, word: str = "") -> None:
        super().__init__(message)
        self.word = word
        self.table: tuple[str, int] | None = None


def parse_tables(document: Mapping[str, Any]) -> Rules:
    rules: list[Rule] = []
    for heading, tables in document.items():
        kind = _choice(heading, _KEYS, "kind of rule")
        for position, table in enumerate(tables if isinstance(tables, list) else [tables]):
            try:
                if len(rules) == MAX_RULES:
                    raise RuleFault(f"there are over {MAX_RULES} rules; use fewer")
                rules.append(_parse_rule(kind, _members(table, _KEYS[kind], f"[[{kind}]]")))
            except RuleFault as fault:
                fault.table = heading, position
                raise
    return join_rules(tuple(rules))


def _choice(text: object, known: Collection[str], what: str) -> str:
    if not isinstance(text, str):
        raise RuleFault(f"{_shown(text)} is not the name of a {what}; write a name in quotes")
    name = text.strip().lower()
    if name in known:
        return name
    listed = f"use one of: {', '.join(known)}" if len(known) < 10 else "check the spelling"
    advice = suggestion(name, known) or listed
    raise RuleFault(f"unknown {what} {_shown(text)}; {advice}", text)


def _shown(value: object) -> str:
    # Python refuses to print a very long integer.
    with contextlib.suppress(ValueError):
        return repr(value)[:100]
    return "that number"


def _members(table: object, keys: Collection[str], where: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise RuleFault(f"{where} must be a table; give it the keys {', '.join(keys)}")
    members = {}
    for key, value in table.items():
        if (name := _choice(key, keys, f"key of {where}")) in members:
            raise RuleFault(f"{where} has {name} twice; drop one", key)
        members[name] = value
    return members


def _parse_rule(kind: str, table: dict[str, Any]) -> Rule:
    phase = _choice(table["phase"], PHASES, "phase") if "phase" in table else None
    if (first := _KEYS[kind][0]) not in table:
        raise RuleFault(f"[[{kind}]] names no call; add the key {first}")
    if kind == "serialize":
        names = tuple(dict.fromkeys(map(_syscall, _list(table, "syscalls"))))
        if len(names) < 2:
            raise RuleFault("[[serialize]] needs two different calls; name another", "syscalls")
        timeout = _duration(table["timeout"], "timeout") if "timeout" in table else DEFAULT_TIMEOUT
        return Serialize(names, phase, timeout)
    name = _syscall(table["syscall"])
    conditions = _conditions(name, table.get("args", {}))
    if conditions and table["syscall"].strip().lower() == "clone3":
        raise RuleFault("clone3 keeps its arguments in memory; write the rule for clone", "args")
    if kind == "allow":
        return Allow(name, conditions, phase, _operations(name, table))
    kills = _choice(table.get("action", "errno"), ("errno", "kill"), "action") == "kill"
    if kind == "deny":
        return Deny(name, conditions, phase, kills)
    return Limit(name, *_allowance(table), conditions, phase, kills)


def _list(table: dict[str, Any], key: str) -> list[Any]:
    if not isinstance(table[key], list) or not table[key]:
        raise RuleFault(f'{key} must be a list of names; write it as ["a", "b"]', key)
    return list(table[key])


def _syscall(text: object) -> str:
    name = _choice(text, [*NUMBERS, *_ALIASES], "system call")
    if name in ALWAYS_ALLOWED:
        raise RuleFault(f"the kernel lets {name} pass every filter; drop the rule", name)
    return _ALIASES.get(name, name)


def _operations(name: str, table: dict[str, Any]) -> tuple[str, ...] | None:
    if name in IO_URING and table.get("args"):
        raise RuleFault("io_uring is allowed as a whole; name its operations, not args", "args")
    if "operations" not in table:
        return None
    if name not in IO_URING:
        raise RuleFault('only io_uring has operations; write syscall = "io_uring"', "operations")
    bare = [
        re.sub(r"(?i)^\s*ioring_op_", "", text) if isinstance(text, str) else text
        for text in _list(table, "operations")
    ]
    return tuple(sorted({_choice(text, IO_URING_OPERATIONS, "ring operation") for text in bare}))


def _number(value: object, key: str, lowest: int, highest: int) -> int:
    number = value
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            number = int(value, 0)
    elif isinstance(value, float) and value.is_integer():
        number = int(value)
    if type(number) is not int or not lowest <= number <= highest:
        advice = f"write a whole number from {lowest} to {highest}"
        raise RuleFault(f"{key} cannot be {_shown(value)}; {advice}", key)
    return number


def _conditions(name: str, table: object) -> tuple[Condition, ...]:
    if not isinstance(table, dict):
        raise RuleFault("args must map positions to values; write it as { 0 = 1 }", "args")
    conditions, signature = {}, SIGNATURES[name]
    for key, terms in table.items():
        index = _number(key, "a position in args", 0, 5)
        if signature[index : index + 1] in ("", "s") or index in conditions:
            fault = "is a text, which a filter cannot read" if signature[index:] else "is not there"
            fault = "is named twice" if index in conditions else fault
            raise RuleFault(f"argument {index} of {name} {fault}; count from 0", "args")
        terms = terms if isinstance(terms, dict) else {"value": terms}
        terms = _members(terms, ("mask", "value"), "an argument")
        if "value" not in terms:
            raise RuleFault("an argument needs a value; write { mask = 4, value = 4 }", "args")
        mask = _number(terms.get("mask", _WORD), "mask", 1, _WORD) & argument_mask(name, index)
        value = _number(terms["value"], "a value in args", -(1 << 31), _WORD) & _WORD
        if value & ~mask or not mask:
            advice = "so no call would match; mend the value or the mask"
            raise RuleFault(f"{value:#x} does not fit the mask {mask:#x}, {advice}", "args")
        conditions[index] = Condition(index, mask, value)
    return tuple(sorted(conditions.values()))


def _allowance(table: dict[str, Any]) -> tuple[int, int | None]:
    if ("count" in table) == ("rate" in table):
        raise RuleFault("[[limit]] needs either count or rate; for both, write two rules")
    if "count" in table:
        return _number(table["count"], "count", 0, _WORD), None
    count, slash, window = _shown(table["rate"]).strip("'").partition("/")
    if not slash:
        raise RuleFault('a rate needs a unit of time; write it as "100/s" or "5/10min"', "rate")
    return _number(count, "rate", 1, _MAX_RATE), _duration(window, "rate")


def _duration(value: object, key: str) -> int:
    """In milliseconds. A bare timeout is in seconds."""
    text = value if isinstance(value, str) else _shown(value)
    match = re.fullmatch(r"\s*(\d{1,12}(?:\.\d{1,6})?)?\s*([a-z]*)\s*", text.lower())
    unit = match and (match[2] or ("s" if key == "timeout" and match[1] else ""))
    length = round(float(match[1] or 1) * _MILLISECONDS.get(unit, 0)) if match and unit else 0
    if not 0 < length <= 30 * _MILLISECONDS["d"]:
        advice = 'write a time from "1ms" to "30d", in ms, s, min, h or d'
        raise RuleFault(f"{_shown(value)} is not a time that {key} can have; {advice}", key)
    return length


def dump_rules(rules: Iterable[Rule]) -> dict[str, list[dict[str, object]]]:
    document: dict[str, list[dict[str, object]]] = {}
    for rule in rules:
        document.setdefault(rule.kind, []).append(_dump_rule(rule))
    return document


def _dump_rule(rule: Rule) -> dict[str, object]:
    table: dict[str, object]
    if isinstance(rule, Serialize):
        table = {"syscalls": list(rule.syscalls), "timeout": _dump_duration(rule.timeout)}
    else:
        table = {"syscall": rule.syscall, "args": _dump_conditions(rule) or None}
    if isinstance(rule, Limit):
        rate = rule.window and f"{rule.count}/{_dump_duration(rule.window)}"
        table |= {"rate": re.sub(r"/1(?=\D)", "/", rate)} if rate else {"count": rule.count}
    if isinstance(rule, Allow) and rule.operations:
        table["operations"] = list(rule.operations)
    if isinstance(rule, Deny | Limit) and rule.kills:
        table["action"] = "kill"
    table["phase"] = rule.phase
    return {key: value for key, value in table.items() if value is not None}


def _dump_conditions(rule: Allow | Deny | Limit) -> dict[str, object]:
    return {
        str(index): (
            value if mask == argument_mask(rule.syscall, index) else {"mask": mask, "value": value}
        )
        for index, mask, value in rule.conditions
    }


def _dump_duration(length: int) -> str:
    unit = next(unit for unit in ("d", "h", "min", "s", "ms") if length % _MILLISECONDS[unit] == 0)
    return f"{length // _MILLISECONDS[unit]}{unit}"


def rule_as_toml(rule: Rule) -> list[str]:
    return [f"[[{rule.kind}]]", *_pairs(_dump_rule(rule))]


def describe_rule(rule: Rule) -> str:
    heading, *pairs = rule_as_toml(rule)
    return f"{heading} {', '.join(pairs)}"


def _pairs(table: Mapping[str, object]) -> list[str]:
    return [f"{key} = {_toml_value(value)}" for key, value in table.items()]


def _toml_value(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_pairs(value))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml_value, value))}]"
    return f'"{value}"' if isinstance(value, str) else str(value)
