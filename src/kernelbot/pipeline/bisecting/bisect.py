"""From a good commit and a bad one to the first that fails."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from kernelbot.build.progress import Progress
from kernelbot.build.shell.environment import refuse_privileged_event
from kernelbot.git import history
from kernelbot.git.repository import Repository
from kernelbot.model.bisection import Bisection, Outcome, Step
from kernelbot.model.errors import KernelbotError
from kernelbot.model.result import Result
from kernelbot.model.text import plain
from kernelbot.model.wording import code, counted
from kernelbot.pipeline.bisecting import outcomes
from kernelbot.pipeline.bisecting.graph import Graph
from kernelbot.pipeline.bisecting.judging import GoodWasStale, Judge
from kernelbot.pipeline.bisecting.search import Search
from kernelbot.pipeline.bisecting.span import Span, graph, span
from kernelbot.pipeline.measuring.log_folder import log_folder
from kernelbot.pipeline.plan import plan
from kernelbot.pipeline.request import Request

_TOLD: dict[Outcome, str] = {"pass": "passes", "fail": "fails", "skip": "is skipped"}


def bisect(request: Request, name: str | None, progress: Progress) -> Bisection:
    """The request's base is the good commit, and its head the bad one. With `name`, only those kernels count."""
    refuse_privileged_event(os.environ)
    user = Repository.at(request.repository)
    ends = span(request, user)
    for note in ends.notes:
        progress.note(note)
    with plan(ends.request) as planned:
        searching = _Searching(user, ends, graph(planned, progress), name, progress)
        if searching.search.next:
            judge = Judge.begin(planned, log_folder(request.logs, afresh=True), name, progress)
            searching.run(judge)
            judge.end()
    return searching.bisection()


@dataclass
class _Searching:
    user: Repository
    ends: Span
    graph: Graph
    name: str | None
    progress: Progress
    steps: list[Step] = field(default_factory=list)
    failing: dict[str, Result] = field(default_factory=dict)  # By commit.

    @property
    def search(self) -> Search:
        known: dict[str, Outcome] = {self.ends.good: "pass"}
        return Search(self.graph, self.ends.bad, known | {step.commit: step.outcome for step in self.steps})

    def run(self, judge: Judge) -> None:
        while commit := (search := self.search).next:
            (described,) = history.described(self.user, [commit])
            left = f"{counted(len(search.suspects), 'suspect')}, about {counted(search.steps_left, 'build')} left"
            self.progress.note(f"Step {len(self.steps) + 1} ({left}): {commit[:7]} {described.subject}")
            try:
                self._take(commit, judge)
            except GoodWasStale:
                self.progress.note("The cache's figures for the good commit were stale, so the search starts again.")
                self.steps.clear()

    def bisection(self) -> Bisection:
        search = self.search
        return Bisection(
            commit=search.culprit,
            good=self.ends.good,
            bad=self.ends.bad,
            name=self.name,
            suspects=history.described(self.user, search.suspects) if search.suspects else (),
            skipped=tuple(step.commit for step in self.steps if step.outcome == "skip"),
            steps=tuple(self.steps),
            notes=(*self.ends.notes, *self._notes(search)),
            result=self.failing[search.culprit] if search.culprit else None,
        )

    def _take(self, commit: str, judge: Judge) -> None:
        step, result = judge.step(commit)
        if result and not self.steps and step.outcome == "pass":
            self._refuse_an_unknown_name(result)
        if result and step.outcome == "fail":
            self.failing[commit] = result
            judge.spare_shipped_builds(result)
        self.steps.append(step)
        self.progress.note(f"{commit[:7]} {_TOLD[step.outcome]}{f': {step.reason}' if step.reason else ''}.")

    def _refuse_an_unknown_name(self, result: Result) -> None:
        if self.name and result.pairs and not outcomes.named(result, self.name):
            raise KernelbotError(
                f"no kernel's name holds {code(plain(self.name))}, at the good commit or the bad one. "
                "Give --name a shorter part of the name."
            )

    def _notes(self, search: Search) -> Iterator[str]:
        if search.blames_a_whole_branch:
            yield (
                "The merge stands for its whole branch. That left before an older fault was mended, "
                "so its commits fail for that fault and cannot be told apart."
            )
        if not (search.suspects or self.steps):
            yield "Nothing was built, since no commit changes a file that counts. Check `paths`."
