"""Whether GitHub will start the workflows, and the action will take what they give it."""

import difflib
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import structs

from kernelbot.action.inputs import Inputs
from kernelbot.build.shell.environment import refuse_privileged_event
from kernelbot.github.target import CHECK_NAME
from kernelbot.model.errors import BadSettings, KernelbotError
from kernelbot.onboard.doctor import permissions
from kernelbot.onboard.doctor.build import inputs_of
from kernelbot.onboard.doctor.observation import Observation
from kernelbot.onboard.workflow_files import Step, Workflow, is_placeholder, texts

_INPUTS = ("token", *(field.encode_name for field in structs.fields(Inputs)))
_RENEW = "Delete kernelbot's workflows, run `kernelbot init`, and put back your own edits."


def examine(workflows: Sequence[Workflow], root: Path) -> Iterator[Observation]:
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
    yield from permissions.examine(steps)
    yield from _of_the_action(steps)


def _of_the_file(workflow: Workflow, others: Sequence[Workflow]) -> Iterator[Observation]:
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


def _of_the_events(step: Step) -> Iterator[Observation]:
    file, events = step.workflow.file, step.workflow.events
    if step.modes == ["accept"] and "pull_request_target" in events:
        message = f"{file} runs on `pull_request_target`, which a public repository refuses. There it accepts nothing."
        yield Observation("workflow", "warning", message, _RENEW)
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


def _of_accepting(steps: Sequence[Step]) -> Iterator[Observation]:
    """The service hears the comment itself."""
    if not steps or any(step.given.get("publisher") == "service" for step in steps):
        return
    heard = {event for step in steps if "accept" in step.modes for event in step.workflow.events}
    if not heard & {"issue_comment", "pull_request_target"}:
        message = "No workflow hears `/kernelbot accept`, which lets a regression through on purpose."
        yield Observation("accepting", "warning", message, "Add the accept workflow that `kernelbot init` writes.")


def _of_the_inputs(step: Step, root: Path) -> Iterator[Observation]:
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


def _of_the_action(steps: Sequence[Step]) -> Iterator[Observation]:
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
