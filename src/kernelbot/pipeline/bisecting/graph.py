"""The commits that are worth a build, and which of them descend from which."""

from collections.abc import Callable, Iterable, Mapping, Sequence


class Graph:
    """A commit that builds to the same as its parent is left out, and that parent stands in for it.

    Sets of commits are the bits of a number, so that a range of ten thousand is halved at once.
    """

    def __init__(self, good: str, parents: Mapping[str, Sequence[str]], differ: Callable[[str, str], bool]) -> None:
        """`parents` has the commits after `good`, oldest first. `differ` is given a parent and its child."""
        self.parents: dict[str, list[str]] = {}
        self.bit: dict[str, int] = {}
        self.ancestry: dict[str, int] = {}  # A commit is among its own.
        self._stand_ins: dict[str, str] = {}
        # The branches that were merged since may have left before `good`.
        forks = dict.fromkeys(one for some in parents.values() for one in some if one not in parents and one != good)
        for fork in forks:
            self._add(fork, [])
        self._add(good, list(forks))
        for commit, its_own in parents.items():
            newest = self._newest(its_own)
            if len(newest) == 1 and not differ(newest[0], commit):
                self._stand_ins[commit] = self.stand_in(newest[0])
            else:
                self._add(commit, list(map(self.stand_in, newest)))

    def stand_in(self, commit: str) -> str:
        return self._stand_ins.get(commit, commit)

    def descends(self, commit: str, ancestor: str) -> bool:
        """Also from itself."""
        return bool(self.ancestry[commit] & self.bit[ancestor])

    def ancestry_of(self, commits: Iterable[str]) -> int:
        union = 0
        for commit in commits:
            union |= self.ancestry[commit]
        return union

    def members(self, commits: int) -> list[str]:
        """Oldest first."""
        return [commit for commit, bit in self.bit.items() if commits & bit]

    def _add(self, commit: str, parents: list[str]) -> None:
        self.parents[commit] = parents
        self.bit[commit] = 1 << len(self.bit)
        self.ancestry[commit] = self.bit[commit] | self.ancestry_of(parents)

    def _newest(self, parents: Sequence[str]) -> list[str]:
        """Without those that add nothing to another, as in a merge that could have been a fast-forward."""
        distinct = {self.stand_in(parent): parent for parent in parents}
        return [
            parent
            for one, parent in distinct.items()
            if not any(other != one and self.descends(other, one) for other in distinct)
        ]
