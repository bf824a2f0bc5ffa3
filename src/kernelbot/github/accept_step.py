"""The step of a workflow's job that acts on a comment or the label. It builds nothing, and reads no artifact."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from msgspec import structs

from kernelbot.github import accepting, checks, commands, job, repository, runs, standing
from kernelbot.github.errors import GitHubError, Refused
from kernelbot.github.events import Remark
from kernelbot.github.payloads import Label, PullRequest, WorkflowRun
from kernelbot.github.publishing import Options, Published, Unpublished
from kernelbot.github.session import Session
from kernelbot.github.target import Target
from kernelbot.github.workflows import ACCEPTING_EVENTS
from kernelbot.model.errors import BadSettings
from kernelbot.report.outline import ACCEPT_LABEL
from kernelbot.settings.schema import CommentMode

_HELP = "The command is `/kernelbot accept [COMMIT] REASON`. To build again, re-run the workflow."


def accept(environ: Mapping[str, str], key: str = "", comment: CommentMode | None = None, status: bool = False) -> None:
    session = Session.of(environ, comment, status)
    event = session.event
    if event.name not in ACCEPTING_EVENTS:
        raise BadSettings(
            f"kernelbot accepts only under `issue_comment` and `workflow_run`, and this job runs on `{event.name}`. "
            "Replace its workflow with the two that `kernelbot init` writes for accepting."
        )
    done: Iterable[Published]
    if event.remark:
        done = _obey(session, event.remark, key)
    elif event.workflow_run:
        done = _follow_run(session, event.workflow_run, key)
    else:
        done = []  # An edited comment, or one on an issue.
    for published in done:
        session.tell(published)


def _obey(session: Session, remark: Remark, key: str) -> list[Published]:
    client = session.client
    if not (words := commands.parse(remark.body)):
        return []
    if not repository.can_write(client, remark.by):  # No answer, so that not just anyone can make us comment.
        job.log("notice", f"The command is ignored, since {remark.by} has no write access.")
        return []
    pull = repository.pull_request(client, remark.pull)
    if checks.left_to_an_app(client, pull.head.sha):
        return []
    target = Target(pull.head.sha, pull.number).with_key(key)
    with _answering(session, target, f"comment {remark.id}", remark.by):
        if words.verb != "accept":
            raise Refused(_HELP)
        if pull.state != "open":
            raise Refused(commands.CLOSED)
        if not words.argument:
            raise Refused(commands.NO_REASON)
        reason = commands.reason(client, pull, words.argument) or None
        done = accepting.accept(client, target, remark.by, remark.at, reason, _options(session, pull.base.ref, target))
        if not done and not key:  # With a key, the command may be meant for another.
            raise Refused(commands.NOTHING_FAILS.format(target.commit[:7]))
    return done


def _follow_run(session: Session, run: WorkflowRun, key: str) -> Iterator[Published]:
    """A fork decides what its run does, and when. So that run only says where to look, and GitHub says the rest."""
    problems: list[Exception] = []
    for pull in runs.pull_requests_of(session.client, run):
        try:
            yield from _follow_label(session, pull, key)
        except (Refused, GitHubError) as problem:  # The label may have changed on the branch's next pull request.
            problems.append(problem)
    if problems:
        raise problems[0]


def _follow_label(session: Session, pull: PullRequest, key: str) -> list[Published]:
    client, target = session.client, Target(pull.head.sha, pull.number).with_key(key)
    events = repository.label_events(client, pull.number, ACCEPT_LABEL)
    if not events or checks.left_to_an_app(client, target.commit):
        return []
    options = _options(session, pull.base.ref, target)
    last = max(events, key=lambda event: (event.created_at, event.id))
    by = last.actor.login if last.actor else "ghost"  # As GitHub shows a deleted account.
    with _answering(session, target, f"label {last.id}", by):
        done = accepting.withdraw(client, target, options)
    is_on = last.event == "labeled" and Label(ACCEPT_LABEL) in pull.labels
    if not is_on or standing.is_spent(client, target, last.created_at):
        return done
    accepting.require_write_access(client, by)  # No answer, as for a comment.
    with _answering(session, target, f"label {last.id}", by):
        return [*done, *accepting.accept(client, target, by, f"{last.created_at:%Y-%m-%dT%H:%M:%SZ}", None, options)]


def _options(session: Session, base_ref: str | None, target: Target) -> Options:
    """Each check keeps its link to the run that built it."""
    return structs.replace(session.options(session.comment_mode(base_ref, target)), details_url=None)


@contextmanager
def _answering(session: Session, target: Target, question: str, by: str) -> Iterator[None]:
    """This job runs on the default branch, so its failure does not show on the pull request."""
    try:
        yield
    except (Refused, Unpublished) as problem:
        if target.pull:
            with suppress(GitHubError):
                commands.answer(session.client, target.pull, f"{question} {target.key}".strip(), by, problem)
        raise
