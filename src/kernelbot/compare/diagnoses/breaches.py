"""What the findings about pairs share: their order, their severity and their figures."""

from collections.abc import Iterable

from kernelbot.compare import policy, rules
from kernelbot.compare.diagnoses.phrases import move
from kernelbot.compare.survey import Survey
from kernelbot.model.harm import by_harm
from kernelbot.model.metrics import METRICS
from kernelbot.model.result import Pair, Severity

MOST_EXPLAINED = 20


def worst_first(survey: Survey, positions: Iterable[int]) -> list[int]:
    return sorted(positions, key=lambda at: by_harm(survey.judged[at]))


def severity_of(survey: Survey, positions: Iterable[int]) -> Severity:
    return "fail" if any(policy.blocks(survey.pairs[at]) for at in positions) else "warn"


def breaking(survey: Survey) -> list[int]:
    """The pairs that break the policy with no excuse but that they are cold, the worst first."""
    pairs = enumerate(survey.pairs)
    return worst_first(survey, (at for at, pair in pairs if pair.breaches and pair.waiver in (None, "cold")))


def evidence(pair: Pair, survey: Survey) -> str:
    """Each breach of a regressed pair, such as `waves 3 → 2, scratch 28 → 140 B`."""
    assert pair.base
    terms = rules.terms(survey.policy, pair.kernel)
    return ", ".join(
        move(key, pair.base, pair.kernel)
        + (f" (budget {terms.budget[key]:,})" if policy.over_budget(METRICS[key], pair.kernel, terms) else "")
        for key in pair.breaches
    )
