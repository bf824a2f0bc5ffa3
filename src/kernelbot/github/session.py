"""What each step of a workflow's job has at hand."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Self
from urllib.parse import quote

import msgspec
import yaml
from github import Auth
from msgspec import Struct, field, structs

from kernelbot.git import origin
from kernelbot.github import job, repository
from kernelbot.github.client import Client, connect
from kernelbot.github.errors import GitHubError
from kernelbot.github.events import Event, read_event
from kernelbot.github.publishing import Options, Published
from kernelbot.github.target import Target
from kernelbot.model.errors import BadSettings
from kernelbot.report.links import Links
from kernelbot.report.outline import BY_LABEL, FROM_THE_QUEUE, GUIDE_PAGE, HOW_TO_ACCEPT, by_comment, how_to_accept
from kernelbot.settings.schema import CommentMode

_NO_WORKFLOW = "Neither works until the default branch has the workflows that `kernelbot init` writes."
_OUTDATED = (
    "The label needs `pull_request_target` here, which a public repository refuses by default. "
    "To do without it, delete kernelbot's workflows and run `kernelbot init`."
)
_LABEL_EVENTS = {"workflow_run", "pull_request", "pull_request_target"}


@dataclass(frozen=True)
class Session:
    environ: Mapping[str, str]
    event: Event
    client: Client
    comment: CommentMode | None  # Overrides the setting.
    status: bool

    @classmethod
    def of(cls, environ: Mapping[str, str], comment: CommentMode | None = None, status: bool = False) -> Self:
        event = read_event(environ)
        token = environ.get("GITHUB_TOKEN", "").strip()
        if not token:
            raise BadSettings("GITHUB_TOKEN is not set. Add `GITHUB_TOKEN: ${{ github.token }}` to the step's `env:`.")
        return cls(environ, event, connect(event.api_url, Auth.Token(token), event.repository), comment, status)

    def options(self, comment: CommentMode = "always") -> Options:
        links = links_of(self.environ, self.event)
        relayed = self.event.workflow_run is not None
        return Options(comment, links, links.run, accept_by_command=True, relayed=relayed, status=self.status)

    def options_for_a_result(self, target: Target, comment: CommentMode) -> Options:
        return structs.replace(self.options(comment), links=self.links_for_a_result(target))

    def links_for_a_result(self, target: Target) -> Links:
        how_to_accept = on_accepting(self.client, target, private=self.event.private)
        return links_of(self.environ, self.event)._replace(how_to_accept=how_to_accept)

    def comment_mode(self, base_ref: str | None, target: Target) -> CommentMode:
        if self.comment or base_ref is None or target.queued:
            return self.comment or "always"
        try:
            return repository.settings(self.client, base_ref, target.commit).settings.comment
        except (GitHubError, BadSettings) as error:
            job.log("notice", f"The `comment` setting is left at its default. {error}")
            return "always"

    def tell(self, published: Published) -> None:
        job.write(self.environ, published.news, published.check_url, published.comment_url)
        if published.superseded:
            left = "The check is left as it stands: it has a result already, or a later run has taken it over."
            job.log("notice", left)


def links_of(environ: Mapping[str, str], event: Event) -> Links:
    return Links(
        repository=f"{event.server_url}/{event.repository}",
        run=event.workflow_run.html_url if event.workflow_run else event.run_url,
        guide=of_job(environ, event.server_url),
    )


def of_job(environ: Mapping[str, str], server_url: str) -> str | None:
    """action.yml sets the variables. They are empty for an action in the workspace."""
    repository, ref = environ.get("KERNELBOT_ACTION_REPOSITORY"), environ.get("KERNELBOT_ACTION_REF")
    if not (repository and ref):
        return of_install()
    # Inside another composite action the runner gives that one's name, but still unpacks ours under our own.
    _, is_unpacked, folder = environ.get("KERNELBOT_SOURCE", "").rpartition("/_actions/")
    if is_unpacked and folder.rstrip("/").lower() != f"{repository}/{ref}".lower():
        return None
    return f"{server_url}/{repository}/blob/{quote(ref)}/{GUIDE_PAGE}"


@cache
def of_install() -> str | None:
    source = origin.installed_from()
    return source.page(GUIDE_PAGE) if source else None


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
