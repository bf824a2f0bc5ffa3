"""How control flows through one function: its blocks, its loops and its calls."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from kernelbot.isa import spellings
from kernelbot.isa.instructions import Instruction

_LONG_BRANCH = 8  # The most instructions from its `s_getpc_b64` to the jump.


class Loop(NamedTuple):
    blocks: frozenset[int]
    latch: int  # The last instruction that goes round again.


class Flow:
    """Instructions and blocks are known by their positions, and the function starts with block 0."""

    def __init__(self, instructions: Sequence[Instruction], targets: Mapping[int, int]) -> None:
        """`targets` has what each `s_getpc_b64` leads to. Both count from the function's start."""
        self.instructions = instructions
        self._targets = targets
        positions = {instruction.offset: at for at, instruction in enumerate(instructions)}
        jumps = {at: [positions[to] for to in offsets if to in positions] for at, offsets in self._jumps()}
        starts = {0, len(instructions), *(at + 1 for at in jumps), *(to for each in jumps.values() for to in each)}
        self.blocks = [range(start, end) for start, end in pairwise(sorted(starts))]
        numbers = {block.start: number for number, block in enumerate(self.blocks)}
        self.successors = [
            [numbers[to] for to in jumps.get(block[-1], [block.stop]) if to in numbers] for block in self.blocks
        ]

    def _jumps(self) -> Iterator[tuple[int, list[int]]]:
        """Each instruction that ends a block, and the offsets that it may go on with, the next one first."""
        for at, instruction in enumerate(self.instructions):
            if (target := instruction.branch_target) is not None:
                is_conditional = instruction.text.startswith("s_cbranch")
                yield at, [instruction.offset + 4, target] if is_conditional else [target]
            elif spellings.SET_PC.match(instruction.text):
                before = self.instructions[max(at - _LONG_BRANCH, 0) : at]
                yield at, [self._targets[each.offset] for each in before if self._targets.get(each.offset)][-1:]
            elif spellings.END.match(instruction.text):
                yield at, []

    @cached_property
    def predecessors(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self.blocks]
        for block, successors in enumerate(self.successors):
            for successor in successors:
                found[successor].append(block)
        return found

    @cached_property
    def calls(self) -> dict[int, int | None]:
        """Where each call goes: to the address that was last formed in its register, if any was."""
        formed: dict[str, int] = {}
        found = {}
        for at, instruction in enumerate(self.instructions):
            if spellings.GET_PC.match(instruction.text) and instruction.offset in self._targets:
                formed[instruction.text.split()[-1]] = self._targets[instruction.offset]
            elif spellings.CALL.match(instruction.text):
                found[at] = formed.get(instruction.text.split()[-1])
        return found

    def path_to(self, instruction: int) -> list[int]:
        """The instructions before it on one way from the entry, which skips as little as it can."""
        goal = next(number for number, block in enumerate(self.blocks) if instruction in block)
        way = next((way for way, block in self._walk() if block == goal and goal not in way), [])
        return [at for block in way for at in self.blocks[block]] + list(range(self.blocks[goal].start, instruction))

    @cached_property
    def loops(self) -> list[Loop]:
        latches = defaultdict(list)
        for way, block in self._walk():
            if block in way:
                latches[block].append(way[-1])
        return [Loop(self._body(header, ends), self.blocks[max(ends)][-1]) for header, ends in sorted(latches.items())]

    def _walk(self) -> Iterator[tuple[list[int], int]]:
        """Each edge, depth first: the way that led to it, and the block that it enters."""
        way: list[int] = []
        choices, seen = [iter([0] if self.blocks else [])], set()
        while choices:
            if (block := next(choices[-1], None)) is None:
                choices.pop()
                del way[-1:]
                continue
            yield way, block
            if block not in seen:
                seen.add(block)
                way.append(block)
                choices.append(iter(self.successors[block]))

    def _body(self, header: int, latches: list[int]) -> frozenset[int]:
        to_latch = _reached(latches, self.predecessors, stop=header)
        # Where a loop has a second way in, going backwards alone would leave it.
        return frozenset(to_latch & _reached([header], self.successors) if 0 in to_latch else to_latch)


def _reached(starts: list[int], edges: Sequence[Sequence[int]], stop: int | None = None) -> set[int]:
    found, waiting = set(starts), list(starts)
    while waiting:
        if (block := waiting.pop()) != stop:
            fresh = set(edges[block]) - found
            found |= fresh
            waiting += fresh
    return found
