"""Reads the kernels whose call trees differ, as far as a budget goes."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import starmap
from pathlib import Path

from msgspec.structs import replace

from kernelbot.binary.objects import CodeObjects
from kernelbot.isa import lanes
from kernelbot.isa.disassembler import Machine, NotListed, listings
from kernelbot.isa.facts import Tally, facts_of, functions_of, tally
from kernelbot.isa.flow import Flow
from kernelbot.isa.locating import KernelAt, Tree, locate, processor_of
from kernelbot.isa.loops import Nest, costlier, nest_of, spills_in_loops
from kernelbot.isa.spellings import dialect_of
from kernelbot.model.code import CodeChange, Facts, Obstacle, Reading, Unread
from kernelbot.model.metrics import OCCUPANCY, SCRATCH, counters
from kernelbot.model.result import Pair, as_judged
from kernelbot.model.snapshot import Kernel, code_differs

BUDGET = 20 << 20
"""The most bytes of machine code that one comparison disassembles, for both sides together."""

# Where ten budgets would not do, as after a new compiler, the result warns anyway. A quarter of one is sample enough.
_HOPELESS, _SAMPLE = 10, 4
_URGENT_LANES, _OTHER_LANES = 5, 50  # The parts of the budget, in head's code, whose lanes are followed.
_LARGE_SHARE = 50  # A kernel that takes more than this part of the budget is passed over where it does not fit.
_LARGE_LIBRARY = 100_000  # Pairs.
_BATCH = 512 << 10  # Listing it takes several times as long as starting the disassembler.
_MOST_AT_ONCE = 3  # More would only wait for the interpreter to count.

_Obstacles = dict[tuple[Obstacle, str], list[int]]
_Costs = Callable[[int], Mapping[Hashable, int]]
"""The size of each function of the pair at a position, under a key that equal functions share."""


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
    changed = [at for at, pair in enumerate(judged) if _needs_reading(pair)]
    bytes_read, unfollowed = 0, []
    if base is None or head is None:
        obstacles["saved-scan", ""] = changed
    elif disassembler is None:
        obstacles["no-disassembler", ""] = changed
    elif changed:
        trees = _fetch(judged, _by_importance(judged, changed), base, head, budget, obstacles)
        lister = _Lister(disassembler, environment)
        bytes_read = lister.read(tree for both in trees.values() for tree in both)
        pairs = list(pairs)
        followed = _for_lanes(judged, trees, budget)
        for at, (before, after) in trees.items():
            try:
                code = _change(lister, _base_of(judged[at]), before, judged[at].kernel, after, at in followed)
                pairs[at] = replace(pairs[at], code=code)
            except NotListed as error:
                obstacles[error.obstacle, error.detail].append(at)
        unfollowed = sorted(at for at in trees if at not in followed and pairs[at].code)
    unread = tuple(Unread(kind, tuple(sorted(at)), detail) for (kind, detail), at in sorted(obstacles.items()) if at)
    return pairs, Reading(bytes_read, budget, disassembler.name if disassembler else None, unread, tuple(unfollowed))


def _change(lister: "_Lister", base: Kernel, before: Tree, head: Kernel, after: Tree, with_lanes: bool) -> CodeChange:
    """Raises NotListed."""
    (old_facts, old_loops), (new_facts, new_loops) = lister.facts(base, before), lister.facts(head, after)
    sides = partial(lister.flows, base, before), partial(lister.flows, head, after)
    return CodeChange(
        old_facts, new_facts, costlier(old_loops, new_loops), lanes.changed(*sides) if with_lanes else None
    )


def _for_lanes(pairs: list[Pair], trees: dict[int, tuple[Tree, Tree]], budget: int) -> set[int]:
    """Following lanes takes several times as long as listing. Hot and edited kernels have a share of their own."""

    def costs(at: int) -> dict[Hashable, int]:
        return {at: sum(len(routine.code) for routine in trees[at][1].routines)}

    urgent = [at for at in trees if pairs[at].share or pairs[at].edited]
    others = [at for at in trees if not (pairs[at].share or pairs[at].edited)]
    return {*_within(budget // _URGENT_LANES, urgent, costs), *_within(budget // _OTHER_LANES, others, costs)}


def _needs_reading(pair: Pair) -> bool:
    base, head = pair.base, pair.head
    if base is None or head is None or (head.is_stub and base.is_stub):
        return False
    differs = code_differs(base, head)
    if differs is None:
        rewritten = len({base.fingerprint, head.fingerprint} - {None}) > 1
        return rewritten or pair.status != "unchanged" or bool(pair.edited)
    # An array in a callee can grow without a trace in the code, and its owner must be named.
    return differs or (SCRATCH.moved(base, head) and head.tree_fingerprint != head.fingerprint)


def _base_of(pair: Pair) -> Kernel:
    return pair.base or pair.kernel


def _by_importance(pairs: list[Pair], positions: Iterable[int]) -> list[int]:
    """Hot and edited kernels first. Then each kernel on one target before any on a second, the most harmed first."""

    def change(at: int) -> tuple[bool, bool, float]:
        base, head = _base_of(pairs[at]), pairs[at].kernel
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


def _fetch(
    pairs: list[Pair], changed: list[int], base: CodeObjects, head: CodeObjects, budget: int, obstacles: _Obstacles
) -> dict[int, tuple[Tree, Tree]]:
    """Both trees of the first pairs that the budget pays for. The other pairs go to `obstacles`."""

    def own_costs(at: int) -> dict[Hashable, int]:
        kernels = _base_of(pairs[at]), pairs[at].kernel
        return {(kernel.target, kernel.tree_fingerprint): kernel.code_size or 0 for kernel in kernels}

    def costs(at: int) -> dict[Hashable, int]:
        return {(machine.processor, one.code): len(one.code) for machine, routines, _ in found[at] for one in routines}

    def trees(objects: CodeObjects, kernel_at: KernelAt) -> dict[int, Tree]:
        if len(pairs) > _LARGE_LIBRARY:
            _give_back_memory()
        return _trees(objects, kernel_at, likely)

    if sum({key: size for at in changed for key, size in own_costs(at).items()}.values()) > _HOPELESS * budget:
        budget //= _SAMPLE
    # What a kernel calls is not known until it is fetched, and a pass over a large library takes seconds.
    likely = list(_within(budget, changed, own_costs))
    before, after = trees(base, lambda at: _base_of(pairs[at])), trees(head, lambda at: pairs[at].kernel)
    found = {at: (before[at], after[at]) for at in likely if at in before and at in after}
    lost = set(likely) - found.keys()
    for at in lost:
        obstacles["objects-lost" if dialect_of(processor_of(pairs[at].kernel)) else "unknown-target", ""].append(at)
    chosen = {at: found[at] for at in _within(budget, found, costs)}
    obstacles["budget", ""] = [at for at in changed if at not in chosen and at not in lost]
    return chosen


def _trees(objects: CodeObjects, kernel_at: KernelAt, positions: list[int]) -> dict[int, Tree]:
    alike: dict[Hashable, Tree] = {}  # Many instances of a template compile to the same code.
    return {
        found.position: alike.setdefault((tree.machine, *tree.routines), tree)
        for found in locate(objects, kernel_at, sorted(positions))
        if (tree := found.tree())
    }


def _within(budget: int, positions: Iterable[int], costs: _Costs) -> Iterator[int]:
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


def _give_back_memory() -> None:
    """Inflating a bundle can take a window of 128 MB, which would come on top of what the scans freed."""
    import ctypes

    with suppress(AttributeError):  # Only glibc has this.
        ctypes.CDLL(None).malloc_trim(0)


class _Lister:
    """Disassembles each distinct function of many call trees once, and keeps its counts and its packed listing."""

    def __init__(self, program: Path, environment: Mapping[str, str]) -> None:
        self._program, self._environment = program, environment
        self._tallies: dict[tuple[str, bytes], Tally] = {}
        self._listings: dict[tuple[str, bytes], bytes] = {}
        self._long_branches: dict[bytes, dict[int, int]] = {}
        self._failures: dict[str, NotListed] = {}  # By processor.
        self._hung: NotListed | None = None

    def read(self, trees: Iterable[Tree]) -> int:
        """The bytes that were read."""
        machines: dict[str, Machine] = {}
        codes: dict[Machine, dict[bytes, None]] = defaultdict(dict)
        for machine, routines, references in trees:
            for routine, its in zip(routines, references, strict=True):
                self._long_branches[routine.code] = its.long_branches
            codes[machines.setdefault(machine.processor, machine)] |= {one.code: None for one in routines if one.code}
        batches = [(machine, batch) for machine, its_codes in codes.items() for batch in _batches(its_codes)]
        if len(batches) < 2:
            return sum(starmap(self._read, batches))
        from concurrent.futures import ThreadPoolExecutor  # It is slow to import.

        with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MOST_AT_ONCE)) as pool:
            return sum(pool.map(lambda batch: self._read(*batch), batches))

    def _read(self, machine: Machine, codes: Sequence[bytes]) -> int:
        if failure := self._hung or self._failures.get(machine.processor):
            self._failures.setdefault(machine.processor, failure)
            return 0
        import zstandard  # Most comparisons have nothing to read.

        packer = zstandard.ZstdCompressor(level=-1)
        try:
            texts = listings(self._program, self._environment, machine, codes)
            tallies = []
            for code, text in zip(codes, texts, strict=True):
                tallies.append(tally(text, Flow(text, self._long_branches[code]), machine.dialect))
                self._listings[machine.processor, code] = packer.compress(text.encode())
        except NotListed as error:
            self._failures[machine.processor] = error
            self._hung = error if error.hung else self._hung
            return 0
        self._tallies.update({(machine.processor, code): found for code, found in zip(codes, tallies, strict=True)})
        return sum(map(len, codes))

    def facts(self, kernel: Kernel, tree: Tree) -> tuple[Facts, Nest]:
        """Raises NotListed."""
        processor, dialect = tree.machine.processor, tree.machine.dialect
        tallies = []
        for routine in tree.routines:
            found = self._tallies.get((processor, routine.code)) if routine.code else tally("", Flow("", {}), dialect)
            if found is None:
                raise self._failures[processor].with_traceback(None)
            if not found.understood:
                raise NotListed("unknown-target")
            tallies.append(found)
        functions = functions_of(kernel, dialect, tree.routines, tallies)
        loops = nest_of(tree, tallies, functions)
        return replace(facts_of(kernel, tree.routines, tallies, functions), loop_spills=spills_in_loops(loops)), loops

    def flows(self, kernel: Kernel, tree: Tree) -> lanes.CallTree:
        """Of a tree whose `facts` were given: each function's control flow, and where its calls go."""
        import zstandard

        flows = []
        for routine, its in zip(tree.routines, tree.references, strict=True):
            packed = self._listings.get((tree.machine.processor, routine.code))
            flows.append(Flow(zstandard.decompress(packed).decode() if packed else "", its.long_branches))
        return lanes.CallTree(kernel, flows, [tree.callees(at, flow) for at, flow in enumerate(flows)])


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
