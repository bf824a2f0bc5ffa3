"""Shell words that mean the same in another checkout and for another user."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path

Options = Mapping[str, str | None]
"""Each as a command spells it, such as `-DFAST` or `CXX`, with what follows its `=`, if anything does."""

JOBS = '-j "$(nproc)"'

TOP = "\0"
"""Stands in a value for the top of the checkout."""

HOME = "\1"


def quoted(text: str, top: str = "$PWD") -> str:
    """`top` is how the shell can name the top of the checkout at that point."""
    text = without_home(text)
    if TOP not in text and HOME not in text:
        return shlex.quote(text)
    return '"' + re.sub(r'["$`\\]', r"\\\g<0>", text).replace(TOP, top).replace(HOME, "$HOME") + '"'


def spelt(options: Options, top: str = "$PWD") -> list[str]:
    return [quoted(name) + ("" if value is None else f"={quoted(value, top)}") for name, value in options.items()]


def without_home(text: str, mark: str = HOME) -> str:
    return with_folder_as(with_folder_as(text, Path.home(), mark), Path.home().resolve(), mark)


def with_folder_as(text: str, folder: Path, mark: str) -> str:
    """Only where a path starts, as in `-I/src/include`."""
    if folder == folder.parent:
        return text
    path = rf"(?<![\w./{TOP}{HOME}])(-[A-Za-z]+|file://)?{re.escape(str(folder))}(?![\w.+@-])"
    return re.sub(path, lambda found: (found[1] or "") + mark, text)
