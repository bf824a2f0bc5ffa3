"""Binds a maintainer's consent to the figures that failed, under names that the next push will repeat."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from msgspec.structs import replace

from kernelbot.compare.matching.binaries import stable_path
from kernelbot.compare.policy import blocks
from kernelbot.compare.verdict import verdict_of
from kernelbot.model import symbols
from kernelbot.model.code import Facts
from kernelbot.model.findings import KINDS
from kernelbot.model.metrics import METRICS, SCRATCH
from kernelbot.model.result import Acceptance, Figure, Finding, Pair, Result

# Figures are stored with check runs. A change to how their subjects are made voids the acceptances that stand.

_MOST_NAMED = 200  # A check run holds only so many figures, so a finding about more kernels is bound by their number.

# How bad a finding in the machine code is. The others are there, or are not.
_DEGREES: dict[str, Callable[[Facts], int]] = {
    "atomic-emulated": lambda facts: facts.swap_loops,
    "system-scope": lambda facts: facts.system_flushes,
    "double-precision": lambda facts: facts.double,
    "precise-math": lambda facts: facts.precise_math,
    "flat-access": lambda facts: facts.flat,
    "narrow-access": lambda facts: facts.loads,
    "call-not-inlined": lambda facts: len(facts.functions) + facts.more_functions,
    "waterfall-loop": lambda facts: facts.waterfalls,
    "code-grew": lambda facts: facts.code_size,
}


class Ledger:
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
        if finding.code == "base-build-failed":
            return list(_totals(self._pairs))
        if not 0 < len(finding.pairs) <= _MOST_NAMED:
            return [as_a_whole(finding)]
        return [self._symptom(finding, at) for at in finding.pairs]

    def _symptom(self, finding: Finding, at: int) -> Figure:
        pair, subject = self._pairs[at], _digest(f"{finding.subject or finding.message} {self._names[at]}")
        return Figure(subject, pair.kernel.target, finding.code, _degree(finding.code, pair))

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


def as_a_whole(finding: Finding) -> Figure:
    return Figure(_digest(finding.subject or finding.message), "", finding.code, len(finding.pairs))


def _degree(code: str, pair: Pair) -> int:
    """More is worse. Code that was not looked at is bound by its size, since its bytes move with its neighbours."""
    if code == "code-not-read":
        return pair.kernel.code_size or 0
    return _DEGREES[code](pair.code.head) if pair.code and code in _DEGREES else 0


def _totals(pairs: list[Pair]) -> Iterator[Figure]:
    """Without a base nothing can regress, so what is accepted is each of head's images as it stands."""
    images = defaultdict(list)
    for kernel in (pair.head for pair in pairs if pair.head):
        images[stable_path(kernel.binary), kernel.target].append(kernel)
    for (binary, target), kernels in images.items():
        subject = _digest(f"{binary} with {len(kernels)} kernels")
        for metric in (metric for metric in METRICS.values() if metric.allowance is not None):
            yield Figure(subject, target, metric.key, sum(metric.of(kernel) or 0 for kernel in kernels))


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


def figures(result: Result) -> tuple[Figure, ...]:
    """Everything that fails the result, accepted or not."""
    return tuple(sources(result))


def sources(result: Result) -> dict[Figure, Pair | Finding]:
    """Each figure, with the pair whose breach it is or else with its finding."""
    ledger = Ledger(result)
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

    ledger = Ledger(result)
    waived = {at for at, owed in ledger.breaches.items() if covered(owed)}
    unwaived = ledger.breaches.keys() - waived

    def is_accepted(finding: Finding) -> bool:
        if finding.severity != "fail" or not unwaived.isdisjoint(finding.pairs):
            return False
        return covered(ledger.own_figures(finding)) or covered([as_a_whole(finding)])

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
    if figure.metric not in METRICS:  # A finding's degree or its number of kernels, where 0 leaves it open.
        return limit == 0 or figure.value <= limit
    # The next build of the same source must not fail on the noise in scratch.
    noise = SCRATCH.allowance if figure.metric == SCRATCH.key else 0
    return METRICS[figure.metric].worsening(limit, figure.value) <= (noise or 0)
