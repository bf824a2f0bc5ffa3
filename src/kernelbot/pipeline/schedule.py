"""Every reason for another job. Nothing here does I/O.

Each reason yields the jobs that it needs, and goes on only once they are done. Those in one list may run at once.
"""

from collections.abc import Callable, Iterator

from kernelbot.builds.recipe import Measurement, SideName
from kernelbot.compare.diagnoses.shipped import is_worse
from kernelbot.compare.matching.binaries import pair_by_path
from kernelbot.compare.timing import wants_round
from kernelbot.model.metrics import counters
from kernelbot.model.result import Pair, Result
from kernelbot.model.timing import ROUND
from kernelbot.pipeline.jobs import FLAG_SETTINGS, Build, Done, Job, Outcomes, Trial
from kernelbot.pipeline.plan import Plan

Needs = Iterator[list[Job]]


def next_jobs(plan: Plan, done: Done) -> list[Job]:
    """Empty when there is enough to conclude."""
    return _first_missing(_comparison(Outcomes(plan, done)), done)


def next_jobs_of_one_side(side: SideName, plan: Plan, done: Done) -> list[Job]:
    """For a baseline or a trial, under the treatment that the side's own compiler calls for."""
    return _first_missing(_one_side(Outcomes(plan, done), side), done)


def _first_missing(needs: Needs, done: Done) -> list[Job]:
    missing = ([job for job in jobs if job not in done] for jobs in needs)
    return next(filter(None, missing), [])


def _comparison(known: Outcomes) -> Needs:
    yield from _trials(known)
    if known.unfit_settings or known.plan.is_skipped:
        return
    yield from _compilers(known, "base", "head")
    if not known.lacks_required_flag:
        yield from _first_builds(known)
    if known.suspect_settings:
        yield [known.probe("target")]
        yield [known.target_job] if known.target_job else []
    if known.broken_settings:
        yield from _comparison(known.mended())
        return
    if known.lacks_required_flag or known.base is None:
        return
    yield from _fresh_base(known)
    if known.both_built:
        yield [known.inspect()]
        yield from _confirmation(known)
        yield from _as_shipped(known)
        yield from _timing(known)


def _one_side(known: Outcomes, side: SideName) -> Needs:
    yield from _compilers(known, side)
    if not known.lacks_required_flag:
        yield from _with_retry(known, known.build(side))


def _trials(known: Outcomes) -> Needs:
    """Of the settings that the change would make the gate. Its `binaries` and `timeout` are tried by its build."""
    own, is_new = known.plan.effective.head, known.plan.effective.is_new
    if not known.unfit_settings and (is_new("launcher") or (is_new("work_dir") and own.launcher)):
        yield [Trial("launcher", why="The launcher that this change sets is tried.")]
    if not known.unfit_settings and own.stabilize == "require" and any(map(is_new, FLAG_SETTINGS)):
        yield [Trial("stabilize")]


def _compilers(known: Outcomes, *sides: SideName) -> Needs:
    """A compiler that cannot be probed is spared the build that it would refuse, if the cache remembers as much."""
    for side in sides:
        yield [known.probe(side)]
    is_unknown = all(known.toolchain(side).takes_option is None for side in sides)
    if "base" in sides and known.settings.stabilize == "auto" and is_unknown:
        yield [known.recall]


def _first_builds(known: Outcomes) -> Needs:
    is_hearsay = known.plan.sandboxed and known.refusers == {"head"} and known.toolchain("base").takes_option is None
    if is_hearsay and known.plan.request.cache:  # The cache learns of a refusal only where head's code has not run.
        yield [known.build("base", "flagged")]
    if known.relies_on_base_objects and not known.settings.parallel:
        yield [known.build("base")]
    yield from _head_then_base(known, known.build("head"), known.build("base"))


def _head_then_base(known: Outcomes, head: Build, base: Build, needs_base: Callable[[], bool] = lambda: True) -> Needs:
    """Head comes first, since the base is of no use where head fails."""
    yield [head, base] if known.settings.parallel and head not in known.done else [head]
    if known.measured(head).usable and needs_base():
        yield from _with_retry(known, base)


def _with_retry(known: Outcomes, job: Build) -> Needs:
    yield [job]
    if retry := known.retry(job):
        yield [retry]


def _fresh_base(known: Outcomes) -> Needs:
    """No key can hold all that went into a cached base."""
    first, again = known.build("base"), known.build("base", take="refreshing")
    if known.base_job == first and known.both_built and known.measured(first).cached:
        yield [known.inspect()]
        if doubt := _doubt(known, known.measured(first)):
            yield [known.build("base", take="refreshing", why=doubt)]
    if again in known.done:
        yield from _with_retry(known, again)
        if known.head.incremental and known.both_built and known.differ(first, again):
            yield [known.build("head", take="refreshing", why="Head's kept objects may be as stale as the base was.")]


def _confirmation(known: Outcomes) -> Needs:
    if not known.settings.confirm:
        return
    if any(pair.status == "regressed" and not pair.waiver for pair in known.inspection.result.pairs):
        why = "A kernel regressed, so both sides are built again to confirm it."
        head, base = known.build("head", take="confirming", why=why), known.build("base", take="confirming")
        yield from _head_then_base(known, head, base)
        yield [known.second_builds] if known.second_builds else []


def _as_shipped(known: Outcomes) -> Needs:
    """A project that does not pass the flag can fall off the cliff that kernelbot's builds avoid."""
    if not known.asks_how_it_ships:
        return

    def needs_base() -> bool:
        return is_worse(known.cost_of_shipping, known.settings.policy) and not known.ships_as_built("base")

    base = known.build("base", "off")
    if not known.ships_as_built("head"):
        head = known.build("head", "off", why="Head is also built as the project ships it.")
        yield from _head_then_base(known, head, base, needs_base)
    elif needs_base():
        yield from _with_retry(known, base)


def _timing(known: Outcomes) -> Needs:
    """Whole rounds, for as long as an answer is unsure. A `run` that the change edits is tried on head."""
    result = known.inspection.result
    if known.plan.has_identical_sides or result.verdict == "error":
        return
    made, timing = len(known.runs), known.timing
    if known.settings.run and not (timing.base_failure or timing.head_failure):
        turn = made % len(ROUND)
        if turn or wants_round(result.pairs, timing, known.settings.policy):
            yield [known.run(made)]
    if known.plan.effective.head.run and known.plan.effective.is_new("run"):
        yield [known.trial_run]


def _doubt(known: Outcomes, base: Measurement) -> str | None:
    """Why a base from the cache is not to be believed."""
    (result, changed_outside), head, change = known.inspection, known.head, known.plan.change
    if changed_outside:
        return f"{changed_outside[0]} has changed since the cached base read it."
    if result.reading and any(unread.obstacle == "objects-lost" for unread in result.reading.unread):
        return "The cached base has lost its code objects."
    if _may_be_from_another_compiler(known, base):
        return "The cached base may be from another compiler than head."
    if _lacks_kernels(base, head) and not base.complete:
        return "The cached base lacks kernels in a binary where head has some."
    if base.outside is None and head.checksum not in base.refreshed_for and not change.is_opaque and _fails(result):
        return "A kernel fails against the cached base, and no compiler recorded what that base read."
    if any(flag.file for flag in result.flag_changes) or change.name in base.refreshed_for:
        return None
    edited = {pair.edited for pair in _moved(result)}
    came_or_went = not all(pair.base and pair.head for pair in result.pairs)
    if False in edited or (None in edited and not change.is_opaque) or (came_or_went and change.edits_only_documents):
        return "Kernels that the change does not reach moved against the cached base."
    return None


def _may_be_from_another_compiler(known: Outcomes, base: Measurement) -> bool:
    head, identities = known.head, {known.toolchain(side).identity for side in ("base", "head")}
    if not (head.snapshot.kernels and base.snapshot.kernels) or (all(identities) and len(identities) > 1):
        return False  # There is nothing to compare, or head changes the compiler on purpose.
    return base.has_another_compiler_than(head) or not ((base.compilers and head.compilers) or all(identities))


def _lacks_kernels(base: Measurement, head: Measurement) -> bool:
    partners = pair_by_path(*([binary.path for binary in side.snapshot.binaries] for side in (base, head)))
    return not head.binaries_with_kernels <= {partners.get(binary) for binary in base.binaries_with_kernels}


def _fails(result: Result) -> bool:
    return any(finding.severity == "fail" and finding.pairs for finding in result.findings)


def _moved(result: Result) -> Iterator[Pair]:
    named = {at for finding in result.findings if finding.severity != "advice" for at in finding.pairs}
    for at, pair in enumerate(result.pairs):
        if pair.base and pair.head and (at in named or counters(pair.base) != counters(pair.head)):
            yield pair
