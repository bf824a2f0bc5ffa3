"""Reads the machine code of the kernels that changed, as far as a budget goes."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.binary.objects import CodeObjects
from kernelbot.binary.problems import Unreadable
from kernelbot.isa.changes import Located, locate, processor_of
from kernelbot.isa.counting import Tally, tally
from kernelbot.isa.disassembler import Machine, NotListed, listings
from kernelbot.isa.facts import facts_of
from kernelbot.isa.spellings import dialect_of
from kernelbot.isa.trees import Routine
from kernelbot.model.code import CodeChange, Facts, Obstacle, Reading, Unread
from kernelbot.model.metrics import OCCUPANCY, SCRATCH, counters
from kernelbot.model.result import Pair
from kernelbot.model.snapshot import Kernel

BUDGET = 20 << 20
"""The most bytes of machine code that one comparison disassembles, for both sides together."""

_BATCH = 512 << 10  # Its listing takes twenty times as much.

_Outline = tuple[tuple[int, int, tuple[int, ...]], ...]  # The digest, size and callees of each function of a tree.
_SAME: _Outline = ()
_Obstacles = dict[int, tuple[Obstacle, str]]


class _Tree(NamedTuple):
    machine: Machine
    routines: list[Routine]


def inspect(
    pairs: list[Pair],
    base: CodeObjects | None,
    head: CodeObjects | None,
    disassembler: Path | None,
    *,
    environment: Mapping[str, str] = os.environ,
    budget: int = BUDGET,
) -> tuple[list[Pair], Reading]:
    """The pairs in the same order, with `code` where it differs. A side without code objects is a saved scan.

    The disassembler is given the `environment`'s paths for programs and libraries, and nothing else of it.
    """
    matched = [at for at, pair in enumerate(pairs) if pair.base and pair.head]
    name = disassembler.name if disassembler else None
    if base is None or head is None:
        suspects = tuple(at for at in matched if _may_differ(pairs[at]))
        return pairs, Reading(0, budget, name, (Unread("saved-scan", suspects),) if suspects else ())

    obstacles: _Obstacles = {}
    changed = _changed(pairs, matched, base, head, obstacles)
    if disassembler is None:
        obstacles |= dict.fromkeys(changed, ("no-disassembler", ""))
        return pairs, Reading(0, budget, name, _unread(obstacles))

    chosen = _within(budget, pairs, changed)
    obstacles |= dict.fromkeys(changed.keys() - chosen, ("budget", ""))
    before = _trees(locate(base, _kernels(pairs, chosen, "base")))
    after = _trees(locate(head, _kernels(pairs, chosen, "head")))
    reader = _Reader(disassembler, environment)
    reader.read([*before.values(), *after.values()])
    pairs = list(pairs)
    for at in chosen:
        pair = pairs[at]
        assert pair.base
        try:
            code = CodeChange(reader.facts(pair.base, before.get(at)), reader.facts(pair.kernel, after.get(at)))
            pairs[at] = replace(pair, code=code)
        except NotListed as error:
            obstacles[at] = error.obstacle, error.detail
    return pairs, Reading(reader.bytes_read, budget, name, _unread(obstacles))


def _own_code_differs(pair: Pair) -> bool:
    base, head = pair.base or pair.kernel, pair.kernel
    return base.fingerprint != head.fingerprint or base.code_size != head.code_size or base.code_size is None


def _may_differ(pair: Pair) -> bool:
    """As far as the snapshots tell, which know nothing of callees."""
    base, head = pair.base or pair.kernel, pair.kernel
    if base.fingerprint and head.fingerprint and base.fingerprint != head.fingerprint:
        return True
    return base.code_size != head.code_size or pair.status != "unchanged" or bool(pair.edited)


def _kernels(pairs: list[Pair], positions: Iterable[int], side: str) -> Iterator[tuple[int, Kernel]]:
    return ((at, getattr(pairs[at], side)) for at in sorted(positions))


def _changed(
    pairs: list[Pair], matched: list[int], base: CodeObjects, head: CodeObjects, obstacles: _Obstacles
) -> dict[int, _Outline]:
    """The functions of both sides, for each pair whose call trees differ."""
    before = _outlines(pairs, locate(base, _kernels(pairs, matched, "base")))
    after = _outlines(pairs, locate(head, _kernels(pairs, matched, "head")))
    changed = {}
    for at in matched:
        old, new = before[at], after[at]
        if old is None or new is None:
            if _may_differ(pairs[at]):
                known = dialect_of(processor_of(pairs[at].kernel))
                obstacles[at] = ("objects-lost", "") if known else ("unknown-target", "")
        elif old != new:
            changed[at] = old + new
    return changed


def _outlines(pairs: list[Pair], found: Iterable[Located]) -> list[_Outline | None]:
    outlines: list[_Outline | None] = [None] * len(pairs)
    for each in found:
        differs = _own_code_differs(pairs[each.position])
        try:
            tree = each.tree() if differs or each.program.has_callees else []
        except Unreadable:
            continue
        outline = tuple((routine.digest, len(routine.code), routine.callees) for routine in tree)
        outlines[each.position] = outline if differs or len(tree) > 1 else _SAME
    return outlines


def _within(budget: int, pairs: list[Pair], changed: dict[int, _Outline]) -> set[int]:
    chosen: set[int] = set()
    paid: set[tuple[str, int]] = set()
    for at in _by_importance(pairs, changed):
        processor = processor_of(pairs[at].kernel)
        new = {(processor, digest): size for digest, size, _ in changed[at] if (processor, digest) not in paid}
        if sum(new.values()) <= budget:
            budget -= sum(new.values())
            paid |= new.keys()
            chosen.add(at)
    return chosen


def _by_importance(pairs: list[Pair], positions: Iterable[int]) -> list[int]:
    """Hot and edited kernels first. Then each kernel on one target before any on a second, the most harmed first."""

    def change(at: int) -> tuple[bool, bool, float]:
        base, head = pairs[at].base or pairs[at].kernel, pairs[at].kernel
        smaller, larger = sorted((base.code_size or 1, head.code_size or 1))
        harmed = any((metric.harm(base, head) or 0) > (metric.allowance or 0) for metric in (SCRATCH, OCCUPANCY))
        return not harmed, counters(base) == counters(head), smaller / larger

    seen: Counter[str] = Counter()
    turns = {}
    for at in sorted(positions, key=change):
        turns[at] = seen[pairs[at].kernel.symbol]
        seen[pairs[at].kernel.symbol] += 1
    return sorted(turns, key=lambda at: (-(pairs[at].share or 0), not pairs[at].edited, turns[at]))


def _trees(found: Iterable[Located]) -> dict[int, _Tree]:
    return {each.position: _Tree(each.machine, each.tree()) for each in found}


def _unread(obstacles: _Obstacles) -> tuple[Unread, ...]:
    grouped = defaultdict(list)
    for at in sorted(obstacles):
        grouped[obstacles[at]].append(at)
    return tuple(Unread(obstacle, tuple(positions), detail) for (obstacle, detail), positions in grouped.items())


class _Reader:
    """Disassembles each distinct function once."""

    def __init__(self, program: Path, environment: Mapping[str, str]) -> None:
        self._program, self._environment = program, environment
        self._tallies: dict[tuple[str, bytes], Tally] = {}
        self._failures: dict[str, NotListed] = {}  # By processor.
        self._hung: NotListed | None = None
        self.bytes_read = 0

    def read(self, trees: Iterable[_Tree]) -> None:
        from concurrent.futures import ThreadPoolExecutor

        machines: dict[str, Machine] = {}
        codes: dict[Machine, dict[bytes, None]] = defaultdict(dict)
        for machine, routines in trees:
            codes[machines.setdefault(machine.processor, machine)] |= {one.code: None for one in routines if one.code}
        batches = [(machine, batch) for machine, its_codes in codes.items() for batch in _batches(its_codes)]
        with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)) + 1, 4)) as pool:
            self.bytes_read = sum(pool.map(lambda batch: self._read(*batch), batches))

    def _read(self, machine: Machine, codes: Sequence[bytes]) -> int:
        dialect = dialect_of(machine.processor)
        assert dialect
        if failure := self._hung or self._failures.get(machine.processor):
            self._failures.setdefault(machine.processor, failure)
            return 0
        try:
            texts = listings(self._program, self._environment, machine, codes)
        except NotListed as error:
            self._failures[machine.processor] = error
            self._hung = error if error.hung else self._hung
            return 0
        for code, text in zip(codes, texts, strict=True):
            self._tallies[machine.processor, code] = tally(text, dialect)
        return sum(map(len, codes))

    def facts(self, kernel: Kernel, tree: _Tree | None) -> Facts:
        """Raises NotListed."""
        if tree is None:
            raise NotListed("objects-lost")
        processor = tree.machine.processor
        dialect = dialect_of(processor)
        assert dialect
        tallies = [
            self._tallies.get((processor, one.code)) if one.code else tally("", dialect) for one in tree.routines
        ]
        found = [each for each in tallies if each]
        if len(found) < len(tallies):
            raise self._failures[processor]
        if not all(each.understood for each in found):
            raise NotListed("unknown-target")
        return facts_of(kernel, dialect, tree.routines, found)


def _batches(codes: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for code in codes:
        if batch and size + len(code) > _BATCH:
            yield batch
            batch, size = [], 0
        batch.append(code)
        size += len(code)
    if batch:
        yield batch
