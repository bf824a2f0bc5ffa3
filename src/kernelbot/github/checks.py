"""The check runs on a commit: how they should be, and the requests that read and write them."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
from msgspec import Struct, structs

from kernelbot.github import repository
from kernelbot.github.client import ACTIONS_LOGIN, Client
from kernelbot.github.errors import Forbidden, NotFound, Rejected
from kernelbot.github.news import News, plainer
from kernelbot.github.payloads import CheckOutput, CheckRun
from kernelbot.github.state import CheckState, hide, recover, with_at_most
from kernelbot.github.target import CHECK_NAME, Target
from kernelbot.model.result import Verdict
from kernelbot.report.annotations import Annotation

CONCLUSIONS: dict[Verdict, str] = {"pass": "success", "warn": "neutral", "fail": "failure", "error": "failure"}
ID_PREFIX = "kernelbot-"
_MOST_ANNOTATIONS = 50  # For one request. A second would append, and could not be repeated safely.

Body = dict[str, object]

_log = logging.getLogger(__name__)


class Button(NamedTuple):
    label: str
    description: str
    identifier: str
    verdicts: tuple[Verdict, ...]  # The check shows it for these.


class Draft(Struct, frozen=True):
    state: CheckState
    news: News | None  # None is in progress.
    details_url: str | None
    buttons: tuple[Button, ...]

    @property
    def external_id(self) -> str:
        """Equal for equal drafts, so a write whose answer was lost is found again, and nothing is written twice."""
        timeless = structs.replace(self, state=structs.replace(self.state, finished=None))
        return ID_PREFIX + hashlib.sha256(msgspec.json.encode(timeless)).hexdigest()[:32]


class Check(NamedTuple):
    """A check run of ours, as GitHub holds it."""

    run: CheckRun
    state: CheckState

    @property
    def key(self) -> str:
        return key_of(self.run.name)

    @property
    def url(self) -> str:
        return self.run.html_url or ""

    @property
    def output(self) -> CheckOutput:
        return self.run.output or CheckOutput()


def bodies(name: str, draft: Draft) -> Iterator[Body]:
    """The whole draft, and then ever plainer ones for when GitHub rejects it. All have its conclusion and its id."""
    same, last = {"name": name, "external_id": draft.external_id}, None
    for each in _plainer_and_plainer(draft):
        if each != last:
            yield same | _body(last := each)


def key_of(check_name: str) -> str:
    return check_name.removeprefix(CHECK_NAME).removeprefix(" / ")


def latest(client: Client, target: Target) -> Check | None:
    return _latest(client, target.commit, check_name=target.check_name).get(target.check_name)


def of_every_key(client: Client, commit: str) -> list[Check]:
    return list(_latest(client, commit).values())


def on_past_heads(client: Client, number: int, check_name: str) -> Iterator[list[CheckState]]:
    """What our checks of that name hold on each commit of a pull request, newest first."""
    for head in repository.past_heads(client, number, check_name):
        yield [_check(run).state for run in head.check_runs if _is_ours(client, run)]


def written_by_a_workflow(client: Client, commit: str) -> bool:
    runs = client.pages(f"commits/{commit}/check-runs", CheckRun, "check_runs")
    return any(_is_marked(run) and run.app and f"{run.app.slug}[bot]" == ACTIONS_LOGIN for run in runs)


def left_to_an_app(client: Client, commit: str) -> bool:
    """The service writes this commit's checks, and hears the same comments and labels as a workflow."""
    runs = [run for run in client.pages(f"commits/{commit}/check-runs", CheckRun, "check_runs") if _is_marked(run)]
    return bool(runs) and not any(_is_ours(client, run) for run in runs)


def write(client: Client, target: Target, decide: Callable[[Check | None], Draft | None]) -> tuple[Check | None, bool]:
    """Write what `decide` makes of the latest check, if anything. Gives the check that stands, and if it is that."""

    def step() -> tuple[Check | None, bool]:
        check = latest(client, target)
        draft = decide(check)
        if draft is None:
            return check, False
        if check and check.run.external_id == draft.external_id:
            return check, True
        run = _send(client, target, check, draft)
        if run.app and run.app.slug:
            client.login = client.login or f"{run.app.slug}[bot]"
        return Check(run, draft.state), True

    return client.persist(step)


def _plainer_and_plainer(draft: Draft) -> Iterator[Draft]:
    yield draft
    news, state = draft.news, draft.state
    if news is None:
        yield Draft(state, None, None, ())
        yield Draft(with_at_most(0, state), None, None, ())
        return
    news = structs.replace(news, annotations=())
    yield structs.replace(draft, news=news)
    yield Draft(state, news, None, ())
    news = plainer(news, draft.details_url)
    if state.summary:
        state = structs.replace(state, summary=plainer(News("fail", state.title, ""), draft.details_url).summary)
    yield Draft(state, news, None, ())
    title = f"The verdict is {news.verdict}"
    bare = plainer(structs.replace(news, title=title), None)
    yield Draft(structs.replace(with_at_most(0, state), summary="", owed=()), bare, None, ())


def _body(draft: Draft) -> Body:
    body: Body = {"details_url": draft.details_url} if draft.details_url else {}
    text = hide(draft.state)
    if not (news := draft.news):
        summary = "The report follows when base and head are built."
        return body | {
            "status": "in_progress",
            "output": {"title": "Comparing GPU kernels", "summary": summary, "text": text},
        }
    if draft.buttons:
        shown = [button for button in draft.buttons if news.verdict in button.verdicts]
        body["actions"] = [{name: getattr(it, name) for name in ("label", "description", "identifier")} for it in shown]
    notes = [_annotation(note) for note in news.annotations[:_MOST_ANNOTATIONS]]
    return body | {
        "status": "completed",
        "conclusion": "action_required" if news.waiting else CONCLUSIONS[news.verdict],
        "completed_at": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "output": {"title": news.title, "summary": news.summary, "text": text, "annotations": notes},
    }


def _annotation(note: Annotation) -> Body:
    return {
        "path": note.file,
        "start_line": note.line,
        "end_line": note.line,
        "annotation_level": note.level,
        "title": note.title,
        "message": note.message,
    }


def _latest(client: Client, commit: str, **filters: str) -> dict[str, Check]:
    runs = client.pages(f"commits/{commit}/check-runs", CheckRun, "check_runs", filter="all", **filters)
    newest = {run.name: run for run in sorted(runs, key=lambda run: run.id) if _is_ours(client, run)}
    return {name: _check(run) for name, run in newest.items()}


def _check(run: CheckRun) -> Check:
    return Check(run, recover(run.output.text if run.output else None))


def _is_ours(client: Client, run: CheckRun) -> bool:
    return _is_marked(run) and (run.app is None or client.is_me(f"{run.app.slug}[bot]"))


def _is_marked(run: CheckRun) -> bool:
    return (run.external_id or "").startswith(ID_PREFIX)


def _send(client: Client, target: Target, check: Check | None, draft: Draft) -> CheckRun:
    """GitHub neither reopens a completed run nor drops its annotations, but goes by the newest run of a name."""
    if check and (not check.run.completed or (draft.news and not check.output.annotations_count)):
        # GitHub has been seen to refuse a workflow's token that changes a run which it did not create.
        with suppress(Forbidden, NotFound, Rejected):
            return _first_taken(client, "PATCH", f"check-runs/{check.run.id}", bodies(target.check_name, draft))
    on_commit = (body | {"head_sha": target.commit} for body in bodies(target.check_name, draft))
    return _first_taken(client, "POST", "check-runs", on_commit)


def _first_taken(client: Client, verb: str, path: str, offers: Iterable[Body]) -> CheckRun:
    rejections = []
    for body in offers:
        try:
            run = client.send(verb, path, CheckRun, body)
        except Rejected as error:
            rejections.append(error)
            continue
        if rejections:
            _log.warning("The check is plainer than usual. %s", rejections[-1])
        return run
    raise rejections[-1]
