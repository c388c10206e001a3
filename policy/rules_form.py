"""Writes rules out: as the tables that a profile holds, and as TOML."""

import json
import re
from collections.abc import Iterable, Mapping

from syslace.policy.rule_values import dump_duration
from syslace.policy.rules import Allow, Deny, Limit, Rule, Serialize
from syslace.policy.syscalls import argument_mask

__all__ = ["describe_rule", "dump_rules", "rule_as_toml"]


def dump_rules(rules: Iterable[Rule]) -> dict[str, list[dict[str, object]]]:
    document: dict[str, list[dict[str, object]]] = {}
    for rule in rules:
        document.setdefault(rule.kind, []).append(_dump_rule(rule))
    return document


def _dump_rule(rule: Rule) -> dict[str, object]:
    table: dict[str, object]
    if isinstance(rule, Serialize):
        table = {"syscalls": list(rule.syscalls), "timeout": dump_duration(rule.timeout)}
    else:
        table = {"syscall": rule.syscall, "args": _dump_conditions(rule) or None}
    if isinstance(rule, Allow | Deny):
        table["path"] = rule.path
    if isinstance(rule, Limit):
        rate = rule.window and f"{rule.count}/{dump_duration(rule.window)}"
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


def rule_as_toml(rule: Rule) -> list[str]:
    return [f"[[{rule.kind}]]", *_pairs(_dump_rule(rule))]


def describe_rule(rule: Rule) -> str:
    if isinstance(rule, Deny) and rule.unless:
        return f"that {rule.syscall} may have only the paths of its [[allow]] rules"
    heading, *pairs = rule_as_toml(rule)
    return f"{heading} {', '.join(pairs)}"


def _pairs(table: Mapping[str, object]) -> list[str]:
    return [f"{key} = {_toml_value(value)}" for key, value in table.items()]


def _toml_value(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_pairs(value))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml_value, value))}]"
    return json.dumps(value, ensure_ascii=False)
