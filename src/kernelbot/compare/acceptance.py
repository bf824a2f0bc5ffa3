"""Binds a maintainer's consent to the figures that failed."""

from collections.abc import Iterable

from msgspec.structs import replace

from kernelbot.compare.ledger import Ledger, as_a_whole
from kernelbot.compare.verdict import verdict_of
from kernelbot.model.metrics import METRICS, SCRATCH
from kernelbot.model.result import Acceptance, Figure, Finding, Pair, Result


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
