"""The life of a check: started, then concluded with a result or without one. Each step is safe to repeat."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from msgspec import Struct, structs

from kernelbot.compare.acceptance import accept, figures
from kernelbot.github import checks, comments, news, repository, standing, statuses
from kernelbot.github.checks import Button, Check, Draft
from kernelbot.github.client import Client
from kernelbot.github.errors import Forbidden, GitHubError, Rejected, StatusBehind, WrongCommit
from kernelbot.github.news import News, lines
from kernelbot.github.state import MAX_SUMMARY_BYTES, CheckState
from kernelbot.github.target import Target
from kernelbot.model.errors import KernelbotError
from kernelbot.model.result import EXIT_CODES, Acceptance, Result
from kernelbot.report import headline
from kernelbot.report.links import Links
from kernelbot.report.markdown import markdown
from kernelbot.settings.schema import CommentMode

_log = logging.getLogger(__name__)


class Options(Struct, frozen=True):
    comment: CommentMode = "always"
    links: Links = Links()
    details_url: str | None = None
    buttons: tuple[Button, ...] = ()
    relayed: bool = False  # The result comes from a finished run's artifact.
    status: bool = False  # A commit status repeats the check.


class Published(Struct, frozen=True):
    news: News
    target: Target
    check_url: str | None = None
    comment_url: str | None = None
    superseded: bool = False  # The check was left as it stood, for it has a result or belongs to a later run.
    result: Result | None = None  # As published, with any acceptance.
    problem: KernelbotError | None = None  # Why there was no result.

    @property
    def exit_code(self) -> int:
        """Where there is no check, the job has to be the gate."""
        return EXIT_CODES[self.news.verdict] if self.check_url is None else 0


class Unpublished(GitHubError):
    """The check, its status or the comment was not written. `partly` is what there was to say, and what got through."""

    def __init__(self, cause: GitHubError, partly: Published) -> None:
        super().__init__(str(cause))
        self.cause, self.partly = cause, partly


def start(client: Client, target: Target, options: Options) -> None:
    """Show the check as in progress, in place of whatever an earlier run concluded."""

    def decide(check: Check | None) -> CheckState | None:
        run, other = target.run, check.state.run if check else None
        # Someone who runs an old workflow again means it. A first attempt that comes late was overtaken.
        if run and other and other >= run and (other.id == run.id or run.attempt == 1):
            return None
        return _state(target, options, check, CheckState())

    check, written = _write_check(client, target, None, options, decide)
    _write_status(client, target, options, check, written)


def publish(client: Client, target: Target, result: Result, options: Options) -> Published:
    """Conclude the check with a result. One of another commit raises WrongCommit, and nothing is written."""
    result = news.believable(result)
    _require_commit(client, target, result)
    record = CheckState(verdict=result.verdict, finished=_now())
    if result.verdict == "fail":
        record = structs.replace(
            record,
            figures=figures(result),
            owed=lines(result),
            title=headline.title(result),
            summary=markdown(result, options.links, MAX_SUMMARY_BYTES),
            acceptance=_acceptance(client, target),
        )
    if record.acceptance:
        result = accept(result, record.acceptance)

    def decide(check: Check | None) -> CheckState | None:
        return None if check and _is_later(check.state, target) else _state(target, options, check, record)

    told = news.of_result(result, options.links, record.acceptance)
    published = deliver(client, target, told, options, decide, record.acceptance)
    return structs.replace(published, result=result)


def settle(client: Client, target: Target, obtain: Callable[[], Result], options: Options) -> Published:
    """End the check one way or the other: with the result that `obtain` gives, or with the reason why it gave none."""
    try:
        return publish(client, target, obtain(), options)
    except Unpublished:
        raise
    except KernelbotError as error:
        if isinstance(error, WrongCommit):  # It has no say over what this commit already shows.
            target, options = structs.replace(target, run=None), structs.replace(options, comment="never")
        return structs.replace(conclude(client, target, str(error), options), problem=error)
    except Exception as error:
        conclude(client, target, f"kernelbot failed on this result with `{type(error).__name__}`.", options)
        raise


def conclude(client: Client, target: Target, reason: str, options: Options, *, waiting: bool = False) -> Published:
    """Fail the check for want of a result, unless this run gave one after all. `reason` is in plain sentences.

    With `waiting`, it blocks as a check that needs someone's approval.
    """
    record = CheckState(verdict="error", finished=_now())
    failure = news.awaiting_approval(reason) if waiting else news.unmeasured(reason, options.links)

    def decide(check: Check | None) -> CheckState | None:
        if check and (_is_later(check.state, target) or _has_result_of(check, target)):
            return None
        return _state(target, options, check, record)

    return deliver(client, target, failure, options, decide)


def deliver(
    client: Client,
    target: Target,
    told: News,
    options: Options,
    decide: Callable[[Check | None], CheckState | None],
    acceptance: Acceptance | None = None,
) -> Published:
    """Write the check, its status and the comment. `decide` gives the state to keep, or None to change nothing.

    `acceptance` is the one that stands.
    """
    published, refusals = Published(told, target), list[GitHubError]()
    try:
        # Each needs a permission of its own, so one can get through without the other.
        with _noting(refusals):
            check, written = _write_check(client, target, told, options, decide)
            published = Published(told, target, check.url if check else None, superseded=not written)
            _write_status(client, target, options, check, written)
        if options.comment != "never" and not published.superseded:
            with _noting(refusals):
                published = structs.replace(published, comment_url=_comment(client, published, options))
        if acceptance and published.check_url and not published.superseded:
            _record(client, target, acceptance)
    except GitHubError as error:
        raise Unpublished(error, published) from error
    if refusals:
        raise Unpublished(type(refusals[0])(" ".join(map(str, refusals))), published)
    return published


def _write_check(
    client: Client,
    target: Target,
    told: News | None,
    options: Options,
    decide: Callable[[Check | None], CheckState | None],
) -> tuple[Check | None, bool]:
    def draft(check: Check | None) -> Draft | None:
        if (state := decide(check)) is None:
            return None
        had_status = check is not None and check.state.status
        has_status = had_status or (options.status and not statuses.are_closed(client, target))
        return Draft(structs.replace(state, status=has_status), told, options.details_url, options.buttons)

    return checks.write(client, target, draft)


def _write_status(client: Client, target: Target, options: Options, check: Check | None, written: bool) -> None:
    if written and options.status:
        statuses.mirror(client, target, create=True)
    elif check:
        statuses.catch_up(client, target, check, create=options.status)


def _comment(client: Client, published: Published, options: Options) -> str | None:
    told, target = published.news, published.target
    create = options.comment == "always" or not told.quiet
    try:
        return comments.write(client, target, told.summary, create=create)
    except Rejected as error:  # The comment must not go on showing an earlier result.
        _log.warning("The comment is plainer than usual. %s", error)
        brief = news.plainer(told, published.check_url or options.details_url)
        return comments.write(client, target, brief.summary, create=create)


def _record(client: Client, target: Target, acceptance: Acceptance) -> None:
    try:
        comments.record(client, target, acceptance)
    except (Forbidden, Rejected) as error:  # A job that never comments may lack the permission.
        _log.warning("The acceptance lasts only until GitHub deletes its check. %s", error)


@contextmanager
def _noting(refusals: list[GitHubError]) -> Iterator[None]:
    try:
        yield
    except (Forbidden, Rejected, StatusBehind) as error:
        refusals.append(error)


def _require_commit(client: Client, target: Target, result: Result) -> None:
    built = result.head.commit
    if built is None or built in (target.commit, target.merge_commit):
        return
    # GitHub makes a new test merge whenever the base moves, and only the build's own event names the one it got.
    if target.pull is None or target.queued or repository.parents(client, built)[1:] != [target.commit]:
        raise WrongCommit(f"The result is for commit {built[:64]}, not for {target.commit}. Build that commit.")


def _acceptance(client: Client, target: Target) -> Acceptance | None:
    try:
        return standing.find(client, target)
    except GitHubError as error:
        _log.warning("Any earlier acceptance is left out, because it could not be looked up. %s", error)
        return None


def _state(target: Target, options: Options, check: Check | None, record: CheckState) -> CheckState:
    kept = check.state.acceptance if check and check.state.pull == target.pull else None
    return structs.replace(
        record, run=target.run, pull=target.pull, relayed=options.relayed, acceptance=record.acceptance or kept
    )


def _is_later(state: CheckState, target: Target) -> bool:
    return state.run is not None and target.run is not None and state.run > target.run


def _has_result_of(check: Check, target: Target) -> bool:
    if not check.run.completed:
        return False
    # Without a run to go by, a mistyped path must not replace a good result.
    return target.run is None or (check.state.run == target.run and check.state.verdict != "error")


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
