"""Which binary of head is which binary of the base."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from pathlib import PurePosixPath

from kernelbot.model.result import Pair

_HASH_OR_VERSION = re.compile(r"(?<![A-Za-z0-9])(?:[0-9a-f]{7,}|[0-9a-z]{32})(?![A-Za-z0-9])|(?<=\.so)(?:\.\d+)+$")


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
    holders = defaultdict(list)
    for path, marks in head.items():
        for mark in marks:
            holders[mark].append(path)
    offers = [
        (-len(shared) / len(marks | head[new]), stable_path(old) != stable_path(new), old, new)
        for old, marks in base.items()
        for new in {path for mark in marks for path in holders[mark]}
        if 2 * len(shared := marks & head[new]) > min(len(marks), len(head[new]))
    ]
    pairs: dict[str, str] = {}
    taken = set()
    for *_, old, new in sorted(offers):
        if old not in pairs and new not in taken:
            pairs[old] = new
            taken.add(new)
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
