"""Whether each job's token may do what the action will ask of it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernelbot.action.inputs import Mode
from kernelbot.onboard.doctor.observation import Observation, State
from kernelbot.onboard.workflow_files import Step


class _Need(NamedTuple):
    scope: str
    level: str
    modes: tuple[Mode, ...]
    state: State  # Of a job that lacks it.
    otherwise: str


_WRITERS: tuple[Mode, ...] = ("all", "start", "publish", "accept")
_NEEDS = (
    _Need("checks", "write", ("start", "publish", "accept"), "problem", "it cannot write the check"),
    _Need("checks", "write", ("all",), "warning", "it writes no check, and only the job shows the verdict"),
    _Need("actions", "read", ("publish",), "problem", "it cannot fetch the result"),
    _Need("pull-requests", "write", ("all", "publish", "accept"), "warning", "it cannot comment"),
    _Need("contents", "read", (*_WRITERS, "build"), "warning", "it cannot read a private repository"),
)
# Once a check has a commit status, every job that changes the one must change the other.
_OF_THE_STATUS = _Need(
    "statuses", "write", _WRITERS, "problem", "it cannot write the commit status that `status` asks for"
)


def examine(steps: Sequence[Step]) -> Iterator[Observation]:
    has_status = any(step.given.get("status", "").strip().lower() == "true" for step in steps)
    for step in steps:
        # A token of the project's own has rights that no workflow shows, and the service does its own writing.
        if "token" not in step.given and step.given.get("publisher") != "service":
            needs = (*_NEEDS, _OF_THE_STATUS) if has_status else _NEEDS
            yield from _lacking(step, [need for need in needs if _applies(need, step)])


def _applies(need: _Need, step: Step) -> bool:
    is_silent = need.scope == "pull-requests" and step.given.get("comment") == "never"
    return not is_silent and any(mode in need.modes for mode in step.modes)


def _lacking(step: Step, needs: Sequence[_Need]) -> Iterator[Observation]:
    if step.permissions is None:
        if writes := ", ".join(f"`{need.scope}: write`" for need in needs if need.level == "write"):
            message = f"No `permissions` are set for {step.place}, and by default a token may only read."
            yield Observation("permissions", "warning", message, f"Give the job {writes}, and `contents: read`.")
        return
    for need in needs:
        if _granted(step, need.scope) not in (need.level, "write"):
            message = f"Without `{need.scope}: {need.level}` for {step.place}, {need.otherwise}."
            yield Observation("permissions", need.state, message, "Add that to the job's `permissions`.")


def _granted(step: Step, scope: str) -> object:
    given = step.permissions
    return given.get(scope) if isinstance(given, dict) else str(given).removesuffix("-all")
