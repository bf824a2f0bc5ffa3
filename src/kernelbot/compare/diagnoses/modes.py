"""Findings about how an OpenMP region uses its threads."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import get_args

from kernelbot.compare import policy
from kernelbot.compare.diagnoses import Note, diagnosis
from kernelbot.compare.diagnoses.breaches import worst_first
from kernelbot.compare.diagnoses.phrases import edit_at, flags_changed, kernels_at, listed, sentences
from kernelbot.compare.survey import Survey
from kernelbot.model.result import Pair
from kernelbot.model.snapshot import ExecutionMode, Kernel
from kernelbot.model.wording import code

_ORDER = get_args(ExecutionMode)
_NAMES = {"no-loop": "no-loop", "spmd": "SPMD", "generic-spmd": "generic-SPMD", "generic": "generic"}
_SERIAL = "serial"
_COSTS = {
    "spmd": "each thread now loops over its share of the iterations",
    "generic-spmd": "one thread of each team runs what stands outside `parallel`, while the others wait",
    "generic": "one thread of each team runs the region, and must wake the others for any `parallel` in it",
}
_OVERSUBSCRIPTION = "oversubscription|openmp-target-fast"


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
