"""Findings about how a kernel uses its threads: its execution mode, its clauses and its launch bounds."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import NamedTuple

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
    of_group,
    sentences,
    worst_first,
)
from kernelbot.compare.diagnoses.shifts import FEWEST_SHIFTED, fits_the_cap, rise
from kernelbot.compare.launches import launches_of
from kernelbot.compare.survey import Survey
from kernelbot.model import symbols
from kernelbot.model.launch import values_of
from kernelbot.model.metrics import LDS, OCCUPANCY, SCRATCH, VGPR_SPILLS
from kernelbot.model.occupancy import LARGEST_WORKGROUP, vgpr_limit
from kernelbot.model.result import Pair, Severity
from kernelbot.model.snapshot import Kernel, code_differs
from kernelbot.model.text import code, counted

_RANKS = {"no-loop": 0, "spmd": 1, "bare": 1, "generic-spmd": 2, "generic": 3}  # The fastest first.
_NAMES = {"spmd": "SPMD", "generic-spmd": "generic-SPMD"}
_SERIAL, _UNKNOWN = "serial", "unknown"
_COSTS = {
    "spmd": "each thread now loops over its share of the iterations",
    "bare": "the kernel's own code must now share out the iterations",
    "generic-spmd": "one thread of each team runs what stands outside `parallel`, while the others wait",
    "generic": "one thread of each team runs the region, and must wake the others for any `parallel` in it",
}
_OVERSUBSCRIPTION = "oversubscription|openmp-target-fast"

_UNQUALIFIED_IF = re.compile(r"\bif\s*\((?!\s*(?:target|teams|simd)\s*:(?!:))", re.IGNORECASE)
_IF_FIX = "Write `if(target: …)` instead. The host fallback then runs in parallel."

_BOUND_FLAGS = "max-threads-per-block|thread-limit"
_VGPR_GRANULE = 8


class _BoundChange(NamedTuple):
    """One way in which launch bounds can change, and how to tell of it."""

    say: Callable[[str, Kernel, Kernel], str]  # From the kernels' names, a base and its head.
    advise: Callable[[Kernel, Kernel, bool], str]  # From a base, its head, and whether one of `flags` changed.
    flags: str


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
        yield Note(
            sentences(of_group(pairs, partial(_fall_in_words, state)), _evidence(survey, pairs[0])),
            _fix(survey, pairs[0], state),
            subject=state,
            pairs=tuple(positions),
            file=head.file,
            line=head.line,
            severity=_severity_of_fall(survey, pairs, state),
        )


def _fall(base: Kernel, head: Kernel) -> str | None:
    """The worse state that the kernel reached, if any."""
    was, now = _mode_of_base(base), head.execution_mode
    if not was or not now or ((was, _is_serial(base)) == (now, _is_serial(head)) and now in _RANKS):
        return None
    was_parallel = not _is_serial(base) and was != "generic" and (was != "generic-spmd" or base.one_thread is False)
    if was_parallel and _is_serial(head):
        return _SERIAL
    if was not in _RANKS or now not in _RANKS:
        return _UNKNOWN if was != now or code_differs(base, head) else None
    return now if _RANKS[now] > _RANKS[was] and not _is_serial(base) else None


def _mode_of_base(base: Kernel) -> str | None:
    """Scans of releases 1.1 and 1.2 give no mode for those of AMD's released compilers, which are forms of SPMD."""
    is_old = base.hidden_arguments is not None and base.tree_fingerprint is None and not base.is_stub
    return base.execution_mode or ("spmd" if is_old else None)


def _is_serial(kernel: Kernel) -> bool:
    return kernel.max_workgroup == 1 or bool(kernel.one_thread)


def _severity_of_fall(survey: Survey, pairs: list[Pair], state: str) -> Severity | None:
    if state == _UNKNOWN:
        moved = any(pair.base and pair.base.execution_mode != pair.kernel.execution_mode for pair in pairs)
        return None if moved else "advice"
    is_grave = state in (_SERIAL, "generic") and not all(policy.is_cold(pair, survey.policy) for pair in pairs)
    return "fail" if is_grave else None


def _fall_in_words(state: str, who: str, pair: Pair) -> str:
    assert pair.base
    was, now = (_mode_name(mode or "") for mode in (_mode_of_base(pair.base), pair.kernel.execution_mode))
    if state == _SERIAL:
        return f"{who} lost the parallel loop: one thread of each team now does all the work."
    if state == _UNKNOWN:
        what = f"changed in {now} mode" if was == now else f"went from {was} to {now} mode"
        return f"{who} {what}, and kernelbot cannot tell whether that costs parallelism."
    return f"{who} fell from {was} to {now} mode: {_COSTS[state]}."


def _mode_name(mode: str) -> str:
    return _NAMES.get(mode, mode) if mode in _RANKS else code(mode)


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
    if state == _UNKNOWN:
        return "Upgrade kernelbot, or see how the kernel is launched with `LIBOMPTARGET_KERNEL_TRACE=1`."
    if state == "bare":
        return "Drop `ompx_bare`, unless the kernel indexes by its thread and block itself."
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
        yield Note(message, _IF_FIX, subject=subject, pairs=tuple(positions), file=file, line=line)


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
        _IF_FIX,
        subject=symbols.stable_name(first.kernel.symbol),
        pairs=(*culprits, *bystanders),
        file=first.kernel.file,
        line=first.kernel.line,
        severity="warn" if regressed or count >= FEWEST_SHIFTED else None,
    )


@diagnosis("launch-bounds")
def launch_bounds(survey: Survey) -> Iterator[Note]:
    """A launch may now fail, a wave has another size, or a raised bound took the registers that a kernel needs."""
    broken = _broken_launches(survey)
    for threads in dict.fromkeys(broken.values()):
        yield _launch_fails(survey, threads, worst_first(survey, (at for at in broken if broken[at] == threads)))
    by_change: dict[_BoundChange, list[int]] = defaultdict(list)
    for at, base, head in survey.differing:
        change = None if at in broken or head.is_stub else _bound_change(survey.pairs[at], base, head)
        if change and not survey.ignores(at):
            by_change[change].append(at)
    for change, found in by_change.items():
        yield _bounds_note(survey, change, worst_first(survey, found))


def _broken_launches(survey: Survey) -> dict[int, int]:
    """The threads of each launch that exceeds its kernel's bound, where the base's did not."""
    broken = {
        at: threads
        for at, pair in enumerate(survey.judged)
        if pair.head and pair.head.launches and (threads := _beyond_bound(pair.head))
        if not (pair.base and _beyond_bound(pair.base)) and not survey.ignores(at)
    }
    if not broken:
        return {}
    # Host code may choose a launch by the GPU that it finds, so one that fits any target may never meet the others.
    heads = [pair.head for pair in survey.pairs if pair.head and not pair.head.is_stub]
    fitting = {(head.binary, head.symbol) for head in heads if not _beyond_bound(head)}
    return {
        at: size
        for at, size in broken.items()
        if attrgetter("binary", "symbol")(survey.pairs[at].kernel) not in fitting
    }


def _beyond_bound(kernel: Kernel) -> int | None:
    threads = max((launch.workgroup or 0 for launch in kernel.launches), default=0)
    is_beyond = threads > (kernel.max_workgroup or threads) and not kernel.is_stub and not _is_openmp(kernel)
    return threads if is_beyond else None


def _launch_fails(survey: Survey, threads: int, positions: list[int]) -> Note:
    def say(who: str, pair: Pair) -> str:
        bound = pair.kernel.max_workgroup
        return (
            f"The host launches {who} with {threads:,} threads, and its bound is {bound:,}, so that launch now fails."
        )

    pairs = [survey.judged[at] for at in positions]
    head = pairs[0].kernel
    smaller = f"launch it with at most {head.max_workgroup:,} threads"
    bound = code(f"__launch_bounds__({threads})")
    return Note(
        sentences(of_group(pairs, say), flags_changed(survey.comparison.flag_changes, _BOUND_FLAGS)),
        f"Give it {bound}, or {smaller}." if threads <= LARGEST_WORKGROUP else f"No GPU takes so many: {smaller}.",
        subject=f"{threads} threads",
        pairs=tuple(positions),
        file=head.file,
        line=head.line,
        severity="fail",
    )


def _all_launches_fit(pair: Pair, base: Kernel, head: Kernel) -> bool:
    return values_of(launches_of(pair, base, head)[1], "workgroup") is not None and not _beyond_bound(head)


def _bounds_note(survey: Survey, change: _BoundChange, positions: list[int]) -> Note:
    pairs = [survey.judged[at] for at in positions]
    base, head = pairs[0].base, pairs[0].kernel
    assert base
    flags = flags_changed(survey.comparison.flag_changes, change.flags)
    bounds = {f"{pair.kernel.max_workgroup}/{pair.kernel.wave_size}" for pair in pairs}
    return Note(
        sentences(of_group(pairs, lambda who, pair: change.say(who, pair.base or base, pair.kernel)), flags),
        change.advise(base, head, bool(flags)),
        subject=" ".join(sorted(bounds)),
        pairs=tuple(positions),
        file=head.file,
        line=head.line,
    )


def _bound_change(pair: Pair, base: Kernel, head: Kernel) -> _BoundChange | None:
    if base.wave_size and head.wave_size and base.wave_size != head.wave_size:
        return _BoundChange(_wave_size_changed, _advise_on_wave_size, "wavefrontsize")
    if base.max_workgroup == head.max_workgroup or not base.max_workgroup or not head.max_workgroup:
        return None
    if head.max_workgroup < base.max_workgroup:
        # OpenMP's runtime obeys the bound.
        is_harmless = _is_openmp(head) or _all_launches_fit(pair, base, head)
        return None if is_harmless else _BoundChange(_bound_fell, _advise_on_fall, _BOUND_FLAGS)
    before, limit = vgpr_limit(base), vgpr_limit(head)
    if not (before and limit and limit < before and {SCRATCH.key, VGPR_SPILLS.key} & set(pair.breaches)):
        return None
    is_squeezed = max(base.vgpr or 0, head.vgpr or 0) > limit - _VGPR_GRANULE
    return _BoundChange(_bound_rose, _advise_on_rise, _BOUND_FLAGS) if is_squeezed else None


def _is_openmp(kernel: Kernel) -> bool:
    return symbols.parse(kernel.symbol).is_region


def _wave_size_changed(who: str, base: Kernel, head: Kernel) -> str:
    occupancy = f": {move(OCCUPANCY.key, base, head)}" if base.occupancy and head.occupancy else ""
    return f"The wave size of {who} went from {base.wave_size} to {head.wave_size} on {head.target}{occupancy}."


def _advise_on_wave_size(base: Kernel, head: Kernel, by_flag: bool) -> str:
    return f"Check that no shuffle, ballot or use of `warpSize` counts on {base.wave_size} lanes."


def _bound_fell(who: str, base: Kernel, head: Kernel) -> str:
    return (
        f"The largest workgroup of {who} fell from {base.max_workgroup:,} to {head.max_workgroup:,}, "
        "so a launch with more threads now fails."
    )


def _advise_on_fall(base: Kernel, head: Kernel, by_flag: bool) -> str:
    fix = "give `__launch_bounds__` to the kernels that need more" if by_flag else "raise `__launch_bounds__`"
    return f"Check the block size of each launch, or {fix}."


def _bound_rose(who: str, base: Kernel, head: Kernel) -> str:
    return (
        f"The largest workgroup of {who} rose from {base.max_workgroup:,} to {head.max_workgroup:,}, "
        f"which leaves {vgpr_limit(head)} VGPRs where there were {vgpr_limit(base)}. The rest goes to scratch."
    )


def _advise_on_rise(base: Kernel, head: Kernel, by_flag: bool) -> str:
    if not _is_openmp(head):
        return f"Give it {code(f'__launch_bounds__({base.max_workgroup})')}, if no launch needs more threads."
    clause = code(f"thread_limit({base.max_workgroup})")
    return f"Write {clause} again. For a limit that is not a constant, the compiler allows 1,024 threads."
