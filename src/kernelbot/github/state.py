"""What a check run remembers, hidden in its text. It outlives the comment and the artifact."""

import base64
import re
from datetime import datetime

import msgspec
import zstandard
from msgspec import Struct, structs

from kernelbot.github.target import Attempt
from kernelbot.model.result import Acceptance, Figure, Verdict

MAX_BYTES = 60_000
MAX_FIGURES = 4000
MAX_SUMMARY_BYTES = 20_000

# The number is the format. State of another format counts as none, which can only lose an acceptance.
_TEXT = "kernelbot keeps its record of this result here.\n\n<!-- kernelbot-state 1 {} -->"
_HIDDEN = re.compile(r"<!-- kernelbot-state 1 ([A-Za-z0-9+/=]+) -->")


class State(Struct, frozen=True, omit_defaults=True):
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


def hide(state: State) -> str:
    """The check's text. Figures that do not fit are dropped, so they fail again on the next commit."""
    limit = MAX_FIGURES
    while True:
        packed = zstandard.compress(msgspec.json.encode(with_at_most(limit, state)), 9)
        text = _TEXT.format(base64.b64encode(packed).decode())
        if len(text) <= MAX_BYTES or not limit:
            return text
        limit = limit * 3 // 4


def recover(text: str | None) -> State:
    match = _HIDDEN.search(text or "")
    try:
        return msgspec.json.decode(zstandard.decompress(base64.b64decode(match[1])), type=State) if match else State()
    except (ValueError, zstandard.ZstdError, msgspec.DecodeError):
        return State()


def with_at_most(limit: int, state: State) -> State:
    acceptance = state.acceptance and structs.replace(state.acceptance, figures=state.acceptance.figures[:limit])
    return structs.replace(state, figures=state.figures[:limit], acceptance=acceptance)
