"""What Make, Ninja, CMake and Meson leave beside a build: the files that each object was made from, and its options."""

import os
import re
import shlex
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from kernelbot.git.workspace import BUILD_FOLDER_SIGNS

_NINJA_DEPS = b"# ninjadeps\n\4\0\0\0"
_NINJA_EDGE = re.compile(r"^build ((?:\$.|[^ :$\n])+).*((?:\n +\w+ =.*)*)", re.MULTILINE)
_NINJA_OPTIONS = re.compile(r"^ +\w*(?:FLAGS|ARGS|DEFINES|INCLUDES|LIBRARIES) =(.*)", re.MULTILINE)
_CMAKE_OPTIONS = re.compile(r"^([A-Za-z]+)_(?:FLAGS|DEFINES|INCLUDES) =(.*)", re.MULTILINE)
_FOR_A_DEVICE = re.compile(r"offload|amdgcn|-x ?hip")
_OUTPUT = re.compile(r""" -o +(?:"([^"]+)"|(\S+))""")


class Inputs(NamedTuple):
    """All that the compiler read for one object."""

    files: frozenset[Path]
    listed_at: int  # In nanoseconds.


class _Command(msgspec.Struct):
    """An entry of compile_commands.json."""

    directory: str
    command: str = ""
    arguments: tuple[str, ...] = ()


def build_folder(output: Path) -> Path | None:
    """That of CMake or Meson."""
    return next((one for one in output.parents if any((one / sign).exists() for sign in BUILD_FOLDER_SIGNS)), None)


def written_at(path: Path) -> int:
    """A file that is gone reads as newer than any."""
    with suppress(OSError):
        return path.stat().st_mtime_ns
    return 1 << 63


class BuildTools:
    """Paths are real ones. What cannot be read is unknown."""

    def __init__(self) -> None:
        self._ninja_deps = cache(_ninja_deps)
        self._options = cache(_options_by_output)

    def inputs(self, object_file: Path) -> Inputs | None:
        folder = build_folder(object_file)
        if folder and (names := self._ninja_deps(folder).get(os.path.relpath(object_file, folder))):
            return Inputs(frozenset(_real(folder, name) for name in names), written_at(object_file))
        automakes = object_file.parent / ".deps" / f"{object_file.stem}.Po"
        depfiles = Path(f"{object_file}.d"), object_file.with_suffix(".d"), automakes
        return next(filter(None, (_from_depfile(depfile, object_file) for depfile in depfiles)), None)

    def options(self, output: Path) -> str | None:
        """Those that an object was compiled with, or a binary linked with. None if they may have been set since."""
        said = [self._options(folder).get(output) for folder in output.parents] + [_of_cmake_target(output)]
        return next((text for text, file in filter(None, said) if written_at(file) <= written_at(output)), None)


def depfile_rule(text: str) -> tuple[str, list[str]]:
    """The target and prerequisites of the first rule. `-MP` adds an empty one for each header."""
    words = re.findall(r"(?:\\[ #]|\S)+", re.sub(r"\\\r?\n", " ", text).lstrip().partition("\n")[0])
    names = [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]
    colon = next((at for at, name in enumerate(names) if name.endswith(":")), len(names))
    return names[0].removesuffix(":") if names else "", names[colon + 1 :]


def _from_depfile(depfile: Path, object_file: Path) -> Inputs | None:
    """Its paths start from where the compiler ran, which only its target tells."""
    target, names = depfile_rule(_text(depfile))
    folders = (folder for folder in object_file.parents if _real(folder, target) == object_file)
    if not names or (folder := next(folders, None)) is None:
        return None
    return Inputs(frozenset(_real(folder, name) for name in names), min(map(written_at, (depfile, object_file))))


def _ninja_deps(folder: Path) -> dict[str, list[str]]:
    """Ninja moves each depfile into one log, whose records either name a path or list an output's inputs by number."""
    paths: list[str] = []
    inputs = {}
    with suppress(OSError, struct.error, IndexError, ValueError):
        log, at = (folder / ".ninja_deps").read_bytes(), len(_NINJA_DEPS)
        while log.startswith(_NINJA_DEPS) and at < len(log):
            is_list, size = divmod(struct.unpack_from("<I", log, at)[0], 1 << 31)
            if is_list:
                output, _, _, *numbers = struct.unpack_from(f"<{size // 4}I", log, at + 4)
                inputs[paths[output]] = [paths[number] for number in numbers]
            else:
                paths.append(os.fsdecode(log[at + 4 : at + size].rstrip(b"\0")))
            at += 4 + size
    return inputs


def _options_by_output(folder: Path) -> dict[Path, tuple[str, Path]]:
    """Each with the file that says so."""
    links = folder.glob("**/CMakeFiles/*.dir/link.txt") if (folder / "CMakeCache.txt").exists() else ()
    readers = [(folder / "compile_commands.json", _of_database), (folder / "build.ninja", _of_ninja)]
    readers += [(file, _of_link_script) for file in links]
    return {output: (text, file) for file, read in readers for output, text in read(file)}


def _of_database(file: Path) -> Iterator[tuple[Path, str]]:
    with suppress(msgspec.DecodeError, UnicodeError):
        for entry in msgspec.json.decode(_text(file), type=list[_Command]):
            yield from _by_output(Path(entry.directory), entry.command or shlex.join(entry.arguments))


def _of_ninja(file: Path) -> Iterator[tuple[Path, str]]:
    for output, variables in _NINJA_EDGE.findall(re.sub(r"\$\n *", "", _text(file))):
        if options := _NINJA_OPTIONS.findall(variables):
            yield _real(file.parent, re.sub(r"\$(.)", r"\1", output)), "".join(options)


def _of_link_script(file: Path) -> Iterator[tuple[Path, str]]:
    return _by_output(file.parents[2], _text(file))


def _of_cmake_target(object_file: Path) -> tuple[str | None, Path]:
    """Its Makefiles keep one set of options for each of a target's languages, and a source's own in comments."""
    file = next((folder for folder in object_file.parents if folder.suffix == ".dir"), object_file) / "flags.make"
    text, languages = _text(file), defaultdict[str, str](str)
    for language, options in _CMAKE_OPTIONS.findall(text):
        languages[language] += options
    shared = list(filter(_FOR_A_DEVICE.search, languages.values())) or languages.values()
    own = re.findall(rf"^# Custom .*/{re.escape(object_file.name)}_\w+ =(.*)", text, re.MULTILINE)
    return "".join([*shared, *own]).replace(";", " ") or None, file


def _by_output(folder: Path, command: str) -> Iterator[tuple[Path, str]]:
    return ((_real(folder, quoted or bare), command) for quoted, bare in _OUTPUT.findall(command))


def _real(folder: Path, name: str) -> Path:
    return Path(os.path.realpath(folder / name.replace("\0", "")))


def _text(file: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(file.read_bytes()) if file.is_file() else ""
    return ""
