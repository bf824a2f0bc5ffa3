"""Pairs the kernels that left one binary and arrived in another, though unrelated programs share names too."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping

from kernelbot.compare.matching.alignment import group, join_equal, unmatched
from kernelbot.compare.matching.describer import Describer
from kernelbot.compare.matching.evidence import Candidate, Evidence
from kernelbot.compare.matching.lineage import join_by_source
from kernelbot.compare.matching.renames import bare_name
from kernelbot.compare.matching.siblings import Family, families, match_family
from kernelbot.model.metrics import counters
from kernelbot.model.result import Pair
from kernelbot.model.snapshot import Kernel

_EVERY_PROGRAMS = ("main", "_QQmain", "MAIN__")
_LEAST_KEPT = 1 / 3

_Name = tuple[str, str]  # A target and a stable name.


def with_moves(
    pairs: list[Pair],
    binaries: Mapping[str, str],
    stable_name: Callable[[str], str],
    evidence: Evidence,
    describer: Describer,
) -> list[Pair]:
    """`binaries` gives head's path for those of the base that head still has."""
    removed = [pair.base for pair in pairs if pair.base and not pair.head]
    added = [pair.head for pair in pairs if pair.head and not pair.base and not pair.origin]
    involved = {binaries.get(kernel.binary) for kernel in removed} | {kernel.binary for kernel in added}
    if not removed or not added or len(involved) == 1:
        return pairs
    old, new = list(map(evidence.base_candidate, removed)), list(map(evidence.head_candidate, added))
    _Moves(pairs, binaries, stable_name, evidence).join(old, new)

    moved = {id(one.kernel): one.partner.kernel for one in new if one.partner}
    left = set(map(id, moved.values()))
    return [
        describer.matched(moved[id(pair.head)], pair.head) if pair.head and id(pair.head) in moved else pair
        for pair in pairs
        if id(pair.base) not in left
    ]


class _Moves:
    def __init__(
        self, pairs: list[Pair], binaries: Mapping[str, str], stable_name: Callable[[str], str], evidence: Evidence
    ) -> None:
        self._pairs, self._binaries, self._stable_name, self._evidence = pairs, binaries, stable_name, evidence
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
        for old, new in group(unmatched(base), unmatched(head), _bare_key):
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

    def _name(self, kernel: Kernel) -> _Name:
        return kernel.target, self._stable_name(kernel.symbol)


def _bare_key(candidate: Candidate) -> Hashable | None:
    return (candidate.kernel.target, bare_name(candidate.kernel.symbol)) if candidate.region else None


def _statements(family: Family) -> set[int]:
    return {statement for one in family if one.region for statement in one.region.statements}


def _families(candidates: list[Candidate]) -> list[Family]:
    by_binary = group(candidates, (), lambda candidate: candidate.kernel.binary)
    return [family for members, _ in by_binary for family in families(members)]


def _mean_one_kernel(kernels: list[Kernel]) -> bool:
    """Whether all the binaries that hold a name hold the same under it."""
    by_binary = group(kernels, (), lambda kernel: kernel.binary)
    return len({frozenset((counters(one), one.code_size) for one in members) for members, _ in by_binary}) == 1
