"""Which binary and target of head is which of the base."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set
from pathlib import PurePosixPath

from kernelbot.compare.matching.evidence import around
from kernelbot.model.result import Pair

_HASH_OR_VERSION = re.compile(r"(?<![A-Za-z0-9])(?:[0-9a-f]{7,}|[0-9a-z]{32})(?![A-Za-z0-9])|(?<=\.so)(?:\.\d+)+$")
_MOST_MET = 32
_ROUNDS = 3  # One whose few offers all went to others tries again.


def stable_path(path: str) -> str:
    """A path without the hashes of build folders and the version of a shared library."""
    return _HASH_OR_VERSION.sub("", path)


def pair_by_path(base: Collection[str], head: Collection[str]) -> dict[str, str]:
    """Head's path for each base path that the paths alone can place."""
    if len(base) == len(head) == 1:
        return dict(zip(base, head, strict=True))
    pairs: dict[str, str] = {}
    keys: list[Callable[[str], str]] = [str, stable_path, lambda path: PurePosixPath(stable_path(path)).name]
    for key in keys:
        groups: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, (paths, taken) in enumerate(((base, set(pairs)), (head, set(pairs.values())))):
            for path in paths:
                if path not in taken:
                    groups[key(path)][side].append(path)
        pairs |= {old[0]: new[0] for old, new in groups.values() if len(old) == len(new) == 1}
    return pairs


def pair_by_content(base: Mapping[str, Set[str]], head: Mapping[str, Set[str]]) -> dict[str, str]:
    """Pair binaries that share over half the kernels of the smaller one. Each path comes with its kernels' marks."""
    pairs: dict[str, str] = {}
    taken: set[str] = set()
    for _ in range(_ROUNDS):
        unpaired = {path: marks for path, marks in base.items() if path not in pairs}
        free = {path: marks for path, marks in head.items() if path not in taken}
        for *_, old, new in sorted(_offers(unpaired, free)):
            if old not in pairs and new not in taken:
                pairs[old] = new
                taken.add(new)
    return pairs


def _offers(base: Mapping[str, Set[str]], head: Mapping[str, Set[str]]) -> Iterator[tuple[float, bool, str, str]]:
    """Each binary meets those that hold its rarest marks: a library's kernels may be in thousands."""
    holders = defaultdict(list)
    for path in sorted(head):
        for mark in head[path]:
            holders[mark].append(path)
    stable = {path: stable_path(path) for path in (*base, *head)}
    sharers = Counter(mark for marks in base.values() for mark in marks)
    ranks: Counter[str] = Counter()
    for old, marks in sorted(base.items()):
        met: set[str] = set()
        for mark in sorted(marks & holders.keys(), key=lambda mark: (len(holders[mark]), mark)):
            if len(met) < _MOST_MET:
                met.update(around(holders[mark], ranks[mark], sharers[mark]))
            ranks[mark] += 1
        for new in met:
            shared = len(marks & head[new])
            if 2 * shared > min(len(marks), len(head[new])):
                yield -shared / (len(marks) + len(head[new]) - shared), stable[old] != stable[new], old, new


def pair_targets(base: Set[str], head: Set[str]) -> dict[str, str]:
    """For a target that only the base has, the nearest of its processor that only head has, such as `gfx90a:xnack-`."""
    offers = [
        (len({*old.split(":")} ^ {*new.split(":")}), (old + new).count("+"), old, new)
        for old in base - head
        for new in head - base
        if old.partition(":")[0] == new.partition(":")[0]
    ]
    pairs: dict[str, str] = {}
    for *_, old, new in sorted(offers):
        if old not in pairs and new not in pairs.values():
            pairs[old] = new
    return pairs


def head_paths(base: Collection[str], head: Collection[str], pairs: Iterable[Pair]) -> dict[str, str]:
    """Head's path for each binary of the base that head still has. A kernel that moved takes no binary along."""
    paths = pair_by_path(base, head)
    taken = set(paths.values())
    routes = Counter((pair.base.binary, pair.head.binary) for pair in pairs if pair.base and pair.head)
    for (old, new), _ in routes.most_common():
        if old not in paths and new not in taken:
            paths[old] = new
            taken.add(new)
    return paths
