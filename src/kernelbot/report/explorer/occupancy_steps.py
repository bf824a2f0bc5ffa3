"""The staircase of a kernel's occupancy along one resource, and which resource matters."""

from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.model.metrics import LDS, OCCUPANCY, SGPR, VGPR, Metric
from kernelbot.model.occupancy import Step, savings, staircase
from kernelbot.model.result import Pair
from kernelbot.model.snapshot import Kernel
from kernelbot.report.inventory import cuts, next_wave

_RESOURCES = (VGPR, LDS, SGPR)


class Stairs(NamedTuple):
    steps: tuple[Step, ...]
    advice: str


def stairs_of(pair: Pair, figure: Metric) -> Stairs | None:
    """None where the figure has no say in occupancy. The advice wins back the waves that were lost, or else one."""
    if figure not in _RESOURCES:
        return None
    lost = OCCUPANCY.harm(pair.base, pair.head) if pair.base and pair.head else None
    return _stairs(_shape(pair.kernel), figure, max(lost or 0, 1))


def to_gain_a_wave(kernel: Kernel) -> str:
    return _next_wave(_shape(kernel))


def limit_of(kernel: Kernel) -> Metric:
    """The resource that stands between a kernel and its next wave."""
    limiting = _savings(_shape(kernel), (kernel.occupancy or 0) + 1)
    return next((metric for metric in _RESOURCES if metric in limiting), VGPR)


def mover_of(base: Kernel, head: Kernel) -> Metric:
    """The resource whose move cost or won the waves. A launch bound can move them while every resource stays."""
    worse, better = sorted((base, head), key=lambda kernel: kernel.occupancy or 0)
    limiting = _savings(_shape(worse), better.occupancy or 0)
    return next((metric for metric in _RESOURCES if metric in limiting and metric.moved(base, head)), OCCUPANCY)


def _shape(kernel: Kernel) -> Kernel:
    """Without what has no say in occupancy. A library has far fewer shapes than kernels, so caches serve it."""
    nameless = replace(kernel, symbol="", binary="", file=None, line=None, fingerprint=None)
    return replace(nameless, code_size=None, scratch=None, vgpr_spills=None, sgpr_spills=None)


_next_wave = lru_cache(maxsize=8192)(next_wave)
_savings = lru_cache(maxsize=8192)(savings)


@lru_cache(maxsize=8192)
def _stairs(kernel: Kernel, figure: Metric, more_waves: int) -> Stairs | None:
    steps = tuple(staircase(kernel, figure))
    if kernel.occupancy is None or not steps:
        return None
    waves = kernel.occupancy + more_waves
    return Stairs(
        steps, f"{cuts(kernel, waves)} would give {waves} waves." if figure in _savings(kernel, waves) else ""
    )
