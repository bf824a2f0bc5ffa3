"""Findings about the size of a kernel's workgroups and waves."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from kernelbot.compare.diagnoses import Note, diagnosis
from kernelbot.compare.diagnoses.breaches import worst_first
from kernelbot.compare.diagnoses.phrases import flags_changed, kernels_at, move, sentences
from kernelbot.compare.survey import Survey
from kernelbot.model import symbols
from kernelbot.model.metrics import OCCUPANCY, SCRATCH, VGPR_SPILLS
from kernelbot.model.occupancy import vgpr_limit
from kernelbot.model.result import Pair
from kernelbot.model.snapshot import Kernel
from kernelbot.model.wording import code

Words = tuple[str, str]
"""A message, from its verb on, and the advice."""

Change = Callable[[Survey, Pair, Kernel, Kernel], Words]

_BOUND_FLAGS = "max-threads-per-block|thread-limit"
_VGPR_GRANULE = 8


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
