"""Chooses and orders the kernels of one scan."""

import fnmatch
import re
from collections.abc import Callable, Sequence
from functools import cache
from heapq import nlargest
from itertools import compress

from msgspec.structs import replace

from kernelbot.model import harm
from kernelbot.model.metrics import METRICS, counters
from kernelbot.model.names import readable
from kernelbot.model.processors import family_of
from kernelbot.model.snapshot import LONGEST_STUB, Kernel, Snapshot

Weight = Callable[[Kernel], float]
"""More is worse."""

SORTS = ("worst", *(key.replace("_", "-") for key in METRICS))
_UNKNOWN = float("-inf")


def without_stubs(kernels: list[Kernel]) -> list[Kernel]:
    """A stub is a template that does nothing on its target."""
    return [k for k in kernels if k.code_size is None or k.code_size > LONGEST_STUB]


def on_targets(kernels: list[Kernel], typed: Sequence[str]) -> list[Kernel]:
    """`gfx90a` also stands for `gfx90a:xnack-`. Lists are taken as compilers and CMake spell them."""
    patterns = [f"{pattern}:*" for pattern in re.split(r"[,;\s]+", " ".join(typed).lower())]
    targets = {kernel.target for kernel in kernels}
    wanted = {target for target in targets if any(fnmatch.fnmatchcase(f"{target}:", p) for p in patterns)}
    return [kernel for kernel in kernels if kernel.target in wanted]


def named(kernels: list[Kernel], text: str) -> list[Kernel]:
    # Only `*` is special, since C++ names are full of brackets.
    pattern = re.compile(fnmatch.translate("*" + re.sub(r"[\[?]", r"[\g<0>]", text.strip()) + "*"), re.IGNORECASE)
    symbols = {kernel.symbol for kernel in kernels}
    wanted = {symbol for symbol in symbols if pattern.match(symbol) or pattern.match(readable(symbol))}
    return [kernel for kernel in kernels if kernel.symbol in wanted]


def part_of(snapshot: Snapshot, kernels: list[Kernel]) -> Snapshot:
    """A scan of these kernels alone. One that was left out must not look as if it were missing from its image."""
    if len(kernels) == len(snapshot.kernels):
        return replace(snapshot, kernels=kernels)
    kept = {kernel.binary for kernel in kernels}
    binaries = tuple(replace(binary, registered=()) for binary in snapshot.binaries if binary.path in kept)
    return replace(snapshot, binaries=binaries, kernels=kernels)


def weight(sort: str) -> Weight:
    if sort == "worst":
        return _pressure
    metric = METRICS[sort.replace("-", "_")]
    return lambda kernel: _UNKNOWN if (value := metric.of(kernel)) is None else metric.worsening(0, value)


def _pressure(kernel: Kernel) -> float:
    """VGPRs settle ties."""
    return _pressure_of(kernel.target, kernel.occupancy, kernel.scratch, kernel.dynamic_stack, kernel.vgpr)


@cache
def _pressure_of(target: str, waves: int | None, scratch: int | None, stack: bool | None, vgpr: int | None) -> float:
    family = family_of(target)
    lost = 1 - waves / family.max_waves if waves and family else 0
    return harm.weight(lost, scratch or 0, bool(stack)) + (vgpr or 0) / 1e7


def worst_records(kernels: list[Kernel], sort: str, top: int) -> list[Kernel]:
    return nlargest(top or len(kernels), kernels, key=weight(sort))


def worst_rows(kernels: list[Kernel], sort: str, top: int) -> list[list[Kernel]]:
    """The records of a kernel that have equal figures on like processors share a row."""
    weigh = weight(sort)
    weights = list(map(weigh, kernels))
    # Records of unequal weight never share a row, so only the heaviest need folding.
    lightest = min(nlargest(top, set(weights)), default=_UNKNOWN)
    rows: dict[object, list[Kernel]] = {}
    for kernel in compress(kernels, [each >= lightest for each in weights]):
        key = kernel.symbol, kernel.binary, family_of(kernel.target), counters(kernel), weigh(kernel)
        rows.setdefault(key, []).append(kernel)
    return nlargest(top or len(rows), rows.values(), key=lambda row: weigh(row[0]))
