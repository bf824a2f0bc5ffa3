"""Whether GitHub will start the workflows, and the action will take what they give it."""

import difflib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from kernelbot.action.inputs import Inputs
from kernelbot.builds.shell.environment import refuse_privileged_event
from kernelbot.github.target import CHECK_NAME
from kernelbot.github.workflows import ACCEPTING_EVENTS, ActionStep, Mode, WorkflowFile, texts
from kernelbot.model.errors import BadSettings, KernelbotError
from kernelbot.onboard.doctor.build import Observation, State, inputs_of
from kernelbot.onboard.workflows import is_placeholder

_INPUTS = ("token", *(field.encode_name for field in structs.fields(Inputs)))
_RENEW = "Delete kernelbot's workflows, run `kernelbot init`, and put back your own edits."


def examine(workflows: Sequence[WorkflowFile], root: Path) -> Iterator[Observation]:
    steps = [step for workflow in workflows for step in workflow.steps()]
    faults = [fault for workflow in workflows for fault in _of_the_file(workflow, workflows)]
    faults += [fault for step in steps for fault in _of_the_events(step)]
    if faults:
        yield from faults
    elif steps:
        ours = (each.file for each in workflows if any(each.steps()) or each.file.startswith("kernelbot"))
        yield Observation("workflow", "ok", ", ".join(ours))
    else:
        fix = "Run `kernelbot init`, unless the service builds this project."
        yield Observation("workflow", "warning", "No workflow uses the action.", fix)
    for step in steps:
        yield from _of_the_inputs(step, root)
    yield from _of_accepting(steps)
    yield from _examine_permissions(steps)
    yield from _of_the_action(steps)


def _of_the_file(workflow: WorkflowFile, others: Sequence[WorkflowFile]) -> Iterator[Observation]:
    file = workflow.file
    if workflow.problem and workflow.mentions_kernelbot:
        yield Observation("workflow", "problem", f"{file} cannot be read: {workflow.problem}.", "Correct it.")
    if any(job.get("name", name) == CHECK_NAME for name, job in workflow.jobs.items()):
        message = f"A job in {file} is named `{CHECK_NAME}`. If it is skipped, it satisfies the required check."
        yield Observation("workflow", "problem", message, "Rename the job.")
    if any(workflow.steps()) and not any(other.problem for other in others):
        awaited = texts(workflow.events.get("workflow_run", {}).get("workflows"))
        for name in (name for name in awaited if not any(other.name.lower() == name.lower() for other in others)):
            message = f"{file} waits for a workflow named `{name}`, and there is none."
            yield Observation("workflow", "warning", message, "Correct the name, or let `kernelbot init` write it.")


def _of_the_events(step: ActionStep) -> Iterator[Observation]:
    file, events = step.workflow.file, step.workflow.events
    if step.modes == ["accept"] and (refused := [event for event in events if event not in ACCEPTING_EVENTS]):
        yield Observation("workflow", "problem", f"{file} runs on `{refused[0]}`, where nothing is accepted.", _RENEW)
    if not step.builds or step.is_open("mode"):
        return
    for event in events:
        try:
            refuse_privileged_event({"GITHUB_EVENT_NAME": event})
        except KernelbotError as error:
            yield Observation("workflow", "problem", f"{file}: {error}")
    if events.get("pull_request", {}).keys() & {"paths", "paths-ignore"}:
        message = f"{file} filters by path. Where it does not run, a required check waits for ever."
        yield Observation("workflow", "warning", message, "Move the filter to `paths` in the settings.")


def _of_accepting(steps: Sequence[ActionStep]) -> Iterator[Observation]:
    """The service hears the comment itself."""
    if not steps or any(step.given.get("publisher") == "service" for step in steps):
        return
    heard = {event for step in steps if "accept" in step.modes for event in step.workflow.events}
    if "issue_comment" not in heard:
        message = "No workflow hears `/kernelbot accept`, which lets a regression through on purpose."
        yield Observation("accepting", "warning", message, "Add the accept workflow that `kernelbot init` writes.")


def _of_the_inputs(step: ActionStep, root: Path) -> Iterator[Observation]:
    for name in (name for name in step.given if name not in _INPUTS):
        nearest = "".join(f"Did you mean `{each}`?" for each in difflib.get_close_matches(name, _INPUTS, 1))
        yield Observation("inputs", "warning", f"The action ignores `{name}` in {step.place}.", nearest or "Remove it.")
    try:
        inputs = inputs_of(step, root)
    except BadSettings as error:
        yield Observation("inputs", "problem", f"In {step.place}: {error}")
        return
    if step.builds and inputs.wheels and not (step.runs_at_github or Path(inputs.wheels).is_dir()):
        message = f"{inputs.wheels}, the workflow's `wheels`, is not on this machine."
        yield Observation("inputs", "problem", message, "If this is the runner, fill it or correct its path.")


def _of_the_action(steps: Sequence[ActionStep]) -> Iterator[Observation]:
    actions = list(dict.fromkeys(step.action for step in steps))
    fix = "Run `kernelbot init --action OWNER/REPO@REF` with the repository that you have kernelbot from."
    if placeholder := next(filter(is_placeholder, actions), None):
        message = f"`{placeholder}` is a placeholder: it would run the code of whoever owns that name."
        yield Observation("action", "problem", message, fix)
    elif unpinned := next((action for action in actions if "@" not in action and not action.startswith("./")), None):
        yield Observation("action", "problem", f"`{unpinned}` names no tag, branch or commit.", fix)
    elif len(actions) > 1:
        yield Observation("action", "warning", f"The jobs run different copies: {', '.join(actions)}.", fix)
    elif actions:
        yield Observation("action", "ok", actions[0])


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
    _Need("pull-requests", "write", ("all", "publish"), "warning", "it cannot comment"),
    _Need("pull-requests", "write", ("accept",), "warning", "an acceptance ends when GitHub deletes its check"),
    _Need("contents", "read", (*_WRITERS, "build"), "warning", "it cannot read a private repository"),
)
# Once a check has a commit status, every job that changes the one must change the other.
_OF_THE_STATUS = _Need(
    "statuses", "write", _WRITERS, "problem", "it cannot write the commit status that `status` asks for"
)


def _examine_permissions(steps: Sequence[ActionStep]) -> Iterator[Observation]:
    has_status = any(step.given.get("status", "").strip().lower() == "true" for step in steps)
    for step in steps:
        # A token of the project's own has rights that no workflow shows, and the service does its own writing.
        if "token" not in step.given and step.given.get("publisher") != "service":
            needs = (*_NEEDS, _OF_THE_STATUS) if has_status else _NEEDS
            yield from _lacking(step, [need for need in needs if _applies(need, step)])


def _applies(need: _Need, step: ActionStep) -> bool:
    is_silent = need.scope == "pull-requests" and step.given.get("comment") == "never" and "accept" not in need.modes
    return not is_silent and any(mode in need.modes for mode in step.modes)


def _lacking(step: ActionStep, needs: Sequence[_Need]) -> Iterator[Observation]:
    if step.permissions is None:
        if writes := ", ".join(f"`{need.scope}: write`" for need in needs if need.level == "write"):
            message = f"No `permissions` are set for {step.place}, and by default a token may only read."
            yield Observation("permissions", "warning", message, f"Give the job {writes}, and `contents: read`.")
        return
    for need in needs:
        if _granted(step, need.scope) not in (need.level, "write"):
            message = f"Without `{need.scope}: {need.level}` for {step.place}, {need.otherwise}."
            yield Observation("permissions", need.state, message, "Add that to the job's `permissions`.")


def _granted(step: ActionStep, scope: str) -> object:
    given = step.permissions
    return given.get(scope) if isinstance(given, dict) else str(given).removesuffix("-all")
