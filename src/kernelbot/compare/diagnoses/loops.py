"""`loop-cost`: a loop does the same work at a higher cost, or the compiler refused to unroll one."""

from collections import Counter
from collections.abc import Iterator

from kernelbot.compare.diagnoses import Note, diagnosis
from kernelbot.compare.diagnoses.phrases import kernels_at, listed
from kernelbot.compare.diagnoses.symptoms import ANY_FINDING, Change, Sign, symptom
from kernelbot.compare.survey import Survey
from kernelbot.model.loops import COST_CLASSES, SPILLS, CostClass, LoopChange, cost
from kernelbot.model.result import Diagnostic
from kernelbot.model.text import counted, place

# Of the loop's cost, and in percent of the whole kernel's. A kernel that was timed as slower needs neither.
_GROWTH = 1.25
_PERCENT_TO_ADVISE, _PERCENT_TO_WARN = 5, 15
_INSTRUCTIONS_IF_UNEDITED, _INSTRUCTIONS = 1.5, 2  # Their growth, where no class explains it.
_CLASS_GROWTH = 2
_CLASS_PART = 0.15  # Of what the loop gained.
_MOST_CLASSES = 2
_LEAST_SPILLS = 4
_CERTAIN_UNROLLING = 4


@diagnosis("loop-cost")
def not_unrolled(survey: Survey) -> Iterator[Note]:
    """Head's log has more of the warnings. Lines move and a renamed file takes them along, so they are counted."""
    base, head = survey.comparison.base.not_unrolled, survey.comparison.head.not_unrolled
    grown = Counter(warning.file for warning in head) - Counter(warning.file for warning in base)
    new = [warning for warning in head if warning.file in grown and warning not in base]
    owners = {warning: _kernels_around(survey, warning) for warning in new} if len(head) > len(base) else {}
    new = [warning for warning, positions in owners.items() if positions]
    if not new:
        return
    positions = tuple(dict.fromkeys(at for warning in new for at in owners[warning]))
    kernels = kernels_at([survey.pairs[at] for at in positions])
    more = min(len(head) - len(base), len(new))
    if more == len(new):
        message = f"The compiler now refuses to unroll a loop that asks for it, in {kernels}."
    else:
        places = listed(place(warning.file, warning.line) for warning in new)
        message = f"The compiler refuses to unroll {counted(more, 'more loop')} than in the base, among {places}."
    yield Note(
        message,
        "Most often its trip count is not known when compiling, or its body is too large. Make the bound a constant or "
        "a template argument, or drop the `#pragma unroll`.",
        subject="not unrolled",
        pairs=positions,
        file=new[0].file,
        line=new[0].line,
        log=(new[0].message,),
    )


@symptom("loop-cost", "costlier loops", follows=(ANY_FINDING, "runtime", "execution-mode", "code-grew"), any_flag=True)
def loop_cost(change: Change) -> Sign | None:
    before, after = change.base.loop_spills, change.head.loop_spills or 0
    if before == 0 and after >= _LEAST_SPILLS:
        return Sign(f"now spills inside a loop: 0 → {after:,} {SPILLS.noun} in each pass", SPILLS.fix)
    signs = (_sign(change, loop) for loop in (change.pair.code.loops if change.pair.code else ()))
    return next(filter(None, signs), None)


def _kernels_around(survey: Survey, warning: Diagnostic) -> list[int]:
    """The changed kernels that it is about. Without line tables it names a function's first line, not the loop's."""
    line = warning.line or 0
    in_file = {
        at: kernel.line
        for at, pair in enumerate(survey.pairs)
        if (kernel := pair.head) and kernel.file == warning.file and kernel.line and kernel.line <= line + 1
    }
    nearest = max(in_file.values(), default=None)
    found = [at for at, start in in_file.items() if start == nearest] or [
        at for at, pair in enumerate(survey.pairs) if any(edit.file == warning.file for edit in pair.edited_through)
    ]
    changed = (at for at in found if survey.pairs[at].code_differs or not survey.pairs[at].base)
    return [at for at in changed if not survey.ignores(at)]


def _sign(change: Change, loop: LoopChange) -> Sign | None:
    is_slower = bool(change.pair.time and change.pair.time.status == "slower")
    is_clear = cost(loop.head) >= _GROWTH * cost(loop.base) and loop.percent >= _PERCENT_TO_ADVISE
    if not (is_clear or is_slower) or not (change.imposed or _is_the_same_work(change, loop)):
        return None
    rows = [row for row in COST_CLASSES if _has_grown(row, loop)][:_MOST_CLASSES]
    before, after = loop.base.get("instructions", 0), loop.head.get("instructions", 0)
    if not rows and after < before * (
        1.1 if is_slower else _INSTRUCTIONS_IF_UNEDITED if change.imposed else _INSTRUCTIONS
    ):
        return None
    figures = [f"{row.noun} {loop.base.get(row.key, 0):,} → {loop.head.get(row.key, 0):,}" for row in rows]
    figures += [f"instructions {before:,} → {after:,}"] if after > before else []
    seen = f"does the same work at a higher cost{'' if loop.is_body else ' in a loop'}: {', '.join(figures)}"
    if trips := loop.head.get("trips"):
        seen += f". The base had unrolled a loop of {trips:,} passes whole"
    elif loop.head_passes > 1:
        seen += f". The base had it unrolled, and did in one pass what now takes {loop.head_passes:,}"
    fix = "`kernelbot explain` shows which lines have the new instructions."
    if rows:
        fix = change.in_language(fortran=rows[0].fix_in_fortran or rows[0].fix, hip=rows[0].fix)
    return Sign(seen, fix, meant=not (change.imposed and is_clear and loop.percent >= _PERCENT_TO_WARN))


def _is_the_same_work(change: Change, loop: LoopChange) -> bool:
    """An edit that halves what a loop reads, or doubles it, looks much like a change in its unrolling."""
    if "atomics" in loop.head and not (change.base.atomics or change.base.swap_loops):  # A kernel's first is new work.
        return False
    passes = max(loop.base_passes, loop.head_passes, loop.head.get("trips", 1))
    if passes == 1:
        return True
    reads_and_writes = "loads" in loop.head and "stored_bytes" in loop.head
    return _has_equal_flops(loop) and (passes >= _CERTAIN_UNROLLING or reads_and_writes)


def _has_equal_flops(loop: LoopChange) -> bool:
    before, after = loop.base.get("flops", 0), loop.head.get("flops", 0)
    return abs(after - before) * 10 <= before


def _has_grown(row: CostClass, loop: LoopChange) -> bool:
    before, after = loop.base.get(row.key, 0), loop.head.get(row.key, 0)
    if row.gives_way_to:
        if loop.head.get(row.gives_way_to, 0) <= loop.base.get(row.gives_way_to, 0) or not _has_equal_flops(loop):
            return False
        before, after = after, before
    added = after - before
    gained = cost(loop.head) - cost(loop.base)
    return added >= row.least and after >= _CLASS_GROWTH * before and added * row.slots >= _CLASS_PART * gained
