"""The settings file that `kernelbot init` writes."""

import json
import re
from collections.abc import Sequence

import tomlkit
from tomlkit.exceptions import TOMLKitError

from kernelbot.settings.schema import Settings

UNTRIED = "# This is a guess that was never built. `kernelbot init --try` builds it, and finds the binaries."

_WIDTH = 120
_PROPOSED = ("build", "binaries", "compiler", "setup", "run")


def render(settings: Settings, build_file: str | None, *, is_a_guess: bool) -> str:
    remark = f"{UNTRIED}\n" if is_a_guess else ""
    return f"""\
# kernelbot's settings. `kernelbot doctor` checks them.
{remark}
# Runs at the top of a fresh checkout, and must build for the GPU.
{_line("build", settings.build, '"make"')}

# What the build makes that holds kernels, as globs.
{_binaries(settings.binaries)}

# The GPU compiler that the build uses. A tiny link with it shows whether it takes the stabilizing flag.
{_line("compiler", settings.compiler, '"amdflang"')}

# Runs first, in the build's shell.
{_line("setup", settings.setup, '"module load rocm"')}

# A short case for the runner's GPU. With it both builds are timed, and a kernel that got slower fails.
{_line("run", settings.run, '"./ci/short-case"')}

# A change that touches none of these passes without a build.
# paths = ["src/", {_quoted(build_file or "Makefile")}]

# To see the reports for a week before they can fail a check:
# [policy]
# report-only = true
"""


def merged(text: str, settings: Settings, *, is_a_guess: bool) -> str | None:
    """The user's file with the keys that `init` has a value for. None if it is no TOML."""
    text, end = as_tried(text.removeprefix("\ufeff")), "\r\n" if "\r\n" in text else "\n"
    try:
        document = tomlkit.parse(text)
    except TOMLKitError:
        return None
    added = [UNTRIED] if is_a_guess else []
    for key, value in ((key, value) for key in _PROPOSED if (value := getattr(settings, key))):
        line = _line(key, value, "").replace("\n", end)
        if key not in document:
            added.append(line)
        elif document[key] != (proposed := tomlkit.parse(line).item(key)):
            document[key] = proposed
    # At the top, where no table can come before them.
    return "".join(line + end for line in added) + document.as_string()


def awaits_binaries(text: str, guessed: Sequence[str]) -> bool:
    """Whether this is a file from `render` that was never tried, and whose binaries nobody has edited."""
    return UNTRIED in text and bool(_however_saved(_binaries(guessed)).search(text))


def as_tried(text: str) -> str:
    return _however_saved(UNTRIED).sub("", text)


def with_binaries(text: str, guessed: Sequence[str], found: Sequence[str]) -> str:
    """All else in the file may be the user's, and stays."""
    return _however_saved(_binaries(guessed)).sub(lambda old: _binaries(found).replace("\n", old[1]) + old[1], text, 1)


def _however_saved(lines: str) -> re.Pattern[str]:
    """Captures the line end that the file uses."""
    return re.compile("^" + "".join(rf"{re.escape(line)}[ \t]*(\r?\n)" for line in lines.split("\n")), re.MULTILINE)


def _binaries(patterns: Sequence[str]) -> str:
    return _line("binaries", patterns, '["build/app"]')


def _line(key: str, value: str | Sequence[str] | None, example: str) -> str:
    if not value:
        return f"# {key} = {example}"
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
