"""Which commit to try next, and which to blame. It builds nothing and reads no repository."""

from collections.abc import Mapping
from functools import cached_property

from kernelbot.model.bisection import Outcome
from kernelbot.pipeline.bisecting.graph import Graph


class Search:
    """What the `outcomes` so far imply. They include that of the good commit."""

    def __init__(self, graph: Graph, bad: str, outcomes: Mapping[str, Outcome]) -> None:
        self._graph, self._bad, self._outcomes = graph, graph.stand_in(bad), outcomes

    @cached_property
    def next(self) -> str | None:
        """None once no build could tell any more."""
        if self._bad not in self._outcomes:
            return self._bad
        if untried := [commit for commit in self.suspects if commit not in self._outcomes]:
            return max(untried, key=self._worth)
        # A parent that only passes by inference may have failed, and have been mended on another branch.
        parents = (parent for commit in self.suspects for parent in self._graph.parents[commit])
        return next((one for one in parents if one not in self._outcomes and one not in self._set_aside), None)

    @property
    def steps_left(self) -> int:
        """If every commit builds."""
        halvings = (len(self.suspects) - 1).bit_length()
        return max(1, halvings + (self._bad not in self._outcomes))

    @property
    def culprit(self) -> str | None:
        is_alone = len(self.suspects) == 1 and self._outcomes.get(self.suspects[0]) == "fail"
        return self.suspects[0] if is_alone else None

    @cached_property
    def suspects(self) -> list[str]:
        """Those that may be the first to fail, oldest first."""
        return [commit for commit in self._graph.members(self._open) if commit not in self._set_aside]

    @property
    def blames_a_whole_branch(self) -> bool:
        """The culprit is the merge of commits that could not be judged."""
        return self.culprit is not None and not self._set_aside.isdisjoint(self._graph.parents[self.culprit])

    @cached_property
    def _set_aside(self) -> set[str]:
        """A branch that left before a fault was mended still has that fault, so its failures prove nothing."""
        graph, aside = self._graph, set[str]()
        for fault in (commit for commit in self._with("fail") if self._cleared & graph.bit[commit]):
            cures = [commit for commit in self._with("pass") if graph.descends(commit, fault)]
            heirs = (commit for commit in graph.parents if graph.descends(commit, fault))
            aside |= {heir for heir in heirs if not any(graph.descends(heir, cure) for cure in cures)}
        return aside

    @cached_property
    def _cleared(self) -> int:
        return self._graph.ancestry_of(self._with("pass"))

    @cached_property
    def _open(self) -> int:
        failing = [commit for commit in self._with("fail") if commit not in self._set_aside]
        ranges = (self._graph.ancestry[commit] & ~self._cleared for commit in (*failing, self._bad))
        return min(ranges, key=int.bit_count)

    @cached_property
    def _suspected(self) -> int:
        return sum(self._graph.bit[commit] for commit in self.suspects)

    def _worth(self, commit: str) -> float:
        """How many suspects it clears at least. Broken commits come in runs, so one near them may well clear none."""
        ancestry = self._graph.ancestry
        before = (ancestry[commit] & self._suspected).bit_count()
        cleared = min(before, len(self.suspects) - before)
        distances = [(ancestry[commit] ^ ancestry[broken]).bit_count() for broken in self._with("skip")]
        # After each build that failed, the run seems longer.
        return cleared * (1 - 1 / (1 + min(distances) / 2 ** len(distances)) if distances else 1)

    def _with(self, outcome: Outcome) -> list[str]:
        return [commit for commit, its_own in self._outcomes.items() if its_own == outcome]
