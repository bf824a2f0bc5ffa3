"""Binds a maintainer's consent to the figures that failed."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache

from msgspec.structs import replace

from kernelbot.compare.matching.binaries import stable_path
from kernelbot.compare.policy import blocks
from kernelbot.compare.verdict import verdict_of
from kernelbot.model import symbols
from kernelbot.model.findings import KINDS
from kernelbot.model.metrics import METRICS, SCRATCH
from kernelbot.model.result import Acceptance, Figure, Finding, Pair, Result

# Figures are stored with check runs. A change to how their subjects are made voids the acceptances that stand.

_MOST_NAMED = 200  # A check run holds only so many figures, so a finding about more kernels is bound by their number.


def figures(result: Result) -> tuple[Figure, ...]:
    """Everything that fails the result, accepted or not."""
    return tuple(sources(result))


def sources(result: Result) -> dict[Figure, Pair | Finding]:
    """Each figure, with the pair whose breach it is or else with its finding."""
    ledger = _Ledger(result)
    found: dict[Figure, Pair | Finding] = {}
    for finding in ledger.failing:
        found |= {figure: result.pairs[at] for at in finding.pairs for figure in ledger.breaches.get(at, ())}
        found |= dict.fromkeys(ledger.own_figures(finding), finding)
    return found


def accept(result: Result, acceptance: Acceptance | None) -> Result:
    """Waive what is no worse than the accepted figures."""
    result = withdraw(result)
    if acceptance is None or result.verdict != "fail":
        return result
    limits = {(figure.subject, figure.target, figure.metric): figure.value for figure in acceptance.figures}

    def covered(owed: Iterable[Figure]) -> bool:
        return all(_within(figure, limits.get((figure.subject, figure.target, figure.metric))) for figure in owed)

    ledger = _Ledger(result)
    waived = {at for at, owed in ledger.breaches.items() if covered(owed)}
    unwaived = ledger.breaches.keys() - waived

    def is_accepted(finding: Finding) -> bool:
        if finding.severity != "fail" or not unwaived.isdisjoint(finding.pairs):
            return False
        return covered(ledger.own_figures(finding)) or covered([_as_a_whole(finding)])

    pairs = [replace(pair, waiver="accepted") if at in waived else pair for at, pair in enumerate(result.pairs)]
    findings = tuple(replace(finding, accepted=is_accepted(finding)) for finding in result.findings)
    if not waived and not any(finding.accepted for finding in findings):
        return result
    accepted = replace(result, pairs=pairs, findings=findings, acceptance=acceptance)
    return replace(accepted, verdict=verdict_of(accepted))


def withdraw(result: Result) -> Result:
    """The result as if nobody had accepted it."""
    pairs = [replace(pair, waiver=None) if pair.waiver == "accepted" else pair for pair in result.pairs]
    findings = tuple(replace(finding, accepted=False) for finding in result.findings)
    plain = replace(result, pairs=pairs, findings=findings, acceptance=None)
    return plain if findings == result.findings else replace(plain, verdict=verdict_of(plain))


def _within(figure: Figure, limit: int | None) -> bool:
    if limit is None:
        return False
    if figure.metric not in METRICS:  # A number of kernels, where 0 leaves it open.
        return limit == 0 or figure.value <= limit
    # The next build of the same source must not fail on the noise in scratch.
    noise = SCRATCH.allowance if figure.metric == SCRATCH.key else 0
    return METRICS[figure.metric].worsening(limit, figure.value) <= (noise or 0)


class _Ledger:
    """The figures of one result."""

    def __init__(self, result: Result) -> None:
        self._pairs = pairs = result.pairs
        self.failing = [finding for finding in result.findings if finding.severity == "fail"]
        blocking = [at for at, pair in enumerate(pairs) if blocks(pair)] if self.failing else []
        named = [at for finding in self.failing if len(finding.pairs) <= _MOST_NAMED for at in finding.pairs]
        self._names = _lasting_names(pairs, [*blocking, *named]) if blocking or named else {}
        self.breaches = {at: list(self._breaches(at)) for at in blocking}

    def own_figures(self, finding: Finding) -> list[Figure]:
        """What a finding says beyond the breaches of its kernels: that its subject holds for each of them."""
        if self._only_gathers_breaches(finding):
            return []
        if not 0 < len(finding.pairs) <= _MOST_NAMED:
            return [_as_a_whole(finding)]
        subject = finding.subject or finding.message
        return [
            Figure(_digest(f"{subject} {self._names[at]}"), self._pairs[at].kernel.target, finding.code, 0)
            for at in finding.pairs
        ]

    def _only_gathers_breaches(self, finding: Finding) -> bool:
        """How regressions are grouped may change from push to push, and must not void their acceptance."""
        breaching = [self._pairs[at] for at in finding.pairs if self.breaches.get(at)]
        if finding.code in KINDS and KINDS[finding.code].wide and any(pair.base or pair.origin for pair in breaching):
            return True
        return bool(breaching) and not finding.subject

    def _breaches(self, at: int) -> Iterator[Figure]:
        pair = self._pairs[at]
        for metric in (METRICS[key] for key in pair.breaches if key in METRICS):
            yield Figure(_digest(self._names[at]), pair.kernel.target, metric.key, int(metric.of(pair.kernel) or 0))


def _as_a_whole(finding: Finding) -> Figure:
    return Figure(_digest(finding.subject or finding.message), "", finding.code, len(finding.pairs))


def _lasting_names(pairs: list[Pair], wanted: Iterable[int]) -> dict[int, str]:
    """A kernel is known by its name in the base and its rank among its siblings there, which head cannot change."""
    stable_name, path = cache(symbols.stable_name), cache(stable_path)
    families = [stable_name((pair.base or pair.kernel).symbol) for pair in pairs]
    wanted_families = {families[at] for at in wanted}
    siblings = [at for at, family in enumerate(families) if family in wanted_families]
    seen: Counter[tuple[str, str]] = Counter()
    names = {}
    for at in sorted(siblings, key=lambda at: _source_order(pairs[at])):
        kernel = pairs[at].base or pairs[at].kernel
        name = f"{path(kernel.binary)} {kernel.file} {families[at]} {'old' if pairs[at].base else 'new'}"
        seen[name, kernel.target] += 1
        names[at] = f"{name} {seen[name, kernel.target]}"
    return names


def _source_order(pair: Pair) -> tuple[int, int, str]:
    symbol = symbols.parse((pair.base or pair.kernel).symbol)
    return symbol.line or 0, symbol.counter, symbol.procedure


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
