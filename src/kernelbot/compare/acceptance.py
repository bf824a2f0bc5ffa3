"""Binds a maintainer's consent to the figures that failed."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from functools import cache

from msgspec.structs import replace

from kernelbot.compare.matching.binaries import stable_path
from kernelbot.compare.policy import blocks
from kernelbot.compare.verdict import verdict_of
from kernelbot.model import symbols
from kernelbot.model.metrics import METRICS, SCRATCH
from kernelbot.model.result import Acceptance, Figure, Finding, Pair, Result

# Figures are stored with check runs. A change to how their subjects are made voids the acceptances that stand.


def figures(result: Result) -> tuple[Figure, ...]:
    """Everything that fails the result, accepted or not."""
    failing = [finding for finding in result.findings if finding.severity == "fail"]
    by_pair = _pair_figures(result.pairs) if failing else {}
    return tuple(dict.fromkeys(figure for finding in failing for figure in _finding_figures(finding, by_pair)))


def accept(result: Result, acceptance: Acceptance | None) -> Result:
    """Waive what is no worse than the accepted figures."""
    result = withdraw(result)
    if acceptance is None or result.verdict != "fail":
        return result
    limits = {(figure.subject, figure.target, figure.metric): figure.value for figure in acceptance.figures}

    def covered(owed: Iterable[Figure]) -> bool:
        return all(_within(figure, limits.get((figure.subject, figure.target, figure.metric))) for figure in owed)

    by_pair = _pair_figures(result.pairs)
    waived = {at for at, owed in by_pair.items() if covered(owed)}
    pairs = [replace(pair, waiver="accepted") if at in waived else pair for at, pair in enumerate(result.pairs)]
    findings = tuple(
        replace(finding, accepted=finding.severity == "fail" and covered(_finding_figures(finding, by_pair)))
        for finding in result.findings
    )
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
    if limit is None or figure.metric not in METRICS:
        return limit is not None
    # The next build of the same source must not fail on the noise in scratch.
    noise = SCRATCH.allowance if figure.metric == SCRATCH.key else 0
    return METRICS[figure.metric].worsening(limit, figure.value) <= (noise or 0)


def _finding_figures(finding: Finding, by_pair: dict[int, list[Figure]]) -> list[Figure]:
    """A finding with a subject stands for itself. Any other stands for the breaches of its kernels."""
    of_pairs = [] if finding.subject else [figure for at in finding.pairs for figure in by_pair.get(at, ())]
    return of_pairs or [Figure(_digest(finding.subject or finding.message), "", finding.code, 0)]


def _pair_figures(pairs: list[Pair]) -> dict[int, list[Figure]]:
    """A kernel is known by its name in the base and its rank among its siblings there, which head cannot change."""
    stable_name, path = cache(symbols.stable_name), cache(stable_path)
    seen: Counter[tuple[str, str]] = Counter()
    found = {}
    wanted = {stable_name((pair.base or pair.kernel).symbol) for pair in pairs if blocks(pair)}
    siblings = [at for at, pair in enumerate(pairs) if stable_name((pair.base or pair.kernel).symbol) in wanted]
    for at in sorted(siblings, key=lambda at: _source_order(pairs[at])):
        pair = pairs[at]
        kernel = pair.base or pair.kernel
        name = f"{path(kernel.binary)} {kernel.file} {stable_name(kernel.symbol)} {'old' if pair.base else 'new'}"
        seen[name, kernel.target] += 1
        if blocks(pair):
            subject = _digest(f"{name} {seen[name, kernel.target]}")
            metrics = [METRICS[key] for key in pair.breaches if key in METRICS]
            found[at] = [Figure(subject, kernel.target, m.key, int(m.of(pair.kernel) or 0)) for m in metrics]
    return found


def _source_order(pair: Pair) -> tuple[int, int, str]:
    symbol = symbols.parse((pair.base or pair.kernel).symbol)
    return symbol.line or 0, symbol.counter, symbol.procedure


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
