"""What each step of a workflow's job has at hand."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from github import Auth
from msgspec import structs

from kernelbot.github import advice, guide, job, repository
from kernelbot.github.client import Client, connect
from kernelbot.github.errors import GitHubError
from kernelbot.github.events import Event, read_event
from kernelbot.github.publishing import Options, Published
from kernelbot.github.target import Target
from kernelbot.model.errors import BadSettings
from kernelbot.model.settings import CommentMode
from kernelbot.report.links import Links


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
        how_to_accept = advice.on_accepting(self.client, target, private=self.event.private)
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
        guide=guide.of_job(environ, event.server_url),
    )
