"""Pairs the kernels that their names left over: those that were renamed, or moved to another file or binary."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache

from kernelbot.compare.matching.binaries import pair_targets
from kernelbot.compare.matching.evidence import (
    Candidate,
    Evidence,
    call_tree,
    group,
    join,
    join_equal,
    machine_code,
    unmatched,
)
from kernelbot.compare.matching.merges import Graphs, join_merged
from kernelbot.compare.matching.replacements import needs_more_memory
from kernelbot.compare.matching.siblings import Family, families, join_by_source, match_family
from kernelbot.compare.matching.variants import Sides, join_generated, join_instances
from kernelbot.model import names, symbols
from kernelbot.model.metrics import counters
from kernelbot.model.result import Pair
from kernelbot.model.snapshot import Kernel

_SCOPES = re.compile(r"^(?:[\w ]+::)+")
_EVERY_PROGRAMS = ("main", "_QQmain", "MAIN__")
_LEAST_KEPT = 1 / 3

_Name = tuple[str, str]  # A target and a stable name.


def match_renamed(base: list[Family], head: list[Family], image: Sides, graphs: Graphs, evidence: Evidence) -> None:
    """`base` and `head` hold those families of the `image` that still have an unmatched kernel."""
    if not base or not head:
        return
    old, new = ([candidate for family in side for candidate in unmatched(family)] for side in (base, head))
    gone, come = ([family for family in side if len(unmatched(family)) == len(family)] for side in (base, head))

    for before, after in group(gone, come, lambda family: _bare_name(family[0].kernel.symbol)):
        if len(before) == len(after) == 1:
            match_family(before[0], after[0], evidence)
    _join_forms(old, new)
    join_instances(old, new, image, evidence)
    for key in (machine_code, call_tree):
        join_equal(old, new, key, evenly=False)
    join_merged(gone, come, image[1], graphs)
    join_by_source(old, new, evidence, _replaces)
    _follow_siblings(gone, come, evidence)
    join_generated(gone, come, evidence)


def moved(
    pairs: list[Pair], binaries: Mapping[str, str], stable_name: Callable[[str], str], evidence: Evidence
) -> list[tuple[Kernel, Kernel]]:
    """The kernels that left one binary and arrived in another, though unrelated programs share names too.

    `binaries` gives head's path for those of the base that head still has.
    """
    removed = [pair.base for pair in pairs if pair.base and not pair.head]
    added = [pair.head for pair in pairs if pair.head and not pair.base and not pair.origin]
    involved = {binaries.get(kernel.binary) for kernel in removed} | {kernel.binary for kernel in added}
    if not removed or not added or len(involved) == 1:
        return []
    old, new = list(map(evidence.base_candidate, removed)), list(map(evidence.head_candidate, added))
    targets = pair_targets({kernel.target for kernel in removed}, {kernel.target for kernel in added})
    _Moves(pairs, binaries, targets, stable_name, evidence).join(old, new)
    return [(one.partner.kernel, one.kernel) for one in new if one.partner]


@lru_cache(maxsize=1 << 16)
def _bare_name(symbol: str) -> int:
    """Stays when a procedure moves to another module or namespace, or its parameters change."""
    function, arguments, _ = names.split(names.procedure(symbol))
    return hash((_SCOPES.sub("", function), arguments, symbols.parse(symbol).form))


def _join_forms(base: Sequence[Candidate], head: Sequence[Candidate]) -> None:
    """Cray names a region after the form that it chose for it. Its line says that it is still the same."""

    def place(candidate: Candidate) -> Hashable | None:
        return (candidate.symbol.procedure, candidate.symbol.line) if candidate.symbol.line else None

    for old, new in group(unmatched(base), unmatched(head), place):
        if len(old) == len(new) == 1 and old[0].symbol.variant != new[0].symbol.variant:
            join(old[0], new[0])


def _follow_siblings(gone: Sequence[Family], come: Sequence[Family], evidence: Evidence) -> None:
    """Where half of a procedure turned up in a new one, the procedure was renamed, and its other regions went along."""
    homes = {candidate: at for at, family in enumerate(come) for candidate in family}
    for family in gone:
        votes = Counter(homes[candidate.partner] for candidate in family if candidate.partner in homes)
        for at, count in votes.most_common(1):
            if count < len(family) and 2 * count >= min(len(family), len(come[at])):
                match_family(family, come[at], evidence)


def _replaces(base: Candidate, head: Candidate) -> bool:
    """Git also maps the boilerplate of a deleted procedure onto that of an unrelated one, so a place is not enough.

    It takes related names too, such as `step` and `step_fused`, or memory where the old kernel needed only registers.
    """
    one, other = (names.split(names.procedure(side.kernel.symbol))[0].rpartition("::")[2] for side in (base, head))
    namesakes = base.symbol.procedure != head.symbol.procedure and (one in other or other in one)
    return namesakes or needs_more_memory(base.kernel, head.kernel)


class _Moves:
    def __init__(
        self,
        pairs: list[Pair],
        binaries: Mapping[str, str],
        targets: Mapping[str, str],
        stable_name: Callable[[str], str],
        evidence: Evidence,
    ) -> None:
        self._pairs, self._binaries, self._targets = pairs, binaries, targets
        self._stable_name, self._evidence = stable_name, evidence
        self._survivors = set(binaries.values())

    def join(self, base: list[Candidate], head: list[Candidate]) -> None:
        namesakes = {self._name(old[0].kernel): (old, new) for old, new in group(base, head, self._key) if old and new}
        holders: dict[_Name, list[Pair]] = defaultdict(list)
        for pair in self._pairs if namesakes else ():
            if pair.base and (name := self._name(pair.base)) in namesakes:
                holders[name].append(pair)
        for name, (old, new) in namesakes.items():
            self._join_namesakes(old, new, holders[name])
        # On the way, a procedure may have changed its module and its file.
        for old, new in group(unmatched(base), unmatched(head), self._bare_key):
            if old and new:
                join_by_source(old, new, self._evidence)

    def _join_namesakes(self, base: list[Candidate], head: list[Candidate], holders: list[Pair]) -> None:
        """`holders` are all the pairs whose base has this name, in any binary."""
        # Where a procedure stayed and only lost a region, that region's name is in the other binary by chance.
        stayed = {pair.base.binary for pair in holders if pair.base and pair.head}
        gone = [family for family in _families(base) if family[0].kernel.binary not in stayed]
        come = _families(head)
        for old, new in group(gone, come, lambda family: family[0].file):
            for before, after in zip(old, new, strict=False):
                match_family(before, after, self._evidence)
        gone, come = ([family for family in side if unmatched(family) == family] for side in (gone, come))
        had = [pair.base for pair in holders if pair.base]
        if _mean_one_kernel(had) and _mean_one_kernel([candidate.kernel for family in come for candidate in family]):
            for before, after in zip(gone, come, strict=False):
                if self._name_suffices(before, after):
                    match_family(before, after, self._evidence)
        join_equal(
            base, head, lambda candidate: None if candidate.region else candidate.kernel.fingerprint, evenly=False
        )

    def _name_suffices(self, base: Family, head: Family) -> bool:
        """Not between a program that was deleted and a new one, nor where the sources have little in common."""
        is_related = base[0].kernel.binary in self._binaries or head[0].kernel.binary in self._survivors
        old, new = _statements(base), _statements(head)
        is_another = bool(old and new) and len(old & new) < _LEAST_KEPT * len(old)
        return is_related and not is_another and base[0].symbol.procedure not in _EVERY_PROGRAMS

    def _key(self, candidate: Candidate) -> _Name:
        return self._name(candidate.kernel)

    def _bare_key(self, candidate: Candidate) -> Hashable | None:
        return (self._target(candidate.kernel), _bare_name(candidate.kernel.symbol)) if candidate.region else None

    def _name(self, kernel: Kernel) -> _Name:
        return self._target(kernel), self._stable_name(kernel.symbol)

    def _target(self, kernel: Kernel) -> str:
        """As head has it."""
        return self._targets.get(kernel.target, kernel.target)


def _statements(family: Family) -> set[int]:
    return {statement for one in family if one.region for statement in one.region.statements}


def _families(candidates: list[Candidate]) -> list[Family]:
    by_binary = group(candidates, (), lambda candidate: candidate.kernel.binary)
    return [family for members, _ in by_binary for family in families(members)]


def _mean_one_kernel(kernels: list[Kernel]) -> bool:
    """Whether all the binaries that hold a name hold the same under it."""
    by_binary = group(kernels, (), lambda kernel: kernel.binary)
    return len({frozenset((counters(one), one.code_size) for one in members) for members, _ in by_binary}) == 1
