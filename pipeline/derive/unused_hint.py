"""Names the libraries that cost a program most and that its trace shows no sign of."""

from dataclasses import replace
from typing import NamedTuple

from syslace.analyzer.analysis import Analysis
from syslace.analyzer.graph.program import Module
from syslace.analyzer.library_costs import LibraryCosts
from syslace.analyzer.loading.declared_unused import short_name
from syslace.pipeline.derive.unused import blocks_on_stacks
from syslace.pipeline.triggers.named import scopes_after
from syslace.policy.arguments import seen_predicates
from syslace.policy.exposure import unclosed_risks
from syslace.policy.profile import MAIN, SERVING, Origin, Program
from syslace.policy.trace import Activity

__all__ = ["unused_hint"]

# A library that closes no risk is worth a mention only if it saves this many calls.
_ENOUGH_CALLS = 8
_MOST_NAMED = 3


class _Gain(NamedTuple):
    """What a phase would lose with a library, which takes `group` with it."""

    library: Module
    group: set[Module]
    calls: set[str]
    risks: set[str]


def unused_hint(analysis: Analysis, activity: Activity, program: Program) -> str | None:
    """A line that suggests `--unused` options, if any would gain much."""
    title = SERVING if SERVING in program.phases else MAIN
    if title not in program.phases or not program.phases[title].watched:
        return None
    survey = _Survey(analysis, activity, program, title)
    chosen: list[_Gain] = []
    # Of libraries that gain the same, the outermost is the one that a user knows.
    for gain in sorted(
        survey.gains(), key=lambda g: [-len(n) for n in (g.risks, g.calls, g.group)]
    ):
        risks = gain.risks.difference(*(each.risks for each in chosen))
        calls = gain.calls.difference(*(each.calls for each in chosen))
        is_worth = risks or len(calls) >= _ENOUGH_CALLS
        if is_worth and len(chosen) < _MOST_NAMED and not survey.shows_use(gain):
            chosen.append(gain)
    if not chosen:
        return None
    return (
        f"{title} could be tighter with {' or '.join(map(_describe, chosen))}; the run showed no "
        f"sign of {'them' if chosen[1:] else 'it'} there, but a trace sees only system calls, so "
        "check that the configuration has no use for a library before you declare it"
    )


def _describe(gain: _Gain) -> str:
    closes = f"closes {', '.join(sorted(gain.risks))}; " if gain.risks else ""
    count = f"{len(gain.calls)} call{'s' * (len(gain.calls) != 1)}"
    return f"--unused {short_name(gain.library.library)} ({closes}about {count} fewer)"


class _Survey:
    """Weighs the libraries of one phase against the trace."""

    def __init__(self, analysis: Analysis, activity: Activity, program: Program, title: str):
        self._analysis, self._activity, self._title = analysis, activity, title
        self._phase = program.phases[title]
        self._scope = scopes_after(analysis, program.triggers).get(title, analysis.as_declared)
        self._costs = LibraryCosts(analysis)

    def gains(self) -> list[_Gain]:
        analysis, costs, phase = self._analysis, self._costs, self._phase
        stacks = map(analysis.linked.function_of, blocks_on_stacks(analysis, self._activity))
        running = [*stacks, *([] if analysis.main is None else [analysis.main])]
        rough, before = (self._calls(set(), is_thorough) for is_thorough in (False, True))
        open_before = set(unclosed_risks(phase))
        gains = []
        for library in filter(self._may_be_idle, costs.candidates(running)):
            group = costs.group(library)
            if self._calls(group, is_thorough=False) == rough:
                continue
            lost = (before - self._calls(group, is_thorough=True)) & phase.calls.keys()
            if lost and not any(seen_predicates(phase.calls[name]) for name in lost):
                left = {name: call for name, call in phase.calls.items() if name not in lost}
                risks = open_before.difference(unclosed_risks(replace(phase, calls=left)))
                gains.append(_Gain(library, group, lost, risks))
        return gains

    def shows_use(self, gain: _Gain) -> bool:
        """Whether the run made a call, in any phase, that only the library leads to."""
        analysis = self._analysis
        if self._is_service(gain.library):
            return False
        rest = self._costs.without(gain.group, analysis.whole)
        seen = {(s.call, s.origin) for s in self._activity.steps if isinstance(s.origin, Origin)}
        return any(
            (name, site.origin) in seen
            for site in analysis.sites
            for name in analysis.calls_made(site, analysis.whole) - analysis.calls_made(site, rest)
        )

    def _is_service(self, library: Module) -> bool:
        """Start-up may use an NSS module that is declared unused, if `serving` follows it."""
        return self._title == SERVING and _is_nss_module(library)

    def _may_be_idle(self, library: Module) -> bool:
        """A program opens a plug-in in order to call it."""
        is_plugin = library in self._analysis.plugins.opened or _is_nss_module(library)
        return self._is_service(library) or not (is_plugin and library.path in self._activity.files)

    def _calls(self, group: set[Module], is_thorough: bool) -> set[str]:
        """The calls that the phase keeps without the group."""
        analysis, scope = self._analysis, self._costs.without(group, self._scope, is_thorough)
        return set().union(*(analysis.calls_made(site, scope) for site in analysis.sites))


def _is_nss_module(library: Module) -> bool:
    return short_name(library.library).startswith("libnss_")
