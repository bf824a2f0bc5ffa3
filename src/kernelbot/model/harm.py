"""The order in which a reviewer should read pairs and kernels."""

from kernelbot.model.metrics import DYNAMIC_STACK, LDS, OCCUPANCY, SCRATCH, VGPR, VGPR_SPILLS
from kernelbot.model.result import Pair, as_launched

_FIGURES = (OCCUPANCY, DYNAMIC_STACK, SCRATCH, VGPR_SPILLS, VGPR, LDS)


def weight(share_of_waves: float, scratch: int, dynamic_stack: int) -> float:
    """Half the waves, 2 KiB of scratch and a dynamic stack weigh the same."""
    return max(share_of_waves, 0) + max(scratch, 0) / 4096 + max(dynamic_stack, 0) / 2


def by_harm(pair: Pair) -> tuple[float, ...]:
    """A sort key that puts first what blocks, then what lost most time, then what takes most, then what moved most.

    An improved pair ranks by its gain, and an added or removed kernel by its weight.
    """
    lost = pair.time.lost if pair.time else 0
    blocks = lost > 0 or (bool(pair.breaches) and pair.waiver is None)
    share = pair.time.share if pair.time else pair.share
    if share is None:  # Unknown is not cold: it goes after those with a known share of 1% or more.
        share = 0.999
    return -blocks, -lost, -bool(pair.breaches), -share, *(-size for size in _sizes(as_launched(pair)))


def _sizes(pair: Pair) -> list[float]:
    if pair.base is None or pair.head is None:
        return [metric.of(pair.kernel) or 0 for metric in _FIGURES[1:]]
    before, after = (pair.head, pair.base) if pair.status == "improved" else (pair.base, pair.head)
    waves_lost, stack, scratch, *others = (metric.harm(before, after) or 0 for metric in _FIGURES)
    return [weight(waves_lost / (waves_lost + (after.occupancy or 0) or 1), scratch, stack), *others]
