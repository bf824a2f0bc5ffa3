"""What the patterns of `binaries` match in a checkout."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from kernelbot.binary.containers import recognises
from kernelbot.model.paths import alternatives

_HEAD = 256
_LIBRARY_NAME = re.compile(r"\.(so(\.\d+)*|a|co|hsaco|hipfb|out|exe|x)$")


def expand(pattern: str, root: Path) -> list[Path]:
    if (root / pattern).exists():
        return [root / pattern]
    # Only the `glob` module reads `**` and hidden files as a shell does.
    found = (glob.glob(each, root_dir=root, recursive=True) for each in alternatives(pattern))  # noqa: PTH207
    return [root / path for paths in found for path in paths]


def files(patterns: Iterable[str], root: Path) -> Iterator[Path]:
    """Those that the patterns match, and those in the folders that they match."""
    for path in (path for pattern in patterns for path in expand(pattern, root)):
        yield from filter(Path.is_file, path.rglob("*") if path.is_dir() else [path])


def leads_to(path: str, patterns: Iterable[str]) -> bool:
    """Whether a pattern names `path`, a folder above it or something below it."""
    parts = PurePosixPath(path).parts
    spelt_out = (PurePosixPath(each).parts for pattern in patterns for each in alternatives(pattern))
    return any(steps and steps[0] != "**" and all(map(fnmatchcase, parts, steps)) for steps in spelt_out)


def is_binary(path: Path) -> bool:
    return recognises(_head(path) or b"")


def is_named_like_a_binary(path: Path) -> bool:
    return os.access(path, os.X_OK) or bool(_LIBRARY_NAME.search(path.name))


def is_blank(path: Path) -> bool:
    """Empty or filled with zeros, as a failed link or a full disk leaves a file."""
    head = _head(path)
    return head is not None and not head.strip(b"\0")


def _head(path: Path) -> bytes | None:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return None
    with path.open("rb") as file:
        return file.read(_HEAD)
