"""Findings about a region's clauses."""

import re
from collections import defaultdict
from collections.abc import Iterator

from kernelbot.compare.diagnoses import Note, diagnosis
from kernelbot.compare.diagnoses.breaches import MOST_EXPLAINED, worst_first
from kernelbot.compare.diagnoses.phrases import kernel_at, kernels_at, sentences
from kernelbot.compare.diagnoses.shifts import FEWEST_SHIFTED, fits_the_cap, rise
from kernelbot.compare.survey import Survey
from kernelbot.model import symbols
from kernelbot.model.metrics import LDS
from kernelbot.model.result import Pair
from kernelbot.model.wording import counted

_UNQUALIFIED_IF = re.compile(r"\bif\s*\((?!\s*(?:target|teams|simd)\s*:(?!:))", re.IGNORECASE)
_FIX = "Write `if(target: …)` instead. The host fallback then runs in parallel."


@diagnosis("conditional-parallel")
def conditional_parallel(survey: Survey) -> Iterator[Note]:
    """On a combined construct a bare `if` also governs `parallel`, so the kernel carries a serial path too."""
    conditional = [at for at, pair in enumerate(survey.pairs) if _is_conditional(pair.directive)]
    conditional = worst_first(survey, (at for at in conditional if not survey.ignores(at)))
    culprits = [at for at in conditional if _brings_state(survey.pairs[at])]
    if bystanders := _bystanders(survey, culprits):
        yield _moved_others(survey, culprits, bystanders)
    blamed, by_place = set(culprits if bystanders else ()), defaultdict(list)
    for at in conditional:
        pair = survey.pairs[at]
        if pair.breaches and pair.waiver != "unstable" and at not in blamed:
            by_place[pair.kernel.file, pair.kernel.line].append(at)
    for (file, line), positions in list(by_place.items())[:MOST_EXPLAINED]:
        pair = survey.pairs[positions[0]]
        message = f"The `if` clause of {kernel_at(pair)} also governs `parallel`, so it carries a serial path too."
        subject = symbols.stable_name(pair.kernel.symbol)
        yield Note(message, _FIX, subject=subject, pairs=tuple(positions), file=file, line=line)


def _is_conditional(directive: str | None) -> bool:
    return bool(directive and "parallel" in directive.lower() and _UNQUALIFIED_IF.search(directive))


def _brings_state(pair: Pair) -> bool:
    """The clause is new, and the kernel now has the runtime's state in LDS."""
    if pair.base is None:
        return bool(pair.kernel.lds)
    return bool(pair.base_directive) and not _is_conditional(pair.base_directive) and rise(LDS, pair) > 0


def _bystanders(survey: Survey, culprits: list[int]) -> list[int]:
    """The state is the whole image's, so the optimizer can no longer remove it from any kernel."""
    found = []
    for name in dict.fromkeys(survey.pairs[at].kernel.image for at in culprits):
        pairs = {at: survey.pairs[at] for at in survey.images[name].matched}
        if not fits_the_cap(list(pairs.values())):
            found += [at for at, pair in pairs.items() if pair.edited is False and rise(LDS, pair) > 0]
    return [at for at in found if survey.pairs[at].waiver not in ("ignored", "unstable")]


def _moved_others(survey: Survey, culprits: list[int], bystanders: list[int]) -> Note:
    first, moved = survey.pairs[culprits[0]], [survey.pairs[at] for at in bystanders]
    count, regressed = (
        len({pair.kernel.symbol for pair in some}) for some in (moved, [p for p in moved if p.breaches])
    )
    least, most = (pick(rise(LDS, pair) for pair in moved) for pick in (min, max))
    span = f"{least:,} to {most:,}" if most > least else f"{least:,}"
    message = sentences(
        f"The new `if` clause of {kernels_at([survey.pairs[at] for at in culprits])} also governs `parallel`.",
        f"That keeps the OpenMP runtime's state in the whole image: {counted(count, 'untouched kernel')} gained "
        f"{span} B of LDS{f', and {regressed:,} regressed' if regressed else ''}.",
    )
    return Note(
        message,
        _FIX,
        subject=symbols.stable_name(first.kernel.symbol),
        pairs=(*culprits, *bystanders),
        file=first.kernel.file,
        line=first.kernel.line,
        severity="warn" if regressed or count >= FEWEST_SHIFTED else None,
    )
