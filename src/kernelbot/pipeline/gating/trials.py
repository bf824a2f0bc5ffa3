"""Tries the settings that a change would make the gate, and finds out whether it mends a broken one.

All of this runs head's commands, so it happens only where head is built.
"""

import threading
from contextlib import nullcontext

from msgspec.structs import replace

from kernelbot.builds.recipe import Measurement, Recipe
from kernelbot.builds.shell.commands import Commands
from kernelbot.git.folders import scratch_folder
from kernelbot.git.workspace import Workspace
from kernelbot.model.errors import BadSettings
from kernelbot.model.result import Failure, Repair
from kernelbot.pipeline.gating import checks
from kernelbot.pipeline.gating.settlement import OWN_COMMANDS, Broken
from kernelbot.pipeline.measuring.bench import Bench
from kernelbot.pipeline.measuring.treatment import Builds
from kernelbot.pipeline.plan import Plan
from kernelbot.settings.schema import SETTINGS_FILE, Settings, seconds

_OF_THE_FLAG = ("stabilize", "stabilize_option")
_SUSPECTS = {
    "timeout": ("timeout",),
    "killed": ("launcher", "work_dir", "parallel"),
    "unreadable": ("binaries",),
}


class BrokenGate(Exception):
    """Settings fail on the target branch's own commit, and head has other values for them."""

    def __init__(self, broken: Broken) -> None:
        self.broken = broken


def before_building(plan: Plan, bench: Bench) -> Failure | None:
    """Why head's settings would not work as the gate. Its `binaries` and `timeout` are tried by its build."""
    settlement, user = plan.settlement, plan.workspace.user
    problem = settlement.head_problem
    if problem is None:
        new = filter(settlement.is_new, checks.CHECKED)
        problem = next(iter(checks.problems(settlement.head, user, new).values()), None)
    if problem is None and (
        settlement.is_new("launcher") or (settlement.is_new("work_dir") and settlement.head.launcher)
    ):
        problem = _launcher_problem(plan, bench)
    if problem is None and settlement.head.stabilize == "require" and any(map(settlement.is_new, _OF_THE_FLAG)):
        toolchain = bench.builder.toolchain(plan.head._replace(settings=settlement.head))
        problem = _required_in_vain(settlement.head) if toolchain.takes_option is False else None
    return _unfit(problem) if problem else None


def head_recipe(plan: Plan) -> Recipe:
    """A shorter time limit is tried by keeping to it."""
    own, of_the_gate = plan.settlement.head.timeout, plan.gate.settings.timeout
    is_shorter = plan.settlement.is_new("timeout") and seconds(own) < seconds(of_the_gate)
    return plan.head._replace(settings=replace(plan.head.settings, timeout=own)) if is_shorter else plan.head


def after_building(plan: Plan, head: Measurement) -> Failure | None:
    settlement = plan.settlement
    newly_required = settlement.head.stabilize == "require" and settlement.is_new("stabilize")
    if newly_required and head.flag in ("unsupported", "not-applied") and not settlement.is_new("stabilize_option"):
        return _unfit(_required_in_vain(settlement.head))
    return None


def look_for_repairs(plan: Plan, builds: Builds | None, bench: Bench) -> None:
    """Raises BrokenGate. With no `builds`, a compiler lacks the option that the gate requires."""
    suspects = _OF_THE_FLAG if builds is None else _fault(builds.head, plan.gate.settings)[0]
    if builds and builds.base and builds.base.failure:  # Head built, so the launcher and the flag do work.
        suspects += _SUSPECTS.get(builds.base.failure.cause, ())
    changed = list(filter(plan.settlement.is_new, suspects))
    if not changed:
        return
    names, problem = _fault(_target(plan, builds, bench), plan.gate.settings)
    if broken := [name for name in changed if name in names]:
        raise BrokenGate(dict.fromkeys(broken, problem))


def dropped_patterns(plan: Plan, base: Measurement) -> tuple[Repair, ...]:
    """One pattern of the gate's that matches nothing stops every change. Dropping it needs no other build."""
    dropped = [pattern for pattern in base.unmatched if pattern not in plan.settlement.head.binaries]
    return tuple(Repair("binaries", f"no binary matches `{pattern}`.") for pattern in dropped)


def _fault(built: Measurement, gate: Settings) -> tuple[tuple[str, ...], str]:
    """The settings that could be to blame for a build, and what went wrong with it."""
    if built.failure and not built.refused:
        return _SUSPECTS.get(built.failure.cause, ("launcher", *_OF_THE_FLAG)), f"{built.failure.summary}."
    of_the_flag = _OF_THE_FLAG if gate.stabilize == "require" and built.flag != "applied" else ()
    if not (built.snapshot.kernels or built.refused):
        return ("binaries", *of_the_flag), "none of `binaries` holds a GPU kernel."
    return of_the_flag, f"{gate.stabilize_option} is required, and does not reach the device link."


def _target(plan: Plan, builds: Builds | None, bench: Bench) -> Measurement:
    """The target branch's own commit under its own settings. It is kept nowhere, since head's code has run here."""
    commit, settings = plan.gate.commit or plan.base.commit, plan.gate.settings
    if builds and builds.base and not builds.base.cached and commit == plan.base.commit:
        return builds.base
    bench.note("The gate's settings are tried on the target branch's own commit.")
    treatment = builds.treatment if builds else "flagged"
    recipe = Recipe("base", commit, plan.workspace.store.tree(commit), settings, settings.binaries, treatment)
    is_like_the_base = all(getattr(settings, name) == getattr(plan.base.settings, name) for name in OWN_COMMANDS)
    toolchain = bench.toolchain(plan.base) if is_like_the_base else bench.builder.toolchain(recipe)
    if builds is None and toolchain.takes_option is False:
        return Measurement(refused=True)
    return bench.builder.build(recipe, toolchain, threading.Event())


def _launcher_problem(plan: Plan, bench: Bench) -> str | None:
    own, user = plan.settlement.head, plan.workspace.user
    bench.note("The launcher that this change sets is tried.")
    commands = Commands(
        plan.head._replace(settings=replace(own, timeout="10m")),
        bench.builder.log_folder / "head.log",
        bench.builder.progress,
        threading.Event(),
    )
    elsewhere = plan.settlement.is_new("work_dir")
    try:
        with scratch_folder(checks.work_folder(own, user)) if elsewhere else nullcontext() as folder:
            workspace = Workspace(user, folder) if folder else plan.workspace
            commit = workspace.commit(plan.request.head) if folder else plan.head.commit
            with workspace.checkout(commit, "head") as checkout:
                failure = commands.start(checkout.root)
    except BadSettings as error:
        return str(error)
    return failure.summary if failure else None


def _required_in_vain(own: Settings) -> str:
    return f"`stabilize` is `require`, and {own.stabilize_option} does not reach the device link."


def _unfit(problem: str) -> Failure:
    if not problem.startswith(SETTINGS_FILE):
        problem = f"the settings that this change would make the gate do not work: {problem}"
    return Failure("unknown", problem.removesuffix("."))
