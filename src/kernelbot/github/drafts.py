"""A check run as it should be, and the requests that say so."""

import hashlib
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
from msgspec import Struct, structs

from kernelbot.github.news import News, plainer
from kernelbot.github.state import State, hide, with_at_most
from kernelbot.model.result import Verdict
from kernelbot.report.annotations import Annotation

CONCLUSIONS: dict[Verdict, str] = {"pass": "success", "warn": "neutral", "fail": "failure", "error": "failure"}
ID_PREFIX = "kernelbot-"
_MOST_ANNOTATIONS = 50  # For one request. A second would append, and could not be repeated safely.

Body = dict[str, object]


class Button(NamedTuple):
    label: str
    description: str
    identifier: str
    verdicts: tuple[Verdict, ...]  # The check shows it for these.


class Draft(Struct, frozen=True):
    state: State
    news: News | None  # None is in progress.
    details_url: str | None
    buttons: tuple[Button, ...]

    @property
    def external_id(self) -> str:
        """Equal for equal drafts, so a write whose answer was lost is found again, and nothing is written twice."""
        timeless = structs.replace(self, state=structs.replace(self.state, finished=None))
        return ID_PREFIX + hashlib.sha256(msgspec.json.encode(timeless)).hexdigest()[:32]


def bodies(name: str, draft: Draft) -> Iterator[Body]:
    """The whole draft, and then ever plainer ones for when GitHub rejects it. All have its conclusion and its id."""
    same, last = {"name": name, "external_id": draft.external_id}, None
    for each in _plainer_and_plainer(draft):
        if each != last:
            yield same | _body(last := each)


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
