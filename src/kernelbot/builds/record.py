"""Has the compilers of a build record what they run and read, under any build system or launcher.

Clang logs its commands and headers when two variables ask it to. Flang logs nothing, and no log says where a link ran,
so the drivers are also made to find `shim.bash` in place of their own programs. Behind a compiler cache, the
commands and headers are those that `compiler_cache/launcher.bash` notes.
"""

import os
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import xxhash

from kernelbot.builds import stabilize
from kernelbot.builds.secrets import Secrets
from kernelbot.git.workspace import Checkout
from kernelbot.model.record import REGION, Compilation, CompilerRecord, Link, option_values
from kernelbot.model.snapshot import Snapshot

FOLDER = ".git/kernelbot"
"""In the checkout, since a compiler that runs in a container of its own may see nothing else."""

_SHIMMED = ("flang", "flang-new", "clang-linker-wrapper", "llvm-offload-binary", "clang-offload-packager")
_LOG_HEADING = re.compile(rb"\[Logging clang options]\n( \(in-process\)\n)?")
_LOG_BUFFER = 4096
_LOGGED_ARGUMENT = re.compile(r' "((?:[^"\\]++|\\.)*+)"')
_LOGGED_COMMAND = re.compile(f"(?:{_LOGGED_ARGUMENT.pattern})++")
_MAIN_FILE = re.compile(rb'"-main-file-name" "([^".]*)')
_ESCAPED = re.compile(r"\\(.)")
_CONFIGURE_CHECK = re.compile(
    r"/CMakeFiles/(CMakeScratch|CMakeTmp|FortranCInterface|\d+\.\d+[^/]*)/|/conftest\b|/meson-private/"
)

_INCLUDE = re.compile(r"""^[ \t]*(?:(?:!\$[ \t]*)?include[ \t]*(?=["'])|#[ \t]*include\b[ \t]*)(.*)""", re.I | re.M)
_INCLUDED_NAME = re.compile(r"""["'<]([^"'>]+)""")
_LINE_MARKER = re.compile(r'^#[ \t]*(?:line[ \t]*)?\d*[ \t]*"([^"]+)"', re.M)
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)", re.M)
_STATEMENT = r"(?:^|;)[ \t]*(?:!\$[ \t]+)?"
_USE = re.compile(rf"{_STATEMENT}use\b[\s&]*(?:,[\s&]*\w+[\s&]*)?(?:::)?[\s&]*(\w+)", re.I | re.M)
_MODULE = re.compile(rf"{_STATEMENT}module[ \t]+(\w+)[ \t]*(?=[!;]|$)", re.I | re.M)
_SUBMODULE = re.compile(rf"{_STATEMENT}submodule[ \t]*\([ \t]*(\w+)[ \t:]*(\w*)[ \t]*\)[ \t]*(\w+)", re.I | re.M)


@dataclass(frozen=True)
class Recorder:
    checkout: Checkout
    relinked_without: str | None = None  # The stabilizing option, where each OpenMP link is also run without it.

    @property
    def folder(self) -> Path:
        return self.checkout.root / FOLDER

    def install(self) -> str:
        """Gives the shell lines that start the recording. They go after `setup`. Raises OSError."""
        self.tidy(keep=self.folder.glob("*.shipped"))
        shims = self.folder / "bin"
        shims.mkdir(parents=True, exist_ok=True)
        for name in _SHIMMED:
            (shims / name).write_bytes(files(__package__).joinpath("shim.bash").read_bytes())
            (shims / name).chmod(0o700)
        if option := self.relinked_without:
            before_the_mark = 2 * len(option.split())
            words = stabilize.mark(option), stabilize.option_names(option)[0], before_the_mark
            (self.folder / "relink").write_text(" ".join(map(str, words)) + "\n")
        commands, headers = (shlex.quote(str(self.folder / name)) for name in ("commands", "headers"))
        return (
            f"export CC_PRINT_OPTIONS=1 CC_PRINT_OPTIONS_FILE={commands}\n"
            f"export CC_PRINT_HEADERS=1 CC_PRINT_HEADERS_FILE={headers}\n"
            "if [ -x /bin/bash ] && [ -e /proc/self/exe ]; then\n"
            f"export COMPILER_PATH=${{COMPILER_PATH:+$COMPILER_PATH:}}{shlex.quote(str(shims))}\n"
            "fi"
        )

    def read(self, secrets: Secrets) -> CompilerRecord:
        """What was recorded since `install`."""
        return _Reader(self.checkout, self.folder, secrets).record()

    def tidy(self, keep: Iterable[Path] = ()) -> None:
        """The raw commands may hold secrets, and a kept checkout outlasts the run."""
        for path in set(self.folder.glob("*")) - set(keep):
            with suppress(OSError):
                path.unlink()


def is_of_a_configure_check(path: str) -> bool:
    return bool(_CONFIGURE_CHECK.search(path))


def merged(earlier: CompilerRecord, latest: CompilerRecord) -> CompilerRecord:
    """The record of a whole tree, after a build that remade only a part of it."""
    sources = {job.source for job in latest.compilations}
    outputs = {job.output for job in latest.compilations} | {link.output for link in latest.links}
    standing = (job for job in earlier.compilations if job.source not in sources and job.output not in outputs)
    return CompilerRecord(
        (*standing, *latest.compilations),
        earlier.headers | latest.headers,
        (*(link for link in earlier.links if link.output not in outputs), *latest.links),
        earlier.is_damaged or latest.is_damaged,
        latest.device_bitcode,
        earlier.templates | latest.templates,
        {region: source for region, source in earlier.reused.items() if source not in sources} | latest.reused,
    )


def noted_regions(folder: Path, kind: str) -> Iterator[tuple[str, str]]:
    """The OpenMP kernels of the objects that were `reused` or `compiled` through a cache, each with its source."""
    for note in folder.glob(f"*.{kind}"):
        source, _, symbols = os.fsdecode(note.read_bytes()).partition("\n")
        yield from ((region, source) for region in set(REGION.findall(symbols)))


def outside(record: CompilerRecord, root: Path) -> dict[str, str]:
    """The digests of what the compilers read outside the checkout, but for their temporary files."""
    read = record.files.union(*(link.libraries for link in record.links))
    # JSON cannot carry a name that is not UTF-8. Such a file reads as changed ever after, which only costs a build.
    found = digests(sorted(path for path in read if not path.startswith(f"{root.parent}/")))
    return {os.fsencode(path).decode(errors="replace"): digest for path, digest in found.items() if digest}


def accounts_for(record: CompilerRecord, snapshot: Snapshot, root: Path) -> bool:
    """Whether `outside` can be trusted. A compiler may have hidden a source, and a launcher its headers."""
    read = {path.rpartition("/")[2] for path in record.files}  # By name, since a build may compile a copy.
    sources = {kernel.file.rpartition("/")[2] for kernel in snapshot.kernels if kernel.file}
    is_seen_here = all(Path(path).exists() for path in record.headers if not path.startswith(f"{root.parent}/"))
    return bool(record.compilations) and not record.is_damaged and sources <= read and is_seen_here


def digests(paths: Iterable[str]) -> dict[str, str]:
    """Of the files as they are now. One that is gone has an empty digest."""
    return {path: digest(Path(path)) for path in paths}


def digest(path: Path) -> str:
    with suppress(OSError, ValueError):
        if path.is_file():
            checksum = xxhash.xxh3_128()
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    checksum.update(block)
            return checksum.hexdigest()
    return ""


def reassembled(log: bytes) -> Iterator[bytes]:
    """The commands of clang's log. A long one is written a buffer at a time, and parallel jobs write in between."""
    unfinished: list[bytes] = []  # The newest first.
    position = 0
    while position < len(log):
        heading = _LOG_HEADING.match(log, position)
        start = heading.end() if heading else position
        position = log.find(b"\n", start, position + _LOG_BUFFER) + 1 or position + _LOG_BUFFER
        command = log[start:position]
        if unfinished and not heading:
            beginning = next((each for each in unfinished if _is_whole(each + command)), unfinished[0])
            unfinished.remove(beginning)
            command = beginning + command
        if command.endswith(b"\n"):
            yield command[:-1]
        else:
            unfinished.insert(0, command)
    yield from unfinished


class _FortranFile(NamedTuple):
    """What one file names, in all its `#if` branches."""

    includes: list[str | None]  # None is one that a macro names.
    templates: list[str]
    macros: list[str]
    used: list[str]
    defined: list[str]


class _Reader:
    def __init__(self, checkout: Checkout, folder: Path, secrets: Secrets) -> None:
        self._root, self._folder, self._secrets = checkout.root, folder, secrets
        self._given = {f"{checkout.root}/{file}" for file in checkout.files}
        self._is_damaged = False
        self._read_by_any: set[str] = set()
        self._templates: dict[str, tuple[str, ...]] = {}
        self._path, self._exists, self._fortran = cache(self._resolve), cache(os.path.isfile), cache(_fortran_file)

    def record(self) -> CompilerRecord:
        logged = [command for log in sorted(self._folder.glob("*commands")) for command in self._logged(log)]
        of_clang = [self._of_clang(command) for command in logged if command[1:2] == ["-cc1"]]
        of_flang = [self._of_flang(folder, command) for _, folder, command in self._noted("flang")]
        jobs = tuple(job for job in of_clang + of_flang if not is_of_a_configure_check(f"{job.folder}/ {job.source}"))
        bitcode = (path for job in jobs for path in job.values("-mlink-builtin-bitcode"))
        headers = self._headers({job.folder for job in of_clang}).union(bitcode, self._read_by_any)
        links = [self._link(*noted) for noted in self._noted("link")]
        links = links or [Link(self._masked(command)) for command in logged if _is_device_link(command)]
        return CompilerRecord(
            jobs,
            headers,
            tuple(link for link in links if not is_of_a_configure_check(link.output or "")),
            self._is_damaged,
            tuple(sorted(map(str, self._folder.glob("*.bitcode")))),
            self._templates,
            {region: self._path("/", source) for region, source in noted_regions(self._folder, "reused")},
        )

    def _logged(self, log: Path) -> Iterator[list[str]]:
        for line in map(os.fsdecode, reassembled(log.read_bytes() if log.is_file() else b"")):
            if _LOGGED_COMMAND.fullmatch(line):
                words = _LOGGED_ARGUMENT.findall(line)
                yield [_ESCAPED.sub(r"\1", word) for word in words] if "\\" in line else words
            else:
                self._is_damaged = True

    def _noted(self, kind: str) -> Iterator[tuple[Path, str, list[str]]]:
        """The shim's notes, oldest first, each with its command's folder and words."""
        for note in sorted(self._folder.glob(f"*.{kind}"), key=lambda path: path.stat().st_mtime_ns):
            folder, *command = os.fsdecode(note.read_bytes()).removesuffix("\0").split("\0")
            if command:
                yield note, self._path(str(self._root), folder), command
            else:
                self._is_damaged = True

    def _of_clang(self, command: list[str]) -> Compilation:
        """A dependency file would not do for `reads`: it holds the headers of only one of a source's passes."""
        named = (word.partition("=")[2] for word in command if re.match(r"-f\w+-compilation-dir=/", word))
        folder = self._path(str(self._root), next(named, "."))
        reads = () if _is_from_bitcode(command) else None
        source, output = self._path(folder, command[-1]), self._output(command, folder)
        return Compilation("clang", folder, self._masked(command), source, output, reads)

    def _headers(self, folders: Collection[str]) -> frozenset[str]:
        """Clang does not say in which folder it read a header. One of the checkout is the likeliest to be meant."""
        found: set[str] = set()
        for line in {line for log in self._folder.glob("*headers") for line in _lines(log)}:
            places = ["/"] if line.startswith("/") else [each for each in folders if self._exists(f"{each}/{line}")]
            paths = {self._path(folder, line) for folder in places}
            found |= {path for path in paths if path.startswith(f"{self._root}/")} or paths
        return frozenset(found)

    def _of_flang(self, folder: str, command: list[str]) -> Compilation:
        source, output = self._path(folder, command[-1]), self._output(command, folder)
        reads, modules = ((), ()) if _is_from_bitcode(command) else self._read_by_flang(command, folder, source)
        return Compilation("flang", folder, self._masked(command), source, output, reads, modules)

    def _read_by_flang(
        self, command: list[str], folder: str, source: str
    ) -> tuple[tuple[str, ...] | None, tuple[str, ...]]:
        """Flang tells nothing of what it reads, so the source's lines are followed along the job's own search path."""
        options = ("-I", "-module-dir", "-fintrinsic-modules-path")
        search = [folder, *(self._path(folder, each) for name in options for each in option_values(command, name))]
        read, is_certain = [source], self._exists(source)
        for path in read:  # It grows.
            for name in self._fortran(path).includes:
                is_certain &= name is not None
                if name and (found := self._first([str(Path(path).parent), *search], name)) and found not in read:
                    read.append(found)
        parts = [self._fortran(path) for path in read]
        macros = {value.partition("=")[0] for value in option_values(command, "-D")}.union(*(p.macros for p in parts))
        compiled = [] if "-E" in command else parts
        used = [name for part in compiled for name in part.used]
        modules = (self._first(search, f"{name.lower()}.mod") for name in used)
        templates = (template for path in read for template in self._templates_of(path, folder))
        reads = tuple(dict.fromkeys(filter(None, (*read[1:], *modules, *templates))))
        written_to = self._path(folder, next(option_values(command, "-module-dir"), "."))
        written = tuple(self._path(written_to, f"{name.lower()}.mod") for part in compiled for name in part.defined)
        self._read_by_any.update(reads)
        return reads if is_certain and not macros.intersection(used) else None, written

    def _templates_of(self, path: str, folder: str) -> tuple[str, ...]:
        """The files that the build generated this one from, by its line markers."""
        named = set() if path in self._given else set(self._fortran(path).templates)
        if found := {self._first([folder, str(self._root)], name) or path for name in named} - {path}:
            self._templates[path] = tuple(sorted(found))
        return self._templates.get(path, ())

    def _link(self, note: Path, folder: str, command: list[str]) -> Link:
        device = [word for each in self._logged(note.with_suffix(".device")) if _is_device_link(each) for word in each]
        search = [self._path(folder, each) for each in option_values(command, "-L")]
        archives = (self._first(search, f"lib{name}.a") for name in option_values(command, "-l"))
        named = (self._path(folder, word) for word in (*command, *device) if word.endswith((".a", ".bc", ".o")))
        shipped = note.with_suffix(".shipped")
        return Link(
            self._masked(device or command),
            self._output(command, folder),
            frozenset(_lines(note.with_suffix(".kernels"))),
            tuple(sorted({*filter(None, archives), *filter(self._exists, named)})),
            str(shipped) if shipped.is_file() else None,
        )

    def _output(self, command: list[str], folder: str) -> str | None:
        return self._path(folder, command[command.index("-o") + 1]) if "-o" in command[:-1] else None

    def _first(self, folders: Iterable[str], name: str) -> str | None:
        return next(filter(self._exists, (self._path(folder, name) for folder in folders)), None)

    def _resolve(self, folder: str, name: str) -> str:
        """A path outside the checkout keeps its links, since an upgrade may turn one to another release."""
        path = Path(folder, name)
        # A compute node may mount the checkout elsewhere, but under the same two folders.
        _, is_mounted, inside = f"{path}/".partition(f"/{self._root.parent.name}/{self._root.name}/")
        path = self._root / inside if is_mounted else path
        real, plain = os.path.realpath(path), os.path.normpath(path)
        is_plain = not is_mounted and not real.startswith(f"{self._root}/") and os.path.realpath(plain) == real
        return plain if is_plain else real

    def _masked(self, command: Sequence[str]) -> tuple[str, ...]:
        words = "\n".join(word.replace("\n", " ") for word in command[1:])
        return command[0], *self._secrets.mask(words).split("\n")


def _fortran_file(path: str) -> _FortranFile:
    text = ""
    with suppress(OSError):
        text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    submodules = _SUBMODULE.findall(text)
    return _FortranFile(
        [name[1] if (name := _INCLUDED_NAME.match(rest)) else None for rest in _INCLUDE.findall(text)],
        _LINE_MARKER.findall(text),
        _DEFINE.findall(text),
        [*_USE.findall(text), *(f"{module}-{parent}" if parent else module for module, parent, _ in submodules)],
        [*_MODULE.findall(text), *(f"{module}-{name}" for module, _, name in submodules)],
    )


def _is_whole(command: bytes) -> bool:
    """A compilation names its source near its start, and ends with that or with a temporary file named after it."""
    named = _MAIN_FILE.search(command)
    last_name = command.rpartition(b' "')[2].rpartition(b"/")[2]
    is_its_end = not named or re.match(re.escape(named[1]) + rb'(\.|-([\w-]*-)?[0-9a-f]{6}\.|")', last_name)
    return bool(is_its_end and _LOGGED_COMMAND.fullmatch(os.fsdecode(command[:-1])))


def _is_from_bitcode(command: list[str]) -> bool:
    return command[-3:-1] == ["-x", "ir"]


def _is_device_link(command: list[str]) -> bool:
    return any(word.startswith("-plugin-opt=mcpu=gfx") for word in command)


def _lines(path: Path) -> Iterator[str]:
    with suppress(OSError), path.open("rb") as file:
        yield from (os.fsdecode(line.removesuffix(b"\n")) for line in file)
