"""What each of head's kernels is held against."""

from msgspec.structs import replace

from kernelbot.model.result import Pair
from kernelbot.model.snapshot import Kernel


def as_judged(pairs: list[Pair]) -> list[Pair]:
    """The pairs, where a copy or variant has its origin for a base, and a kernel whose base had no body has none."""
    wanted = {pair.origin for pair in pairs if pair.origin}
    origins = {
        (pair.kernel.image, pair.base.symbol): pair.base for pair in pairs if pair.base and pair.base.symbol in wanted
    }
    judged = list(pairs)
    for at, pair in enumerate(pairs):
        base = pair.base or (origins.get((pair.kernel.image, pair.origin)) if pair.origin else None)
        if base and pair.head and _is_empty(base) and not _is_empty(pair.head):
            base = None
        if base is not pair.base:
            judged[at] = replace(pair, base=base)
    return judged


def _is_empty(kernel: Kernel) -> bool:
    # A scan that release 1.0 saved can give size 0 to the neighbour of an empty kernel.
    return not kernel.vgpr if kernel.code_size == 0 else kernel.is_stub
