"""Findings about how a kernel uses its threads: its execution mode, its clauses and its launch bounds."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import get_args

from kernelbot.compare import policy
from kernelbot.compare.diagnoses import Note, diagnosis
from kernelbot.compare.diagnoses.phrases import (
    MOST_EXPLAINED,
    edit_at,
    flags_changed,
    kernel_at,
    kernels_at,
    listed,
    move,
    sentences,
    worst_first,
)
from kernelbot.compare.diagnoses.shifts import FEWEST_SHIFTED, fits_the_cap, rise
from kernelbot.compare.survey import Survey
from kernelbot.model import symbols
from kernelbot.model.metrics import LDS, OCCUPANCY, SCRATCH, VGPR_SPILLS
from kernelbot.model.occupancy import vgpr_limit
from kernelbot.model.result import Pair
from kernelbot.model.snapshot import ExecutionMode, Kernel
from kernelbot.model.text import code, counted

_ORDER = get_args(ExecutionMode)
_NAMES = {"no-loop": "no-loop", "spmd": "SPMD", "generic-spmd": "generic-SPMD", "generic": "generic"}
_SERIAL = "serial"
_COSTS = {
    "spmd": "each thread now loops over its share of the iterations",
    "generic-spmd": "one thread of each team runs what stands outside `parallel`, while the others wait",
    "generic": "one thread of each team runs the region, and must wake the others for any `parallel` in it",
}
_OVERSUBSCRIPTION = "oversubscription|openmp-target-fast"

_UNQUALIFIED_IF = re.compile(r"\bif\s*\((?!\s*(?:target|teams|simd)\s*:(?!:))", re.IGNORECASE)
_FIX = "Write `if(target: …)` instead. The host fallback then runs in parallel."

Words = tuple[str, str]
"""A message, from its verb on, and the advice."""

Change = Callable[[Survey, Pair, Kernel, Kernel], Words]

_BOUND_FLAGS = "max-threads-per-block|thread-limit"
_VGPR_GRANULE = 8


@diagnosis("execution-mode")
def execution_mode(survey: Survey) -> Iterator[Note]:
    """A region moved down the order of modes, or lost its parallel loop."""
    by_state = defaultdict(list)
    for at, base, head in survey.differing:
        if (state := _fall(base, head)) and not survey.ignores(at):
            by_state[state].append(at)
    for state, found in by_state.items():
        positions = worst_first(survey, found)
        pairs = [survey.judged[at] for at in positions]
        head = pairs[0].kernel
        grave = state in (_SERIAL, "generic") and not all(policy.is_cold(pair, survey.policy) for pair in pairs)
        yield Note(
            sentences(f"{kernels_at(pairs)} {_what(pairs[0], state)}.", _evidence(survey, pairs[0])),
            _fix(survey, pairs[0], state),
            subject=state,
            pairs=tuple(positions),
            file=head.file,
            line=head.line,
            severity="fail" if grave else None,
        )


def _fall(base: Kernel, head: Kernel) -> str | None:
    """The worse state that the kernel reached, if any."""
    if not base.execution_mode or not head.execution_mode or _is_serial(base) or base.execution_mode == "generic":
        return None
    if _is_serial(head) and (base.execution_mode != "generic-spmd" or base.one_thread is False):
        return _SERIAL
    return head.execution_mode if _ORDER.index(head.execution_mode) > _ORDER.index(base.execution_mode) else None


def _is_serial(kernel: Kernel) -> bool:
    return kernel.max_workgroup == 1 or bool(kernel.one_thread)


def _what(pair: Pair, state: str) -> str:
    assert pair.base
    if state == _SERIAL:
        return "lost the parallel loop: one thread of each team now does all the work"
    return f"fell from {_NAMES[pair.base.execution_mode or 'spmd']} to {_NAMES[state]} mode: {_COSTS[state]}"


def _evidence(survey: Survey, pair: Pair) -> str | None:
    if pair.directive and pair.base_directive:
        return f"The directive is now {code(pair.directive)}, and was {code(pair.base_directive)}."
    if pair.edited_through:
        return f"The change reached it through {listed(map(edit_at, pair.edited_through))}."
    changes = survey.comparison.flag_changes
    return flags_changed(changes, _OVERSUBSCRIPTION) or (None if pair.edited else flags_changed(changes))


def _fix(survey: Survey, pair: Pair, state: str) -> str:
    assert pair.base
    loop = "do" if "_Q" in pair.kernel.symbol or (pair.directive or "").startswith("!") else "for"
    if state == "spmd":
        if re.search("reduction|num_teams", pair.directive or "", re.IGNORECASE):
            return "A `reduction` or `num_teams` clause rules out no-loop mode. Keep it off the loops that matter most."
        if flags_changed(survey.comparison.flag_changes, _OVERSUBSCRIPTION):
            return "No-loop mode needs both oversubscription flags: pass them again."
        return (
            "No-loop mode needs `-fopenmp-assume-teams-oversubscription` and "
            "`-fopenmp-assume-threads-oversubscription`, and a loop without `reduction` or `num_teams`."
        )
    if pair.edited is False:
        return "Its source is unchanged, so undo the change to the build."
    if pair.kernel.max_workgroup == 1 and "parallel" in (pair.directive or "").lower():
        return "Its teams are limited to one thread: raise its `thread_limit` or `num_threads`."
    if pair.base.execution_mode == "generic-spmd":
        return "Open the `parallel` region in the `target` region itself, not in a procedure that it calls."
    combined = f"Write `target teams distribute parallel {loop}` as one directive"
    return f"{combined}, with `collapse` for nested loops." if state == "generic-spmd" else f"{combined}."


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


@diagnosis("launch-bounds")
def launch_bounds(survey: Survey) -> Iterator[Note]:
    """A launch may now fail, a wave has another size, or a raised bound took the registers that a kernel needs."""
    by_change: dict[Change, list[int]] = defaultdict(list)
    for at, base, head in survey.differing:
        if (change := _change(survey.pairs[at], base, head)) and not head.is_stub and not survey.ignores(at):
            by_change[change].append(at)
    for change, found in by_change.items():
        positions = worst_first(survey, found)
        pairs = [survey.judged[at] for at in positions]
        head = pairs[0].kernel
        assert pairs[0].base
        message, advice = change(survey, pairs[0], pairs[0].base, head)
        bounds = {f"{pair.kernel.max_workgroup}/{pair.kernel.wave_size}" for pair in pairs}
        yield Note(
            message.replace("{kernels}", kernels_at(pairs), 1),
            advice,
            subject=" ".join(sorted(bounds)),
            pairs=tuple(positions),
            file=head.file,
            line=head.line,
        )


def _change(pair: Pair, base: Kernel, head: Kernel) -> Change | None:
    if base.wave_size and head.wave_size and base.wave_size != head.wave_size:
        return _wave_size
    if base.max_workgroup == head.max_workgroup or not base.max_workgroup or not head.max_workgroup:
        return None
    if head.max_workgroup < base.max_workgroup:
        return None if _is_openmp(head) else _lowered  # OpenMP's runtime obeys the bound.
    before, limit = vgpr_limit(base), vgpr_limit(head)
    if not (before and limit and limit < before and {SCRATCH.key, VGPR_SPILLS.key} & set(pair.breaches)):
        return None
    return _raised if max(base.vgpr or 0, head.vgpr or 0) > limit - _VGPR_GRANULE else None


def _is_openmp(kernel: Kernel) -> bool:
    return symbols.parse(kernel.symbol).is_region


def _wave_size(survey: Survey, pair: Pair, base: Kernel, head: Kernel) -> Words:
    occupancy = f": {move(OCCUPANCY.key, base, head)}" if base.occupancy and head.occupancy else ""
    return (
        sentences(
            f"The wave size of {{kernels}} went from {base.wave_size} to {head.wave_size} on {head.target}{occupancy}.",
            flags_changed(survey.comparison.flag_changes, "wavefrontsize"),
        ),
        f"Check that no shuffle, ballot or use of `warpSize` counts on {base.wave_size} lanes.",
    )


def _lowered(survey: Survey, pair: Pair, base: Kernel, head: Kernel) -> Words:
    flags = flags_changed(survey.comparison.flag_changes, _BOUND_FLAGS)
    return (
        sentences(
            f"The largest workgroup of {{kernels}} fell from {base.max_workgroup:,} to {head.max_workgroup:,}, "
            "so a launch with more threads now fails.",
            flags,
        ),
        f"Check the block size of each launch, or {'give' if flags else 'raise'} `__launch_bounds__`"
        f"{' to the kernels that need more' if flags else ''}.",
    )


def _raised(survey: Survey, pair: Pair, base: Kernel, head: Kernel) -> Words:
    flags = flags_changed(survey.comparison.flag_changes, _BOUND_FLAGS)
    message = sentences(
        f"The largest workgroup of {{kernels}} rose from {base.max_workgroup:,} to {head.max_workgroup:,}, "
        f"which leaves {vgpr_limit(head)} VGPRs where there were {vgpr_limit(base)}. The rest goes to scratch.",
        flags,
    )
    if not _is_openmp(head):
        return message, f"Give it {code(f'__launch_bounds__({base.max_workgroup})')}, if no launch needs more threads."
    clause = code(f"thread_limit({base.max_workgroup})")
    return message, f"Write {clause} again. For a limit that is not a constant, the compiler allows 1,024 threads."
