"""The sources that depend on another one, which a Makefile written by hand often does not say."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from kernelbot.build.sources.files import FORTRAN_NAME, is_source
from kernelbot.git.repository import GitError, Repository

_INCLUDE = re.compile(r"""\s*(?:#[:\s]*)?include\s*["'<]([^"'>]+)""", re.IGNORECASE)
_MODULE = re.compile(r"^[ \t]*(?:module|submodule[ \t]*\([^)]*\))[ \t]+(\w+)[ \t]*(?:[!;\r]|$)", re.I | re.MULTILINE)
_USE = re.compile(r"\s*(?:use\b\s*(?:,\s*\w+\s*)?(?:::)?|submodule\s*\()\s*(\w+)", re.IGNORECASE)


def modules_in(source: str) -> set[str]:
    return {name.lower() for name in _MODULE.findall(source)}


def includers(root: Path, changed: Iterable[str]) -> set[str]:
    """The sources that include one of `changed`, at any depth."""
    spellings = defaultdict(list)
    for file, line in _lines(root, "include"):
        if found := _INCLUDE.match(line):
            parts = [part for part in PurePosixPath(found[1]).parts if part != ".."]
            spellings[found[1].rpartition("/")[2]].append(("/" + "/".join(parts), file))
    reached, waiting = set(), list(changed)
    while waiting:
        path = waiting.pop()
        for ending, file in spellings[path.rpartition("/")[2]]:
            if f"/{path}".endswith(ending) and file not in reached:
                reached.add(file)
                waiting.append(file)
    return reached


def behind_their_modules(root: Path, times: Mapping[str, int], since: int) -> set[str]:
    """The sources whose object is older than a module file that they use, and those that use theirs in turn.

    `times` has what the builds wrote. A compiler writes a module file only when its content changes.
    """
    modules = _newest(times, ".mod")
    if not (rewritten := {name: time for name, time in modules.items() if time > since}):
        return set()
    objects = _newest(times, ".o")
    users: dict[str, set[str]] = defaultdict(set)  # By module.
    defined: dict[str, set[str]] = defaultdict(set)  # By file.
    for file, line in _lines(root, "use", "module"):
        if FORTRAN_NAME.search(file):
            defined[file] |= modules_in(line)
            if used := _USE.match(line):
                users[used[1].lower()].add(file)
    waiting = [
        file for name, time in rewritten.items() for file in users[name] if objects.get(_stem(file), time) < time
    ]
    behind = set()
    while waiting:
        if (file := waiting.pop()) not in behind:
            behind.add(file)
            waiting += [user for name in defined[file] for user in users[name]]
    return behind


def not_compiled(edited: Iterable[str], before: Mapping[str, int], after: Mapping[str, int]) -> list[str]:
    """The sources that have an object of their name, and none that the build wrote between these two listings."""
    objects = {path: time for path, time in after.items() if path.endswith(".o")}
    stale = set(map(_stem, objects)) - {_stem(path) for path, time in objects.items() if time != before.get(path)}
    return sorted(path for path in edited if is_source(path) and _stem(path) in stale)


def _newest(times: Mapping[str, int], suffix: str) -> dict[str, int]:
    """By stem, since a build may put its products anywhere."""
    return {
        _stem(path): times[path] for path in sorted((p for p in times if p.endswith(suffix)), key=times.__getitem__)
    }


def _stem(path: str) -> str:
    return path.rpartition("/")[2].partition(".")[0].lower()


def _lines(root: Path, *words: str) -> Iterator[tuple[str, str]]:
    """Those of the sources that hold one of the words. Git finds a word ten times as fast as a pattern."""
    plain = ("--no-color", "--no-line-number", "--no-column", "--full-name")  # Whatever the user's git settings say.
    try:
        found = Repository(root).run("grep", "--recurse-submodules", *plain, "-zIiF", *(f"-e{word}" for word in words))
    except GitError:  # Nothing matches.
        return
    for record in found.split(b"\n"):
        file, _, line = map(os.fsdecode, record.partition(b"\0"))
        if is_source(file):
            yield file, line.removeprefix("\ufeff")
