"""Names code that has no symbol.

The optimizer calls a private copy of an exported function. It saves other registers than the original, so its bytes
differ, but it does the very same arithmetic.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from kernelbot.isa.layout import Layout
from kernelbot.isa.trees import Routine

_ARITHMETIC = re.compile(r"\bv_(?:dual_)?((?!cndmask|mov)\w+_f(?:16|32|64))")
_LEAST_ARITHMETIC = 8  # Less is equal by chance.
_MOST_BYTES = 2 << 20


def originals(
    tree: Sequence[Routine], listings: Sequence[str], layout: Layout, listed: Callable[[Sequence[bytes]], list[str]]
) -> dict[int, str]:
    """By position in the tree, the symbol of the only function with that one's arithmetic."""
    unnamed = {at: _arithmetic(listings[at]) for at, routine in enumerate(tree) if at and not routine.name}
    unnamed = {at: mix for at, mix in unnamed.items() if mix.total() >= _LEAST_ARITHMETIC}
    sizes = [len(tree[at].code) for at in unnamed]
    candidates = {
        name: layout.code(address, size)
        for address, (size, name) in (layout.functions.items() if unnamed else ())
        if any(other // 2 <= size <= other * 2 for other in sizes) and not name.startswith("__omp_offloading_")
    }
    if sum(map(len, candidates.values())) > _MOST_BYTES:
        return {}
    mixes = dict(zip(candidates, map(_arithmetic, listed(list(candidates.values()))), strict=True))
    alike = {at: [name for name, other in mixes.items() if other == mix] for at, mix in unnamed.items()}
    return {at: names[0] for at, names in alike.items() if len(names) == 1}


def _arithmetic(listing: str) -> Counter[str]:
    """`fmac` is `fma` where the registers allow it."""
    return Counter(_ARITHMETIC.findall(listing.replace("_fmac_", "_fma_")))
