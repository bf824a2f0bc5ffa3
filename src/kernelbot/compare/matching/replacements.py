"""Pairs a kernel that went with the one that came in its place, where there are no sources to say more."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from kernelbot.compare.matching.evidence import group
from kernelbot.model import names, symbols
from kernelbot.model.metrics import DYNAMIC_STACK, OCCUPANCY, SCRATCH, VGPR_SPILLS
from kernelbot.model.snapshot import Kernel

_MOST_IN_A_GAP = 256  # Kernels. More are a rewrite, in which places say nothing.
_SHORTEST_STEM = 4


class _Function(NamedTuple):
    """With its instances or its regions."""

    name: str
    kernels: list[Kernel]
    arguments: list[str]  # Of each one's template.
    parameters: list[str]


def replacements(
    base: Sequence[Kernel], head: Sequence[Kernel], partners: Mapping[int, Kernel]
) -> Iterator[tuple[Kernel, Kernel]]:
    """Among one image's kernels. `partners` gives, by `id`, head's kernel for each one that is spoken for."""
    gaps = _gaps(head, partners)
    for place, gone in _gaps(base, partners).items():
        if place in gaps and len(gone) + len(gaps[place]) <= _MOST_IN_A_GAP:
            for old, new in _renamed(_functions(gone), _functions(gaps[place])):
                yield from zip(old.kernels, new.kernels, strict=True)


def needs_more_memory(base: Kernel, head: Kernel) -> bool:
    memory = SCRATCH, VGPR_SPILLS, DYNAMIC_STACK
    return any((metric.harm(base, head) or 0) > (metric.allowance or 0) for metric in memory)


def _gaps(kernels: Sequence[Kernel], partners: Mapping[int, Kernel]) -> dict[Hashable, list[Kernel]]:
    """The runs of unpaired kernels, by head's kernels on either side of them."""
    gaps: dict[Hashable, list[Kernel]] = defaultdict(list)
    for ordered in _in_source_order(kernels):
        blocks = [list(block) for _, block in groupby(ordered, key=lambda kernel: id(kernel) in partners)]
        for at, block in enumerate(blocks):
            if id(block[0]) not in partners:
                before = id(partners[id(blocks[at - 1][-1])]) if at else None
                after = id(partners[id(blocks[at + 1][0])]) if at + 1 < len(blocks) else None
                gaps[before, after] += (kernel for kernel in block if kernel.file is None)
    return gaps


def _in_source_order(kernels: Sequence[Kernel]) -> Iterator[list[Kernel]]:
    """A device link reorders regions, but they name their file and line. Other kernels keep their order."""
    yield [kernel for kernel in kernels if kernel.line is None]
    regions = [(symbols.parse(kernel.symbol), kernel) for kernel in kernels if kernel.line is not None]
    regions.sort(key=lambda region: (region[1].line, region[0].counter))
    for of_file, _ in group(regions, (), lambda region: (region[1].file, region[0].device, region[0].inode)):
        yield [kernel for _, kernel in of_file]


def _functions(kernels: list[Kernel]) -> list[_Function]:
    found: dict[str, _Function] = {}
    for kernel in kernels:
        name, arguments, parameters = names.split(names.procedure(kernel.symbol))
        function = found.setdefault(name, _Function(name, [], [], []))
        function.kernels.append(kernel)
        function.arguments.append(arguments)
        function.parameters.append(parameters)
    return list(found.values())


def _renamed(gone: list[_Function], come: list[_Function]) -> list[tuple[_Function, _Function]]:
    """A place is not enough, since an unrelated kernel may take it."""
    alike = [(old, new) for old in gone for new in come if old.name != new.name and old.arguments == new.arguments]
    if len(gone) == len(come) == 1 and alike and _is_heavier_twin(*alike[0]):
        return alike
    namesakes = [(old, new) for old, new in alike if _are_namesakes(old.name, new.name)]
    return [(old, new) for old, new in namesakes if sum(old is one or new is other for one, other in namesakes) == 1]


def _are_namesakes(one: str, other: str) -> bool:
    """As `step` and `step_fused` are."""
    shorter, longer = sorted((name.rpartition("::")[2] for name in (one, other)), key=len)
    return len(shorter) >= _SHORTEST_STEM and shorter in longer


def _is_heavier_twin(old: _Function, new: _Function) -> bool:
    """It has the same scope and parameters, and a loss too large to let pass as a new kernel's."""
    if old.name.rpartition("::")[0] != new.name.rpartition("::")[0] or old.parameters != new.parameters:
        return False
    return any(
        needs_more_memory(base, head) or (OCCUPANCY.harm(base, head) or 0) >= (head.occupancy or 1)
        for base, head in zip(old.kernels, new.kernels, strict=True)
    )
