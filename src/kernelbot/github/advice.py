"""How a regression can be accepted in this repository. That depends on the workflows of its default branch."""

import re
from collections.abc import Iterator

import msgspec
import yaml
from msgspec import Struct, field

from kernelbot.github import repository
from kernelbot.github.client import Client
from kernelbot.github.errors import GitHubError
from kernelbot.github.target import Target
from kernelbot.report.next_steps import BY_LABEL, FROM_THE_QUEUE, HOW_TO_ACCEPT, by_comment, how_to_accept

_NO_WORKFLOW = "Neither works until the default branch has the workflows that `kernelbot init` writes."
_OUTDATED = (
    "The label needs `pull_request_target` here, which a public repository refuses by default. "
    "To do without it, delete kernelbot's workflows and run `kernelbot init`."
)
_LABEL_EVENTS = {"workflow_run", "pull_request", "pull_request_target"}


class _Inputs(Struct):
    mode: object = ""


class _Step(Struct):
    inputs: _Inputs = field(name="with", default_factory=_Inputs)


class _Job(Struct):
    steps: list[_Step] = []
    uses: str = ""  # A reusable workflow.

    @property
    def may_accept(self) -> bool:
        calls_ours = re.search("kernelbot|accept", self.uses, re.IGNORECASE)
        return bool(calls_ours) or any("accept" in str(step.inputs.mode) for step in self.steps)


class _Workflow(Struct):
    on: str | list[str] | dict[str, object]
    jobs: dict[str, _Job]


def on_accepting(client: Client, target: Target, *, private: bool) -> str:
    if target.queued:
        return FROM_THE_QUEUE
    head = target.commit if target.pull else None
    try:
        events = {event for text in repository.workflows(client) for event in _accepting_events(text)}
    except GitHubError:
        return how_to_accept(head)
    if "issue_comment" in events:
        return how_to_accept(head) if events & _LABEL_EVENTS else HOW_TO_ACCEPT.format(by_comment(head))
    if not events & _LABEL_EVENTS:
        return f"{how_to_accept(head)} {_NO_WORKFLOW}"
    is_refused = events & _LABEL_EVENTS == {"pull_request_target"} and not private
    return HOW_TO_ACCEPT.format(BY_LABEL) + (f" {_OUTDATED}" if is_refused else "")


def _accepting_events(text: str) -> Iterator[str]:
    """The events of a workflow that has a job with `mode: accept`."""
    try:
        workflow = msgspec.convert(yaml.load(text, yaml.BaseLoader), _Workflow)
    except (yaml.YAMLError, msgspec.ValidationError):
        return  # GitHub does not run it either.
    if any(job.may_accept for job in workflow.jobs.values()):
        yield from [workflow.on] if isinstance(workflow.on, str) else workflow.on
