"""From a good commit and a bad one to the first that fails."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from kernelbot.bisect.search import CommitRange, Graph, Search, commit_range, graph
from kernelbot.builds.progress import Progress
from kernelbot.builds.recipe import Measurement
from kernelbot.compare.judge import judge
from kernelbot.git import repository
from kernelbot.git.repository import Repository
from kernelbot.model import selection
from kernelbot.model.bisection import Bisection, Outcome, Step
from kernelbot.model.errors import BadSettings, KernelbotError
from kernelbot.model.result import Failure, Finding, Pair, Result
from kernelbot.model.snapshot import Kernel
from kernelbot.model.text import code, counted, plain
from kernelbot.pipeline import change
from kernelbot.pipeline.baselines import Baselines
from kernelbot.pipeline.compare import build_alone, compare_in, looping
from kernelbot.pipeline.jobs import Build, Job, Outcomes, Probe, Recall
from kernelbot.pipeline.loop import JobLoop
from kernelbot.pipeline.plan import Plan, with_head
from kernelbot.pipeline.request import Request
from kernelbot.pipeline.sides import Sides, compare_sides
from kernelbot.settings.schema import Policy

_TOLD: dict[Outcome, str] = {"pass": "passes", "fail": "fails", "skip": "is skipped"}


@dataclass
class Judge:
    """Compares one commit after another with the good one, which is measured once."""

    loop: JobLoop  # From the good commit to the bad one. It keeps the jobs that were done for the good one.
    name: str | None
    request: Request
    good: Measurement
    _unbuilt: list[Outcomes] = field(default_factory=list)

    @classmethod
    def begin(cls, loop: JobLoop, name: str | None) -> Self:
        """Raises KernelbotError unless the good commit builds and passes."""
        plan, good = loop.plan, build_alone(loop, "base")
        if good.failure:
            raise _unbuilt_good(good.failure)
        known = Outcomes(plan, loop.done)
        # It is as fresh as the commits that follow, also for the run that resumes this one.
        Baselines(known, loop.progress).vouch_for(known.build("base"), plan.change.name)
        if found := failures(_against_itself(good, plan), plan.gate.settings.policy, name):
            raise KernelbotError(f"the good commit fails even against itself. {plain(found[0].message)}")
        return cls(loop, name, plan.request, good)

    def step(self, commit: str) -> tuple[Step, Result | None]:
        whole, request = self.loop, replace(self.request, head=commit, bisected_against=self.good.checksum)
        try:
            plan = with_head(whole.plan, request)
            is_the_same_base = not plan.effective.from_head
            loop = JobLoop(plan, whole.execute, whole.progress, whole.done if is_the_same_base else {})
            result = compare_in(loop)
        except BadSettings as error:  # Those of this commit, since the good one's have worked.
            return Step(commit, "skip", str(error).removesuffix(".")), None
        if result.base.failure:  # Under another treatment.
            raise _unbuilt_good(result.base.failure)
        known = Outcomes(plan, loop.done)
        for job, outcome in loop.done.items():
            if is_the_same_base and _is_of_the_good(job):
                whole.done[job] = outcome
            elif isinstance(job, Build) and outcome.tree and not outcome.cached:
                Path(outcome.tree).unlink(missing_ok=True)
        if result.pairs and is_the_same_base and known.base:
            self.good = known.base if known.base_job.take != "first" else self.good
        step = step_of(commit, result, plan.gate.settings.policy, self.name)
        if step.outcome == "skip":
            self._unbuilt.append(known)
        return step, result

    def spare_shipped_builds(self, failed: Result) -> None:
        """Once a failure is seen that does not need them. Every commit with a new kernel would be built twice."""
        policy, overrides = self.loop.plan.gate.settings.policy, self.request.overrides
        codes = {finding.code for finding in failures(failed, policy, self.name)}
        if failed.shipped and "shipped-regression" not in codes and not self.request.gives("as_shipped"):
            self.request = replace(self.request, overrides=overrides | {"as_shipped": "never"})

    def end(self) -> None:
        """A failed build is remembered only for the run that resumes this one. The fault may be the machine's."""
        for known in self._unbuilt:
            for job in (job for job in known.done if isinstance(job, Build) and job.role == "head"):
                Baselines(known, self.loop.progress).drop(job)


def _is_of_the_good(job: Job) -> bool:
    if isinstance(job, Build):
        return job.role == "base" and job.take != "confirming" and not job.mended
    return job in (Probe("base"), Recall())


def _against_itself(good: Measurement, plan: Plan) -> Result:
    """What the gate finds where nothing has changed."""
    return compare_sides(Sides(change.comparison(plan), good, good, edits={}), plan.gate)


def bisect(request: Request, name: str | None, progress: Progress) -> Bisection:
    """The request's base is the good commit, and its head the bad one. With `name`, only those kernels count."""
    user = Repository.at(request.repository)
    ends = commit_range(request, user)
    for note in ends.notes:
        progress.note(note)
    with looping(ends.request, progress) as loop:
        searching = _Searching(user, ends, graph(loop.plan, progress), name, progress)
        if searching.search.next:
            judge = Judge.begin(loop, name)
            searching.run(judge)
            judge.end()
    return searching.bisection()


@dataclass
class _Searching:
    user: Repository
    ends: CommitRange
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
            (described,) = repository.described(self.user, [commit])
            left = f"{counted(len(search.suspects), 'suspect')}, about {counted(search.steps_left, 'build')} left"
            self.progress.note(f"Step {len(self.steps) + 1} ({left}): {commit[:7]} {described.subject}")
            good = judge.good.checksum
            step, result = judge.step(commit)
            if judge.good.checksum == good:
                self._take(step, result, judge)
            else:
                self.progress.note("The cache's figures for the good commit were stale, so the search starts again.")
                self.steps.clear()

    def bisection(self) -> Bisection:
        search = self.search
        return Bisection(
            commit=search.culprit,
            good=self.ends.good,
            bad=self.ends.bad,
            name=self.name,
            suspects=repository.described(self.user, search.suspects) if search.suspects else (),
            skipped=tuple(step.commit for step in self.steps if step.outcome == "skip"),
            steps=tuple(self.steps),
            notes=(*self.ends.notes, *self._notes(search)),
            result=self.failing[search.culprit] if search.culprit else None,
        )

    def _take(self, step: Step, result: Result | None, judge: Judge) -> None:
        commit = step.commit
        if result and not self.steps and step.outcome == "pass":
            self._refuse_an_unknown_name(result)
        if result and step.outcome == "fail":
            self.failing[commit] = result
            judge.spare_shipped_builds(result)
        self.steps.append(step)
        self.progress.note(f"{commit[:7]} {_TOLD[step.outcome]}{f': {step.reason}' if step.reason else ''}.")

    def _refuse_an_unknown_name(self, result: Result) -> None:
        if self.name and result.pairs and not named(result, self.name):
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


def _unbuilt_good(failure: Failure) -> KernelbotError:
    said = f"the good commit did not build: {plain(failure.summary)}. Give --good one that does."
    return KernelbotError("\n".join([said, *(f"  | {plain(line, 300)}" for line in failure.log)]))


def step_of(commit: str, result: Result, policy: Policy, name: str | None) -> Step:
    # Behind `| tee`, a commit that does not compile merely seems to lack a binary.
    if failure := result.head.failure or (result.head.logged if result.missing_binaries else None):
        return Step(commit, "skip", failure.summary)
    if failures(result, policy, name):
        return Step(commit, "fail")
    if error := next((finding for finding in result.findings if finding.severity == "error"), None):
        return Step(commit, "skip", error.message.removesuffix("."))
    return Step(commit, "pass")


def failures(result: Result, policy: Policy, name: str | None) -> list[Finding]:
    """Those of the kernels that match `name`. A project that only reports is judged as if it gated."""
    chosen = named(result, name) if name else None
    if chosen is not None and result.shipped and result.shipped.change:
        of_theirs = set(selection.named([pair.kernel for pair in result.shipped.change], name or ""))
        change = tuple(pair for pair in result.shipped.change if pair.kernel in of_theirs)
        result = replace(result, shipped=replace(result.shipped, change=change))
    if result.report_only or result.shipped:
        result = judge(result, replace(policy, report_only=False))
    failed = [finding for finding in result.findings if finding.severity == "fail"]
    return [finding for finding in failed if chosen is None or _is_about(finding, result.pairs, chosen)]


def named(result: Result, name: str) -> set[int]:
    """The positions of the pairs that have the name on either side."""
    kernels = [kernel for pair in result.pairs for kernel in (pair.base, pair.head) if kernel]
    matching: set[Kernel | None] = set(selection.named(kernels, name))
    return {at for at, pair in enumerate(result.pairs) if pair.base in matching or pair.head in matching}


def _is_about(finding: Finding, pairs: list[Pair], chosen: set[int]) -> bool:
    match finding.code:
        case "shipped-regression":  # It was judged on these kernels alone.
            return True
        case "kernel-missing-from-image":
            return any(pairs[at].head is None for at in chosen)
    return any(not pairs[at].waiver for at in chosen.intersection(finding.pairs))
