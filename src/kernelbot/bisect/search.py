"""Which commits a search covers, which to try next, and which to blame."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.builds.progress import Progress
from kernelbot.git import changes, repository, submodules
from kernelbot.git.repository import GitError, Repository
from kernelbot.model.bisection import Outcome
from kernelbot.model.text import code, counted
from kernelbot.pipeline.plan import Plan, base_commit
from kernelbot.pipeline.request import Request
from kernelbot.settings import paths
from kernelbot.settings.schema import SETTINGS_FILE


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


class CommitRange(NamedTuple):
    good: str
    bad: str
    request: Request  # It names commits alone, since a branch may move during a search of days.
    notes: list[str]


def commit_range(request: Request, user: Repository) -> CommitRange:
    """The request's base is the good commit, and its head the bad one."""
    named, bad = user.commit(request.base), user.commit(request.head or "HEAD")
    good, notes = base_commit(request, user), []
    if good == bad:
        fault = "are the same commit" if named == bad else "are the wrong way round"
        raise GitError(f"--good and --bad {fault}. Give --good an older commit that passes.")
    if good != named:
        notes.append(f"{code(request.base)} is no ancestor of the bad commit, so their merge base is the good one.")
    if not (request.gate or request.config or user.read(named, SETTINGS_FILE) is not None):
        request, origin = _with_later_settings(request, user, bad)
        notes += [f"The good commit has no `{SETTINGS_FILE}`, so that of {origin} judges."] if origin else []
    gate = user.commit(request.gate) if request.gate else named
    fixed = replace(request, base=good, head=bad, gate=gate, exact_base=True, change=f"bisect {good}..{bad}")
    return CommitRange(good, bad, fixed, notes)


def graph(plan: Plan, progress: Progress) -> Graph:
    """Of the commits from the plan's base to its head."""
    parents = repository.parents_between(plan.workspace.user, plan.base.commit, plan.head.commit)
    if cut := next((one for one, found in parents.items() if not found and plan.workspace.user.parents(one)), None):
        raise GitError(f"This clone lacks the history before {cut[:7]}. Run `git fetch --unshallow`.")
    progress.note(f"Searching {counted(len(parents), 'commit')} after {plan.base.commit[:7]}.")
    return Graph(plan.base.commit, parents, _differ(plan))


def _with_later_settings(request: Request, user: Repository, bad: str) -> tuple[Request, str | None]:
    """History may be older than the project's use of kernelbot."""
    if user.read(bad, SETTINGS_FILE) is not None:
        return replace(request, gate=bad), "the bad one"
    if (user.root / SETTINGS_FILE).is_file():
        return replace(request, config=user.root / SETTINGS_FILE), "the working tree"
    return request, None


def _differ(plan: Plan) -> Callable[[str, str], bool]:
    store, patterns = plan.workspace.store, plan.gate.settings.paths
    tracked = {file for side in (plan.base, plan.head) for file in submodules.tracked_files(store, side.commit)}
    if paths.unmatched(patterns, tracked):  # It may be mistyped.
        patterns = ()

    def differ(parent: str, child: str) -> bool:
        changed = list(changes.changes(store, parent, child))
        return bool(changed) and changes.affect_kernels(changed, patterns)

    return differ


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
