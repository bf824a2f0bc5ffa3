"""The settings file that `kernelbot init` writes."""

import json
import re
from collections.abc import Sequence

import tomlkit
from tomlkit.exceptions import TOMLKitError

from kernelbot.settings.schema import Settings

UNTRIED = "# This is a guess that was never built. `kernelbot init --try` builds it, and finds the binaries."

_WIDTH = 120
# The keys that `init` proposes, each with what stands in a comment while it has no value.
_EXAMPLES = {
    "build": '"make"',
    "binaries": '["build/app"]',
    "compiler": '"amdflang"',
    "setup": '"module load rocm"',
    "run": '"./ci/short-case"',
}


def render(settings: Settings, build_file: str | None, *, is_a_guess: bool) -> str:
    remark = f"{UNTRIED}\n" if is_a_guess else ""
    return f"""\
# kernelbot's settings. `kernelbot doctor` checks them.
{remark}
# Runs at the top of a fresh checkout, and must build for the GPU.
{_line("build", settings.build)}

# What the build makes that holds kernels, as globs.
{_line("binaries", settings.binaries)}

# The GPU compiler that the build uses. A tiny link with it shows whether it takes the stabilizing flag.
{_line("compiler", settings.compiler)}

# Runs first, in the build's shell.
{_line("setup", settings.setup)}

# A short case for the runner's GPU. With it both builds are timed, and a kernel that got slower fails.
{_line("run", settings.run)}

# A change that touches none of these passes without a build.
# paths = ["src/", {_quoted(build_file or "Makefile")}]

# To see the reports for a week before they can fail a check:
# [policy]
# report-only = true
"""


def merged(text: str, settings: Settings, *, is_a_guess: bool) -> str | None:
    """The user's file with the keys that `init` has a value for. None if it is no TOML."""
    text, end = text.removeprefix("\ufeff"), "\r\n" if "\r\n" in text else "\n"
    try:
        document = tomlkit.parse(text if is_a_guess else as_tried(text))
    except TOMLKitError:
        return None
    lines = {key: _line(key, value).replace("\n", end) for key in _EXAMPLES if (value := getattr(settings, key))}
    for key, line in lines.items():
        if key in document and document[key] != (proposed := tomlkit.parse(line).item(key)):
            document[key] = proposed
    text = document.as_string()
    for key in reversed([key for key in lines if key not in document]):
        # A key belongs to the table above it, so it goes in the place of its example only above them all.
        example = _however_saved(_line(key, None)).search(re.split(r"(?m)^\s*\[", text)[0])
        start, stop = example.span() if example else (0, 0)
        text = text[:start] + lines[key] + end + text[stop:]
    return f"{UNTRIED}{end}{text}" if is_a_guess and UNTRIED not in text else text


def awaits_binaries(text: str, guessed: Sequence[str]) -> bool:
    """Whether this is a file from `render` that was never tried, and whose binaries nobody has edited."""
    return UNTRIED in text and bool(_however_saved(_line("binaries", guessed)).search(text))


def as_tried(text: str) -> str:
    return _however_saved(UNTRIED).sub("", text)


def with_binaries(text: str, guessed: Sequence[str], found: Sequence[str]) -> str:
    """All else in the file may be the user's, and stays."""
    lines = _line("binaries", found)
    return _however_saved(_line("binaries", guessed)).sub(lambda old: lines.replace("\n", old[1]) + old[1], text, 1)


def _however_saved(lines: str) -> re.Pattern[str]:
    """Captures the line end that the file uses."""
    return re.compile("^" + "".join(rf"{re.escape(line)}[ \t]*(\r?\n)" for line in lines.split("\n")), re.MULTILINE)


def _line(key: str, value: str | Sequence[str] | None) -> str:
    if not value:
        return f"# {key} = {_EXAMPLES[key]}"
    if isinstance(value, str):
        return f"{key} = {_quoted(value)}"
    items = [_quoted(item) for item in value]
    line = f"{key} = [{', '.join(items)}]"
    return line if len(line) <= _WIDTH else "\n".join([f"{key} = [", *(f"  {item}," for item in items), "]"])


def _quoted(text: str) -> str:
    """A command reads best in the quotes that it does not use itself."""
    is_literal = '"' in text and text.isprintable() and "'''" not in text and not text.endswith("'")
    if is_literal:
        return f"'''{text}'''" if "'" in text else f"'{text}'"
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
