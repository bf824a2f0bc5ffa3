"""The figure on which a kernel's chart opens, and the staircase of occupancy along it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.model.findings import Kind
from kernelbot.model.metrics import (
    CODE_SIZE,
    DYNAMIC_STACK,
    LDS,
    METRICS,
    OCCUPANCY,
    SCRATCH,
    SGPR,
    SGPR_SPILLS,
    VGPR,
    VGPR_SPILLS,
    Metric,
)
from kernelbot.model.occupancy import Step, savings, staircase
from kernelbot.model.result import Pair
from kernelbot.model.snapshot import Kernel
from kernelbot.report.inventory import cuts, next_wave

_RESOURCES = (VGPR, LDS, SGPR)
_MOST_TELLING_FIRST = (SCRATCH, VGPR_SPILLS, LDS, VGPR, SGPR, SGPR_SPILLS, CODE_SIZE)


class Stairs(NamedTuple):
    steps: tuple[Step, ...]
    advice: str


def figure_of(pair: Pair, findings: Sequence[Kind]) -> Metric:
    """What breaks the policy, or else what the kernel's findings are about, or else what moved."""
    base, kernel = pair.base, pair.kernel
    breached = [METRICS[key] for key in pair.breaches if key in METRICS]
    if breached and OCCUPANCY not in breached:
        return SCRATCH if breached[0] is DYNAMIC_STACK else breached[0]
    if base is None or pair.head is None:
        is_heavy = findings and not breached and (kernel.scratch or kernel.dynamic_stack)
        return SCRATCH if is_heavy else _limit(_shape(kernel))
    if not breached and findings and findings[0].disassembled:
        return CODE_SIZE
    if OCCUPANCY.moved(base, kernel):
        return _mover(base, kernel)
    moved = (metric for metric in _MOST_TELLING_FIRST if not breached and metric.moved(base, kernel))
    return next(moved, None) or _limit(_shape(kernel))


def stairs_of(pair: Pair, figure: Metric) -> Stairs | None:
    """None where the figure has no say in occupancy. The advice wins back the waves that were lost, or else one."""
    if figure not in _RESOURCES:
        return None
    lost = OCCUPANCY.harm(pair.base, pair.head) if pair.base and pair.head else None
    return _stairs(_shape(pair.kernel), figure, max(lost or 0, 1))


def to_gain_a_wave(kernel: Kernel) -> str:
    return _next_wave(_shape(kernel))


def _shape(kernel: Kernel) -> Kernel:
    """Without all that has no say in occupancy. A library has far fewer shapes than kernels, so caches serve it."""
    return replace(kernel, symbol="", binary="", file=None, line=None, fingerprint=None, code_size=None, scratch=None)


_next_wave = lru_cache(maxsize=8192)(next_wave)


@lru_cache(maxsize=8192)
def _limit(kernel: Kernel) -> Metric:
    """The resource that stands between a kernel and its next wave."""
    limiting = savings(kernel, (kernel.occupancy or 0) + 1)
    return next((metric for metric in _RESOURCES if metric in limiting), VGPR)


def _mover(base: Kernel, head: Kernel) -> Metric:
    """The resource whose move cost or won the waves. A launch bound can move them while every resource stays."""
    worse, better = sorted((base, head), key=lambda kernel: kernel.occupancy or 0)
    limiting = savings(worse, better.occupancy or 0)
    moved = [metric for metric in _RESOURCES if metric.moved(base, head)]
    return next((metric for metric in moved if metric in limiting), OCCUPANCY)


@lru_cache(maxsize=8192)
def _stairs(kernel: Kernel, figure: Metric, more_waves: int) -> Stairs | None:
    steps = tuple(staircase(kernel, figure))
    if kernel.occupancy is None or not steps:
        return None
    waves = kernel.occupancy + more_waves
    needed = cuts(kernel, waves)
    return Stairs(steps, needed and f"{needed} would give {waves} waves.")
