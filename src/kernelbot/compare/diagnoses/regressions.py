"""Findings about kernels that broke the policy. Those with one cause share one."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from kernelbot.compare import policy
from kernelbot.compare.diagnoses import Note, advice, diagnosis
from kernelbot.compare.diagnoses.advice import growths, spilled_bytes
from kernelbot.compare.diagnoses.phrases import (
    MOST_EXPLAINED,
    all_cleared,
    evidence,
    excuse,
    introduce,
    kernel_at,
    kernel_name,
    listed,
    located,
    more_kernels,
    move,
    of_worse_group,
    sentences,
    severity_of,
)
from kernelbot.compare.survey import Survey
from kernelbot.compare.timing import answer
from kernelbot.model import names
from kernelbot.model.families import template_of
from kernelbot.model.metrics import OCCUPANCY, SCRATCH, VGPR_SPILLS
from kernelbot.model.result import Pair, count_kernels
from kernelbot.model.text import counted

_RUNTIME = ("__", "ompx::", "_OMP::", "_Fortran", "Fortran::")  # How the names of the compiler's own functions begin.


def _unexplained(survey: Survey) -> list[int]:
    return [at for at in survey.breaking if survey.judged[at].base and not survey.pairs[at].explained_by]


def _not_slight(survey: Survey) -> list[int]:
    return [at for at in _unexplained(survey) if survey.pairs[at].waiver != "slight"]


def _by_family(survey: Survey) -> Iterable[list[int]]:
    """The instances of a template stay together, whatever each one's cause. Any other pair stands alone."""
    groups = defaultdict(list)
    for at in _not_slight(survey):
        groups[template_of(survey.pairs[at].kernel) or at].append(at)
    return groups.values()


@diagnosis("regression")
def regression(survey: Survey) -> Iterator[Note]:
    """A kernel regressed, and no wider finding explains it."""
    by_cause: dict[Hashable, list[int]] = defaultdict(list)
    for positions in _by_family(survey):
        by_cause[_cause(survey, positions[0])] += positions
    groups = list(by_cause.values())
    yield from (_regression(survey, positions) for positions in groups[:MOST_EXPLAINED])
    if rest := [at for positions in groups[MOST_EXPLAINED:] for at in positions]:
        message = f"{counted(survey.count(rest), 'more kernel')} regressed."
        yield Note(message, pairs=tuple(rest), severity=severity_of(survey, rest))


def _cause(survey: Survey, at: int) -> Hashable:
    """What kernels must share to be one finding. A kernel's targets, duplicates and copies always do."""
    pair = survey.pairs[at]
    if at in survey.causes and not advice.arrays_to_blame(pair):
        return id(survey.causes[at])
    if pair.edited_through and not pair.edited_itself:
        return pair.edited_through
    if pair.edited is False and survey.comparison.flag_changes:
        return survey.comparison.flag_changes
    return (pair.kernel.file, pair.kernel.line) if pair.kernel.file and pair.kernel.line else pair.kernel.symbol


def _regression(survey: Survey, positions: list[int]) -> Note:
    pairs = [survey.judged[at] for at in positions]
    pair, head, targets = pairs[0], pairs[0].kernel, list(dict.fromkeys(each.kernel.target for each in pairs))
    intro = introduce(survey, positions)
    more = f"{counted(intro.others, 'more kernel')} regressed with it." if intro.others else None
    message = sentences(
        f"{kernel_name(head)} regressed on {targets[0]}: {evidence(pair, survey)}.",
        f"It also regressed on {listed(targets[1:])}." if targets[1:] and survey.count(positions) == 1 else None,
        excuse(pair),
        f"{more_kernels(pairs)} regressed with it." if count_kernels(pairs) > 1 else None,
    )
    subject = intro.first + (f" on {targets[0]}" if targets[1:] else "")
    explanation = sentences(
        intro.family,
        f"{subject} {_seen(pair)}.",
        _held_against(survey, positions[0]),
        advice.route(survey, positions[0]),
        advice.remedy(survey, positions[0]),
        more,
        intro.other_families,
    )
    severity = severity_of(survey, positions)
    return Note(message, explanation, pairs=tuple(positions), file=head.file, line=head.line, severity=severity)


def _seen(pair: Pair) -> str:
    return ". It also ".join(reason.seen for reason in advice.reasons(pair)[:2])


def _held_against(survey: Survey, at: int) -> str | None:
    """Unless that is the kernel of the same name."""
    base, head = survey.judged[at].base, survey.judged[at].kernel
    assert base
    if survey.pairs[at].base is None:
        return f"It is new, and is held against the {kernel_name(base)} that it was split from."
    if len({names.name_of(kernel).function for kernel in (base, head)}) > 1:
        return f"It is held against {kernel_name(base)}, whose place it takes."
    return None


class _Callee(NamedTuple):
    name: str
    file: str | None = None
    line: int | None = None


@diagnosis("callee-regressed")
def callee_regressed(survey: Survey) -> Iterator[Note]:
    """Several kernels regressed through one function, called or inlined."""
    by_callee: dict[_Callee, list[int]] = defaultdict(list)
    for positions in _by_family(survey):
        callee, *others = {_blamed(survey.pairs[at]) for at in positions}
        if callee and not others:
            by_callee[callee] += positions
    shared = [(callee, positions) for callee, positions in by_callee.items() if survey.count(positions) > 1]
    for callee, positions in shared[:MOST_EXPLAINED]:
        worst = survey.judged[positions[0]]
        targets = len({survey.pairs[at].kernel.target for at in positions})
        on = f" on {targets} targets" if targets > 1 else ""
        lead = f"{counted(survey.count(positions), 'kernel')} regressed{on} through {located(*callee)}"
        seen = _seen(worst)
        alike = all(_seen(survey.judged[at]) == seen for at in positions)
        intro = introduce(survey, positions)
        yield Note(
            sentences(
                f"{lead}{_use(survey, positions)}.",
                intro.family,
                f"{'Each' if alike and not intro.family else f'The worst, {kernel_at(worst)},'} {seen}.",
                intro.other_families,
                all_cleared(survey, positions),
            ),
            advice.remedy(survey, positions[0]) or None,
            pairs=tuple(positions),
            file=callee.file,
            line=callee.line,
            lead=lead,
            severity=severity_of(survey, positions),
        )


def _use(survey: Survey, positions: list[int]) -> str:
    changes = [survey.pairs[at].code for at in positions]
    return ", which they inline" if all(code and len(code.head.functions) == 1 for code in changes) else ""


def _blamed(pair: Pair) -> _Callee | None:
    """The function that holds the array or the frame that grew, or else the only thing that was edited."""
    functions = {
        edit.name: _Callee(edit.name, edit.file, edit.line) for edit in pair.edited_through if edit.kind == "function"
    }
    if arrays := advice.arrays_to_blame(pair) or [array for array in pair.arrays if array.elements is None]:
        owner = arrays[0].owner
        if owner is None or any(array.owner != owner for array in arrays):
            return None
        return functions.get(owner) or _Callee(owner, arrays[0].file, arrays[0].line)
    name = next((growth.callee for growth in growths(pair)), None) if SCRATCH.key in pair.breaches else None
    if name and not name.startswith(_RUNTIME) and pair.edited is not False:
        return functions.get(name) or _Callee(name)
    if len(pair.edited_through) == 1 and not pair.edited_itself:
        return next(iter(functions.values()), None)
    return None


@diagnosis("trade")
def trade(survey: Survey) -> Iterator[Note]:
    """A kernel gave up waves, and no longer spills. That is often a repair, and only timing can tell."""
    if positions := [at for at in _unexplained(survey) if _is_trade(survey, survey.judged[at])]:
        pairs = [survey.judged[at] for at in positions]
        head = pairs[0].kernel
        yield Note(
            of_worse_group(survey, positions, _traded),
            _whether_it_pays(survey, pairs),
            pairs=tuple(positions),
            file=head.file,
            line=head.line,
        )


def _traded(who: str, pair: Pair) -> str:
    base, head = pair.base, pair.kernel
    assert base
    figures = (OCCUPANCY, VGPR_SPILLS) if head.dynamic_stack else (OCCUPANCY, VGPR_SPILLS, SCRATCH)
    moves = [move(metric.key, base, head) for metric in figures if metric.moved(base, head)]
    if base.max_workgroup and head.max_workgroup and base.max_workgroup != head.max_workgroup:
        moves.append(f"largest workgroup {base.max_workgroup:,} → {head.max_workgroup:,}")
    return f"{who} gave up waves and stopped spilling on {head.target}: {', '.join(moves)}."


def _whether_it_pays(survey: Survey, pairs: list[Pair]) -> str:
    if (time := answer(survey.comparison, pairs[0])) is None:
        return "Such a trade often pays. Set `run` to have it timed."
    return f"As for {kernel_name(pairs[0].kernel)}: {time[0].lower()}{time[1:]}" if count_kernels(pairs) > 1 else time


def _is_trade(survey: Survey, pair: Pair) -> bool:
    base, head = pair.base, pair.kernel
    if base is None or pair.breaches != (OCCUPANCY.key,) or head.vgpr_spills != 0 or pair.waiver == "cold":
        return False
    terms = policy.terms(survey.policy, head)
    allowance = terms.allow[VGPR_SPILLS.key]
    most = (VGPR_SPILLS.allowance or 0) if allowance == "any" else allowance
    # The counter leaves out the functions that a kernel calls, among them the body of a Fortran region.
    before, after = (spilled_bytes(pair.code.base) // 4, spilled_bytes(pair.code.head) // 4) if pair.code else (0, 0)
    stopped = max(base.vgpr_spills or 0, before) > most >= after
    return stopped and not policy.over_budget(OCCUPANCY, head, terms)
