"""What a job can tell without a token: its summary, its outputs and annotations in its log."""

from collections.abc import Mapping
from pathlib import Path

from kernelbot.github.news import News
from kernelbot.model.errors import BadSettings

_MESSAGE_ESCAPES = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | {":": "%3A", ",": "%2C"}


def write(environ: Mapping[str, str], news: News, check_url: str | None = None, comment_url: str | None = None) -> None:
    outputs = {
        "verdict": news.verdict,
        "base-kernels": news.kernel_count.base,
        "head-kernels": news.kernel_count.head,
        "regressed": news.regressed,
        "comment-url": comment_url,
        "check-url": check_url,
    }
    lines = (f"{name}={'' if value is None else value}\n" for name, value in outputs.items())
    _append(environ, "GITHUB_OUTPUT", "".join(lines))
    _append(environ, "GITHUB_STEP_SUMMARY", news.summary + "\n")
    if check_url is None:  # Otherwise the check carries them, and the diff would show each twice.
        _annotate(news)


def log(level: str, message: str, **properties: object) -> None:
    """`level` is notice, warning or error."""
    settings = ",".join(f"{name}={_escaped(str(value), _PROPERTY_ESCAPES)}" for name, value in properties.items())
    print(f"::{level} {settings}".rstrip() + f"::{_escaped(message, _MESSAGE_ESCAPES)}", flush=True)


def _annotate(news: News) -> None:
    if news.verdict != "pass":
        log("warning" if news.verdict == "warn" else "error", news.title, title="kernelbot")
    for note in news.annotations:
        level = "error" if note.level == "failure" else note.level
        log(level, note.message, file=note.file, line=note.line, title=note.title)


def _escaped(text: str, escapes: dict[str, str]) -> str:
    return text.translate(str.maketrans(escapes))


def _append(environ: Mapping[str, str], variable: str, text: str) -> None:
    if not environ.get(variable):
        return
    try:
        with Path(environ[variable]).open("a", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise BadSettings(f"{environ[variable]} cannot be written: {error.strerror}. Check {variable}.") from error
