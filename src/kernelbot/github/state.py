"""What kernelbot remembers on GitHub, as hidden text: a result in its check run, and an acceptance in the comment."""

import base64
import re
from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

import msgspec
import zstandard
from msgspec import Struct, structs

from kernelbot.github.target import Attempt
from kernelbot.model.result import Acceptance, Figure, Verdict

T = TypeVar("T")

MAX_BYTES = 60_000
MAX_FIGURES = 4000
MAX_SUMMARY_BYTES = 20_000
_MAX_ACCEPTANCE_BYTES = 38_000  # In a comment, beside a summary and the figures in words.
_MAX_UNPACKED_BYTES = 64 << 20

# The number is the format. Text of another format counts as none, which can only lose an acceptance.
_STATE = "kernelbot-state 1"
_ACCEPTANCE = "kernelbot-acceptance 1"
_NOTE = "kernelbot keeps its record of this result here.\n\n"


class CheckState(Struct, frozen=True, omit_defaults=True):
    run: Attempt | None = None
    pull: int | None = None
    relayed: bool = False  # Published from the run's artifact, not by the run itself.
    finished: datetime | None = None
    verdict: Verdict | None = None  # Before any acceptance.
    # For the verdict `fail`: what accepting it would cover, and the report without any acceptance.
    figures: tuple[Figure, ...] = ()
    title: str = ""
    summary: str = ""
    acceptance: Acceptance | None = None
    owed: tuple[str, ...] = ()  # The figures in words, as lines of Markdown.
    status: bool = False  # A commit status repeats the check, so whoever changes one must change the other.


def hide(state: CheckState) -> str:
    """The check's text."""
    return _NOTE + _hidden(_STATE, lambda limit: with_at_most(limit, state), MAX_BYTES - len(_NOTE))


def recover(text: str | None) -> CheckState:
    return _recovered(_STATE, text or "", CheckState) or CheckState()


def hide_acceptance(acceptance: Acceptance) -> str:
    return _hidden(_ACCEPTANCE, lambda limit: _shortened(limit, acceptance), _MAX_ACCEPTANCE_BYTES)


def recover_acceptance(text: str) -> Acceptance | None:
    return _recovered(_ACCEPTANCE, text, Acceptance)


def with_at_most(limit: int, state: CheckState) -> CheckState:
    acceptance = state.acceptance and _shortened(limit, state.acceptance)
    return structs.replace(state, figures=state.figures[:limit], acceptance=acceptance)


def _shortened(limit: int, acceptance: Acceptance) -> Acceptance:
    return structs.replace(acceptance, figures=acceptance.figures[:limit])


def _hidden(label: str, with_figures: Callable[[int], Struct], room: int) -> str:
    """Figures that do not fit are dropped, so they fail again on the next commit."""
    limit = MAX_FIGURES
    while True:
        packed = zstandard.compress(msgspec.json.encode(with_figures(limit)), 9)
        text = f"<!-- {label} {base64.b64encode(packed).decode()} -->"
        if len(text) <= room or not limit:
            return text
        limit = limit * 3 // 4


def _recovered(label: str, text: str, kind: type[T]) -> T | None:
    if not (match := re.search(f"<!-- {label} ([A-Za-z0-9+/=]+) -->", text)):
        return None
    try:
        unpacking = zstandard.ZstdDecompressor().stream_reader(base64.b64decode(match[1]))
        return msgspec.json.decode(unpacking.read(_MAX_UNPACKED_BYTES), type=kind)
    except (ValueError, zstandard.ZstdError, msgspec.DecodeError):
        return None
