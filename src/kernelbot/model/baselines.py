"""What each of head's kernels is held against."""

from msgspec.structs import replace

from kernelbot.model.result import Pair
from kernelbot.model.snapshot import Kernel


def as_judged(pairs: list[Pair]) -> list[Pair]:
    """The pairs, where a copy or variant has its origin for a base, and a kernel whose base had no body has none."""
    judged = list(pairs)
    if copies := [at for at, pair in enumerate(pairs) if pair.origin and not pair.base]:
        wanted = {pairs[at].origin for at in copies}
        origins = {(p.kernel.image, p.base.symbol): p.base for p in pairs if p.base and p.base.symbol in wanted}
        for at in copies:
            judged[at] = replace(pairs[at], base=origins.get((pairs[at].kernel.image, pairs[at].origin or "")))
    resized = [at for at, p in enumerate(judged) if p.base and p.head and p.base.code_size != p.head.code_size]
    for at in resized:
        if (base := judged[at].base) and _is_empty(base) and not _is_empty(judged[at].kernel):
            judged[at] = replace(judged[at], base=None)
    return judged


def _is_empty(kernel: Kernel) -> bool:
    # A result that release 1.0 stored can give size 0 to the neighbour of an empty kernel.
    return not kernel.vgpr if kernel.code_size == 0 else kernel.is_stub
