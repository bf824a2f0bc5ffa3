"""From two commits to a result."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from kernelbot.build.builder import Builder
from kernelbot.build.cache import Cache, Handover
from kernelbot.build.measurement import Measurement, Treatment
from kernelbot.build.progress import Progress
from kernelbot.build.shell.environment import refuse_privileged_event
from kernelbot.compare import profile as profiles
from kernelbot.compare.confirm import mark_unstable
from kernelbot.compare.judge import judge
from kernelbot.compare.matching.match import match
from kernelbot.git import changes
from kernelbot.git.repository import Repository
from kernelbot.git.workspace import Workspace, remove, scratch_folder
from kernelbot.model.errors import BadInput, KernelbotError
from kernelbot.model.result import Comparison, Failure, Pair, Result, Side, Stabilize
from kernelbot.pipeline import plan as planning
from kernelbot.pipeline.plan import Plan, Request
from kernelbot.pipeline.sides import Measured, Sides

_RUNS_OF_LOGS_KEPT = 20


def compare(request: Request, progress: Progress) -> Result:
    with _prepared(request) as (workspace, plan):
        gate = plan.gate
        comparison = Comparison(
            base=Side(plan.base.commit[:7], plan.base.commit),
            head=Side(plan.head.commit[:7], plan.head.commit) if request.head else _working_tree(workspace, plan),
            stabilize=Stabilize(None if gate.stabilize == "off" else gate.stabilize_option),
            settings_edited=plan.settings_edited,
            reproduce=planning.reproduce(request, plan),
            pairs=[],
        )
        if plan.broken_settings:
            failure = Failure("unknown", plan.broken_settings.removesuffix("."))
            return judge(replace(comparison, head=replace(comparison.head, failure=failure)), gate.policy)
        planning.check(plan.head, workspace.user)
        planning.check(plan.base, workspace.user)
        if not _needs_build(workspace, plan):
            progress.note("The change touches none of `paths`, so nothing is built.")
            return judge(replace(comparison, skipped=True), gate.policy)

        with_shares = _profile(request, workspace, plan)
        sides = _sides(request, workspace, plan, progress)
        measured = sides.measure()
        pairs = with_shares(_pairs(workspace, plan, measured))
        result = judge(replace(_described(comparison, measured), pairs=pairs), gate.policy)
        return _confirmed(result, sides, measured.treatment) if gate.confirm else result


def baseline(request: Request, progress: Progress, *, promote: bool = False) -> Measurement | None:
    """Puts the base into the cache, or gives None. With no `request.head`, there is no change for `paths` to skip."""
    with _prepared(request, default_head=request.base) as (workspace, plan):
        if request.cache is None:
            progress.note("The cache is off, so no baseline is stored.")
        elif plan.base_follows_head or plan.broken_settings or not (plan.base.settings.build and plan.gate.binaries):
            progress.note("No baseline is stored without working settings on the target branch and in the change.")
        elif request.head and not _needs_build(workspace, plan):
            progress.note("The change touches none of `paths`, so no baseline is needed.")
        else:
            planning.check(plan.base, workspace.user)
            return _sides(request, workspace, plan, progress).store_baseline(promote)
    return None


@contextmanager
def _prepared(request: Request, default_head: str | None = None) -> Iterator[tuple[Workspace, Plan]]:
    refuse_privileged_event(os.environ)
    user = Repository.at(request.repository)
    named_head = request.head or default_head
    with scratch_folder(planning.work_dir(request, user)) as folder:
        workspace = Workspace(user, folder)
        head = user.commit(named_head) if named_head else workspace.commit_working_tree(user)
        yield workspace, planning.make_plan(request, user, workspace.store, head)


def _needs_build(workspace: Workspace, plan: Plan) -> bool:
    changed = changes.changes(workspace.store, plan.base.commit, plan.head.commit)
    return not plan.gate.paths or plan.settings_edited or changes.needs_build(list(changed), plan.gate.paths)


def _working_tree(workspace: Workspace, plan: Plan) -> Side:
    """Links to the source would lead astray from a commit that exists only here."""
    return Side("working tree", plan.head.commit if workspace.user.has(plan.head.commit) else None)


def _profile(request: Request, workspace: Workspace, plan: Plan) -> Callable[[list[Pair]], list[Pair]]:
    """Read before the builds. A change must not make its own kernels look cold, so the gate's copy counts."""
    name = plan.gate.profile
    if not name:
        return lambda pairs: pairs
    if request.overrides.get("profile") or request.config or Path(name).is_absolute():
        path = Path(name) if request.overrides.get("profile") else workspace.user.root / name
        try:
            data = path.read_bytes()
        except OSError as error:
            raise BadInput(f"The profile {path} cannot be read: {error.strerror}. Check the path.") from error
    elif (committed := workspace.store.read(plan.gate_commit, os.path.normpath(name))) is not None:
        data = committed
    else:
        raise BadInput(f"The profile {name} is not in commit {plan.gate_commit[:7]}. Commit it, or pass --profile.")
    profile = profiles.parse(data, name)
    return lambda pairs: profiles.with_shares(pairs, profile)


def _sides(request: Request, workspace: Workspace, plan: Plan, progress: Progress) -> Sides:
    builder = Builder(workspace, _log_folder(request.logs), progress)
    cache = Cache(request.cache) if request.cache else None
    return Sides(plan, builder, cache, Handover(request.handover) if request.handover else None, request.store_base)


def _log_folder(chosen: Path | None) -> Path:
    runs = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "kernelbot/logs"
    try:
        (chosen or runs).mkdir(parents=True, exist_ok=True)
        if chosen:
            tempfile.TemporaryFile(dir=chosen).close()
            return chosen
        for old in sorted(runs.iterdir())[: 1 - _RUNS_OF_LOGS_KEPT]:
            remove(old)
        return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=runs))
    except OSError as error:
        raise KernelbotError(f"Logs cannot be kept in {chosen or runs}: {error.strerror}. Pass --logs.") from error


def _pairs(workspace: Workspace, plan: Plan, measured: Measured) -> list[Pair]:
    if measured.base is None or measured.head.failure:
        return []
    base, head = measured.base.snapshot, measured.head.snapshot
    changed = list(changes.changes(workspace.store, plan.base.commit, plan.head.commit))
    return match(base, head, changes.edits(workspace.store, changed, {k.file for k in base.kernels if k.file}))


def _confirmed(result: Result, sides: Sides, treatment: Treatment) -> Result:
    if not any(pair.status == "regressed" and not pair.waiver for pair in result.pairs):
        return result
    progress, policy = sides.builder.progress, sides.plan.gate.policy
    progress.note("A kernel regressed, so both sides are built again to confirm it.")
    again = sides.measure_again(treatment)
    if again.base is None or again.base.failure:
        progress.note("The second build failed, so the first one stands.")
        return result
    second = judge(replace(result, pairs=_pairs(sides.builder.workspace, sides.plan, again)), policy)
    return judge(replace(result, pairs=mark_unstable(result.pairs, second.pairs)), policy)


def _described(comparison: Comparison, measured: Measured) -> Comparison:
    def side(named: Side, outcome: Measurement) -> Side:
        return replace(
            named,
            binaries=outcome.snapshot.binaries,
            failure=outcome.failure,
            serialized=outcome.serialized,
            project_flag=outcome.project_flag,
            cached=outcome.cached,
        )

    base = measured.base or Measurement(flag="off" if measured.treatment == "off" else "unknown")
    return replace(
        comparison,
        base=side(comparison.base, base),
        head=side(comparison.head, measured.head),
        stabilize=replace(comparison.stabilize, base=base.flag, head=measured.head.flag),
    )
