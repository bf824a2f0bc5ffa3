"""How control flows through one function: its blocks, its loops and its calls."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

from kernelbot.isa import spellings
from kernelbot.isa.instructions import Instruction

_LONG_BRANCH = 8  # The most instructions from its `s_getpc_b64` to the jump.
_ADDRESS = "// "  # Follows an instruction's text in its line.
_DIGITS = 12
_ADDRESSES = re.compile(rf"{_ADDRESS}([0-9A-F]{{{_DIGITS}}})")


class Loop(NamedTuple):
    header: int
    blocks: frozenset[int]
    latch: int  # The last instruction that goes round again.


class Flow:
    """Instructions and blocks are known by their positions, and the function starts with block 0.

    A comparison reads millions of lines, so only those that jump are parsed until `instructions` is asked for.
    """

    def __init__(self, listing: str, long_branches: Mapping[int, int]) -> None:
        """`long_branches` has what the `s_getpc_b64` of each leads to. Both count from the function's start."""
        self.lines = [line for line in listing.split("\n") if _ADDRESS in line]
        self._start = int(_address(self.lines[0]), 16) if self.lines else 0
        jumps = dict(self._jumps(long_branches))
        starts = {0, len(self.lines), *(at + 1 for at in jumps), *(to for each in jumps.values() for to in each)}
        self.blocks = [range(start, end) for start, end in pairwise(sorted(starts))]
        numbers = {block.start: number for number, block in enumerate(self.blocks)}
        self.successors = [
            [numbers[to] for to in jumps.get(block[-1], [block.stop]) if to in numbers] for block in self.blocks
        ]

    @cached_property
    def instructions(self) -> list[Instruction]:
        return list(map(self._instruction, self.lines))

    def position_in(self, listing: str, character: int) -> int:
        """Of the instruction whose line starts at that character of the listing."""
        address = _ADDRESSES.search(listing, character)
        return bisect_left(self.lines, address[1], key=_address) if address else 0

    def text_of(self, blocks: Iterable[int]) -> str:
        """Their lines of the listing."""
        spans = (self.blocks[block] for block in blocks)
        return "\n".join(["", *chain.from_iterable(self.lines[span.start : span.stop] for span in spans), ""])

    def _instruction(self, line: str) -> Instruction:
        text, _, rest = line.partition(_ADDRESS)
        return Instruction(int(rest[:_DIGITS], 16) - self._start, text.strip())

    def _at(self, offsets: Iterable[int]) -> list[int]:
        """The positions of those where an instruction starts."""
        found = []
        for offset in offsets:
            address = f"{self._start + offset:0{_DIGITS}X}"
            at = bisect_left(self.lines, address, key=_address)
            if at < len(self.lines) and _address(self.lines[at]) == address:
                found.append(at)
        return found

    def _starting_with(self, starts: tuple[str, ...]) -> Iterator[tuple[int, Instruction]]:
        return ((at, self._instruction(line)) for at, line in enumerate(self.lines) if line.startswith(starts, 1))

    def _jumps(self, long_branches: Mapping[int, int]) -> Iterator[tuple[int, list[int]]]:
        """Each instruction that ends a block, and those that it may go on with, the next one first."""
        for at, instruction in self._starting_with(spellings.JUMPS):
            if (target := instruction.branch_target) is not None:
                is_conditional = instruction.text.startswith("s_cbranch")
                yield at, [at + 1] * is_conditional + self._at([target])
            elif spellings.SET_PC.match(instruction.text):
                before = map(self._instruction, self.lines[max(at - _LONG_BRANCH, 0) : at])
                yield at, self._at(long_branches[each.offset] for each in before if each.offset in long_branches)[-1:]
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
        """For each call, the offset of the `s_getpc_b64` that last formed an address in its register, if any did."""
        formed: dict[str, int] = {}
        found = {}
        for at, instruction in self._starting_with(spellings.CALLS_AND_ADDRESSES):
            if spellings.GET_PC.match(instruction.text):
                formed[instruction.text.split()[-1]] = instruction.offset
            else:
                found[at] = formed.get(instruction.text.split()[-1])
        return found

    def path_to(self, instruction: int) -> list[int]:
        """The instructions before it on one way from the entry, which skips as little as it can."""
        goal = self._block_of(instruction)
        way = next((way for way, block in self._walk() if block == goal and goal not in way), [])
        return [at for block in way for at in self.blocks[block]] + list(range(self.blocks[goal].start, instruction))

    def onwards_from(self, instruction: int) -> list[int]:
        """It and the instructions that can follow it without going round a loop."""
        start = self._block_of(instruction)
        reached = _reached([start], self.successors)
        later = self.order[self.order.index(start) + 1 :] if start in self.order else []
        rest = (at for block in later if block in reached for at in self.blocks[block])
        return [*range(instruction, self.blocks[start].stop), *rest]

    def _block_of(self, instruction: int) -> int:
        return next(number for number, block in enumerate(self.blocks) if instruction in block)

    @cached_property
    def order(self) -> list[int]:
        """The blocks that can be reached, each before its successors unless they go round a loop."""
        left: list[int] = []
        way, seen = [(0, iter(self.successors[0]))] if self.blocks else [], {0}
        while way:
            for block in way[-1][1]:
                if block not in seen:
                    seen.add(block)
                    way.append((block, iter(self.successors[block])))
                    break
            else:
                left.append(way.pop()[0])
        return left[::-1]

    @cached_property
    def loops(self) -> list[Loop]:
        rank = {block: number for number, block in enumerate(self.order)}
        latches = defaultdict(list)
        for block in self.order:
            for successor in self.successors[block]:
                if rank[successor] <= rank[block]:
                    latches[successor].append(block)
        return [
            Loop(header, self._body(header, ends), self.blocks[max(ends)][-1])
            for header, ends in sorted(latches.items())
        ]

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


def _address(line: str) -> str:
    return line.partition(_ADDRESS)[2][:_DIGITS]


def _reached(starts: list[int], edges: Sequence[Sequence[int]], stop: int | None = None) -> set[int]:
    found, waiting = set(starts), list(starts)
    while waiting:
        block = waiting.pop()
        for other in edges[block] if block != stop else ():
            if other not in found:
                found.add(other)
                waiting.append(other)
    return found
