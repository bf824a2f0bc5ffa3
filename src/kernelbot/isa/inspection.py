"""Finds the kernels whose call trees differ, and reads them as far as a budget goes."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from struct import Struct

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from kernelbot.binary.objects import CodeObjects
from kernelbot.isa.disassembler import Machine, NotListed, listings
from kernelbot.isa.facts import Tally, facts_of, tally
from kernelbot.isa.locating import KernelAt, Tree, locate, processor_of
from kernelbot.isa.spellings import dialect_of
from kernelbot.model.code import CodeChange, Facts, Obstacle, Reading, Unread
from kernelbot.model.metrics import CODE_SIZE, OCCUPANCY, SCRATCH, counters
from kernelbot.model.result import Pair, as_judged
from kernelbot.model.snapshot import Kernel

BUDGET = 20 << 20
"""The most bytes of machine code that one comparison disassembles, for both sides together."""

# A tree's outline has a row for each function: a digest of its code, its size, and a digest of whom it calls.
_ROW = Struct("<QIq")
_LARGE_LIBRARY = 100_000  # Pairs.
_Obstacles = dict[tuple[Obstacle, str], list[int]]

Costs = Callable[[int], Mapping[Hashable, int]]
"""The size of each function of the pair at a position, under a key that equal functions share."""

_LARGE_SHARE = 50  # A kernel that takes more than this part of the budget is passed over where it does not fit.

_BATCH = 512 << 10  # Listing it takes several times as long as starting the disassembler.
_MOST_AT_ONCE = 3  # More would only wait for the interpreter to count.


class _Side:
    def __init__(self, objects: CodeObjects, kernel_at: KernelAt) -> None:
        self._objects, self.kernel_at = objects, kernel_at
        self.outlines: dict[int, bytes] = {}
        self.trees: dict[int, Tree | None] = {}

    def outline(self, suspects: set[int], others: Iterable[int], keep: set[int]) -> None:
        """Of the others, whose own code is equal, only those that call something get an outline."""
        alike: dict[Hashable, Tree] = {}  # Many instances of a template compile to the same code.
        for found in locate(self._objects, self.kernel_at, sorted(suspects), callers=others):
            if (tree := found.tree()) and (found.position in suspects or len(tree.routines) > 1):
                rows = (
                    _ROW.pack(xxh3_64_intdigest(one.code), len(one.code), hash(one.callees)) for one in tree.routines
                )
                self.outlines[found.position] = b"".join(rows)
                if found.position in keep:
                    self.trees[found.position] = alike.setdefault((tree.machine, *tree.routines), tree)

    def fetch(self, positions: list[int]) -> list[Tree]:
        """A pass over a large library takes seconds, so it is made only for trees that were not kept."""
        missing = sorted(set(positions) - self.trees.keys())
        self.trees |= {found.position: found.tree() for found in locate(self._objects, self.kernel_at, missing)}
        self.trees = {at: self.trees.get(at) for at in positions}
        return [tree for tree in self.trees.values() if tree]


class Lister:
    def __init__(self, program: Path, environment: Mapping[str, str]) -> None:
        self._program, self._environment = program, environment
        self._tallies: dict[tuple[str, bytes], Tally] = {}
        self._failures: dict[str, NotListed] = {}  # By processor.
        self._hung: NotListed | None = None

    def read(self, trees: Iterable[Tree]) -> int:
        """The bytes that were read."""
        from concurrent.futures import ThreadPoolExecutor

        machines: dict[str, Machine] = {}
        codes: dict[Machine, dict[bytes, None]] = defaultdict(dict)
        for machine, routines in trees:
            codes[machines.setdefault(machine.processor, machine)] |= {one.code: None for one in routines if one.code}
        batches = [(machine, batch) for machine, its_codes in codes.items() for batch in _batches(its_codes)]
        with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MOST_AT_ONCE)) as pool:
            return sum(pool.map(lambda batch: self._read(*batch), batches))

    def _read(self, machine: Machine, codes: Sequence[bytes]) -> int:
        if failure := self._hung or self._failures.get(machine.processor):
            self._failures.setdefault(machine.processor, failure)
            return 0
        try:
            texts = listings(self._program, self._environment, machine, codes)
            tallies = [tally(text, machine.dialect) for text in texts]
        except NotListed as error:
            self._failures[machine.processor] = error
            self._hung = error if error.hung else self._hung
            return 0
        self._tallies.update({(machine.processor, code): found for code, found in zip(codes, tallies, strict=True)})
        return sum(map(len, codes))

    def facts(self, kernel: Kernel, tree: Tree | None) -> Facts:
        """Raises NotListed."""
        if tree is None:
            raise NotListed("objects-lost")
        processor, dialect = tree.machine.processor, tree.machine.dialect
        tallies = []
        for routine in tree.routines:
            found = self._tallies.get((processor, routine.code)) if routine.code else tally("", dialect)
            if found is None:
                raise self._failures[processor].with_traceback(None)
            if not found.understood:
                raise NotListed("unknown-target")
            tallies.append(found)
        return facts_of(kernel, dialect, tree.routines, tallies)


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
    obstacles: _Obstacles = defaultdict(list)
    judged = as_judged(pairs)
    suspects = [at for at, pair in enumerate(judged) if _may_differ(pair)]
    bytes_read = 0
    if base is None or head is None:
        obstacles["saved-scan", ""] = suspects
    else:
        sides = _Side(base, lambda at: judged[at].base or judged[at].kernel), _Side(head, lambda at: judged[at].kernel)
        changed = _changed(judged, by_importance(judged, suspects), sides, budget if disassembler else 0, obstacles)
        if disassembler is None:
            obstacles["no-disassembler", ""] = changed
        elif changed:
            chosen = list(within(budget, changed, lambda at: dict(_costs(sides, at))))
            obstacles["budget", ""] = list({*changed} - {*chosen})
            lister = Lister(disassembler, environment)
            bytes_read = lister.read(tree for side in sides for tree in side.fetch(chosen))
            pairs = _with_code(pairs, chosen, sides, lister, obstacles)
    unread = tuple(Unread(kind, tuple(sorted(at)), detail) for (kind, detail), at in sorted(obstacles.items()) if at)
    return pairs, Reading(bytes_read, budget, disassembler.name if disassembler else None, unread)


def _may_differ(pair: Pair) -> bool:
    """As far as the snapshots tell, which know nothing of callees."""
    base, head = pair.base, pair.head
    if base is None or head is None:
        return False
    if base.fingerprint != head.fingerprint and base.fingerprint and head.fingerprint:
        return True
    resized = CODE_SIZE.moved(base, head) and not (base.is_stub and head.is_stub)
    return resized or pair.status != "unchanged" or bool(pair.edited)


def _changed(
    pairs: list[Pair], suspects: list[int], sides: tuple[_Side, _Side], budget: int, obstacles: _Obstacles
) -> list[int]:
    """In the order of the suspects, after the kernels that changed only in their callees."""

    def own_costs(at: int) -> dict[Hashable, int]:
        kernels = (side.kernel_at(at) for side in sides)
        return {(kernel.target, kernel.fingerprint): kernel.code_size or 0 for kernel in kernels}

    suspected, likely = set(suspects), set(within(budget * 5 // 4, suspects, own_costs))
    others = [at for at, pair in enumerate(pairs) if pair.base and pair.head and not pair.head.is_stub]
    others = [at for at in others if at not in suspected]
    for side in sides:
        if len(pairs) > _LARGE_LIBRARY:
            _give_back_memory()
        side.outline(suspected, others, keep=likely)
    before, after = (side.outlines for side in sides)
    changed = []
    for at in [*sorted((before.keys() | after.keys()) - suspected), *suspects]:
        if at not in before or at not in after:
            obstacles["objects-lost" if dialect_of(processor_of(pairs[at].kernel)) else "unknown-target", ""].append(at)
        # An array in a function that calls nothing can grow without a trace in the code, and its owner must be named.
        elif before[at] != after[at] or (len(after[at]) > _ROW.size and _scratch_moved(pairs[at])):
            changed.append(at)
    return changed


def _give_back_memory() -> None:
    """Inflating a bundle can take a window of 128 MB, which would come on top of what the scans freed."""
    import ctypes

    with suppress(AttributeError):  # Only glibc has this.
        ctypes.CDLL(None).malloc_trim(0)


def _scratch_moved(pair: Pair) -> bool:
    return pair.base is not None and pair.base.scratch != pair.kernel.scratch


def _costs(sides: tuple[_Side, _Side], at: int) -> Iterator[tuple[Hashable, int]]:
    for side in sides:
        processor = processor_of(side.kernel_at(at))
        yield from (((processor, digest), size) for digest, size, _ in _ROW.iter_unpack(side.outlines[at]))


def _with_code(
    pairs: list[Pair], chosen: list[int], sides: tuple[_Side, _Side], lister: Lister, obstacles: _Obstacles
) -> list[Pair]:
    pairs = list(pairs)
    for at in chosen:
        try:
            before, after = (lister.facts(side.kernel_at(at), side.trees[at]) for side in sides)
            pairs[at] = replace(pairs[at], code=CodeChange(before, after))
        except NotListed as error:
            obstacles[error.obstacle, error.detail].append(at)
    return pairs


def by_importance(pairs: list[Pair], positions: Iterable[int]) -> list[int]:
    """Hot and edited kernels first. Then each kernel on one target before any on a second, the most harmed first."""

    def change(at: int) -> tuple[bool, bool, float]:
        base, head = pairs[at].base or pairs[at].kernel, pairs[at].kernel
        smaller, larger = sorted((base.code_size or 1, head.code_size or 1))
        if counters(base) == counters(head):
            return True, True, smaller / larger
        harmed = any((metric.harm(base, head) or 0) > (metric.allowance or 0) for metric in (SCRATCH, OCCUPANCY))
        return not harmed, False, smaller / larger

    seen: Counter[str] = Counter()
    turns = {}
    for at in sorted(positions, key=change):
        turns[at] = seen[pairs[at].kernel.symbol]
        seen[pairs[at].kernel.symbol] += 1
    return sorted(turns, key=lambda at: (-(pairs[at].share or 0), not pairs[at].edited, turns[at]))


def within(budget: int, positions: Iterable[int], costs: Costs) -> Iterator[int]:
    left = budget
    paid: set[Hashable] = set()
    for at in positions:
        new = {key: size for key, size in costs(at).items() if key not in paid}
        if (cost := sum(new.values())) <= left:
            left -= cost
            paid.update(new)
            yield at
        elif cost * _LARGE_SHARE <= budget:
            return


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
