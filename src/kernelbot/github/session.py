"""What each step of a workflow's job has at hand."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Self
from urllib.parse import quote

from github import Auth
from msgspec import structs

from kernelbot.git import origin
from kernelbot.github import job, repository
from kernelbot.github.client import Client, connect
from kernelbot.github.errors import GitHubError
from kernelbot.github.events import Event, read_event
from kernelbot.github.publishing import Options, Published
from kernelbot.github.target import Target
from kernelbot.github.workflows import ACCEPTING_EVENTS
from kernelbot.model.errors import BadSettings
from kernelbot.report.links import Links
from kernelbot.report.outline import BY_LABEL, FROM_THE_QUEUE, GUIDE_PAGE, HOW_TO_ACCEPT, by_comment, how_to_accept
from kernelbot.settings.schema import CommentMode

_NO_WORKFLOW = "That works only once the default branch has the workflows that `kernelbot init` writes."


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
        return Options(comment, links, links.run, relayed=relayed, status=self.status)

    def options_for_a_result(self, target: Target, comment: CommentMode) -> Options:
        return structs.replace(self.options(comment), links=self.links_for_a_result(target))

    def links_for_a_result(self, target: Target) -> Links:
        return links_of(self.environ, self.event)._replace(how_to_accept=self._how_to_accept(target))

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

    def _how_to_accept(self, target: Target) -> str:
        """That depends on the workflows of the default branch."""
        if target.queued:
            return FROM_THE_QUEUE
        try:
            heard = {event for each in repository.workflows(self.client) if each.may_accept for event in each.events}
        except GitHubError:
            heard = set(ACCEPTING_EVENTS)
        head = target.commit if target.pull else None
        # On a fork's pull request, the run that a label starts may wait for approval.
        advice = HOW_TO_ACCEPT.format(by_comment(head)) if self.event.from_fork else how_to_accept(head)
        if "issue_comment" in heard:
            return advice if "workflow_run" in heard else HOW_TO_ACCEPT.format(by_comment(head))
        return HOW_TO_ACCEPT.format(BY_LABEL) if "workflow_run" in heard else f"{advice} {_NO_WORKFLOW}"


def links_of(environ: Mapping[str, str], event: Event) -> Links:
    return Links(
        repository=f"{event.server_url}/{event.repository}",
        run=event.workflow_run.html_url if event.workflow_run else event.run_url,
        guide=_guide(environ, event.server_url),
    )


def _guide(environ: Mapping[str, str], server_url: str) -> str | None:
    """The guide to a red check is where this kernelbot came from, which action.yml tells unless it is a local one."""
    repository, ref = environ.get("KERNELBOT_ACTION_REPOSITORY"), environ.get("KERNELBOT_ACTION_REF")
    if not (repository and ref):
        return _installed_guide()
    # Inside another composite action the runner gives that one's name, but still unpacks ours under our own.
    _, is_unpacked, folder = environ.get("KERNELBOT_SOURCE", "").rpartition("/_actions/")
    if is_unpacked and folder.rstrip("/").lower() != f"{repository}/{ref}".lower():
        return None
    return f"{server_url}/{repository}/blob/{quote(ref)}/{GUIDE_PAGE}"


@cache
def _installed_guide() -> str | None:
    source = origin.installed_from()
    return source.page(GUIDE_PAGE) if source else None
