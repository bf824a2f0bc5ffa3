"""Where in the source each instruction comes from, through inlined functions, as `llvm-symbolizer` tells it."""

import os
import posixpath
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import NamedTuple

import msgspec

from kernelbot.binary.checksums import compiled_files
from kernelbot.binary.debuginfo import working_folders
from kernelbot.binary.elf import Elf
from kernelbot.isa.disassembler import PATIENCE, NotListed, run_tool

_ADDRESSES_A_SECOND = 2000  # A tenth of what it manages in deeply inlined C++.
_DAMAGED = "The debug information could not be read, so no line is named. Try `-gline-tables-only` in place of `-g`."
_MISSING = "No line is named, since no `llvm-symbolizer` was found. Put it beside `llvm-objdump`, or on `PATH`."


class Frame(NamedTuple):
    file: str  # Absolute, where the compiler gave that.
    line: int
    callee: str | None = None  # The symbol or name of the function that is inlined here.


class Lines(NamedTuple):
    """Of one function."""

    name: str  # Empty unless the debug information has it.
    working_folder: str
    frames: list[tuple[Frame, ...]]  # For each instruction its own line, and then the calls that it is inlined at.
    shared: frozenset[int]  # The instructions that serve several lines. They have the frames of what came before.
    md5s: Mapping[str, bytes]  # Of the code object's files, where the compiler recorded that.


class NoLines(Exception):
    """A code object has line tables that could not be read. The message says why, in whole sentences."""


class _Scope(msgspec.Struct, rename="pascal", frozen=True, gc=False):
    function_name: str
    file_name: str
    line: int


class _Answer(msgspec.Struct, rename="pascal", gc=False):
    symbol: tuple[_Scope, ...]  # The innermost first.


def lines_of(
    image: Elf, functions: Sequence[Sequence[int]], disassembler: Path, environment: Mapping[str, str]
) -> list[Lines | None]:
    """For functions that are each given as the addresses of their instructions. Raises NoLines."""
    if not (image.linked and image.named(b".debug_line")):
        return [None] * len(functions)
    addresses = [address for function in functions for address in function]
    answers = iter(_symbolize(_symbolizer_beside(disassembler, environment), environment, image, addresses))
    folders = working_folders(image)
    md5s = {file.path: file.md5 for file in compiled_files(image) if file.md5}
    return [_lines(list(islice(answers, len(function))), folders, md5s) for function in functions]


def _symbolizer_beside(disassembler: Path, environment: Mapping[str, str]) -> Path:
    name = disassembler.name.replace("objdump", "symbolizer")
    beside = disassembler.with_name(name), disassembler.resolve().with_name("llvm-symbolizer")
    on_path = (Path(folder, "llvm-symbolizer") for folder in environment.get("PATH", "").split(os.pathsep))
    if found := next((path for path in (*beside, *on_path) if path.is_absolute() and shutil.which(path)), None):
        return found
    raise NoLines(_MISSING)


def _symbolize(
    symbolizer: Path, environment: Mapping[str, str], image: Elf, addresses: Sequence[int]
) -> list[tuple[_Scope, ...]]:
    """Most instructions share their answer with others, and a name in C++ can take kilobytes, so each is kept once."""
    decode, shared = msgspec.json.Decoder(_Answer).decode, cache(lambda scopes: scopes)
    try:
        with NamedTemporaryFile(prefix="kernelbot-") as file, TemporaryFile() as asked, TemporaryFile() as output:
            file.write(image.span.view)
            file.flush()
            asked.writelines(b"%#x\n" % address for address in addresses)
            asked.seek(0)
            command = [str(symbolizer), f"--obj={file.name}", "--output-style=JSON", "--no-demangle"]
            errors = run_tool(command, environment, output, PATIENCE + len(addresses) / _ADDRESSES_A_SECOND, asked)
            output.seek(0)
            answers = [shared(decode(line).symbol) for line in output]
    except (OSError, NotListed, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise NoLines(_DAMAGED) from error
    if len(answers) != len(addresses) or (errors and not any(scopes and scopes[0].line for scopes in answers)):
        raise NoLines(_DAMAGED)
    return answers


def _lines(answers: Sequence[tuple[_Scope, ...]], folders: Sequence[str], md5s: Mapping[str, bytes]) -> Lines | None:
    outermost = next((scopes[-1] for scopes in answers if scopes and scopes[0].line), None)
    if outermost is None:
        return None
    shared = frozenset(at for at, scopes in enumerate(answers) if not (scopes and scopes[0].line))
    return Lines(outermost.function_name, _nearest(folders, outermost.file_name), list(_frames(answers)), shared, md5s)


def _frames(answers: Iterable[tuple[_Scope, ...]]) -> Iterator[tuple[Frame, ...]]:
    """Line 0 is for what serves several lines. It counts with what came before."""

    @cache
    def frames_of(scopes: tuple[_Scope, ...]) -> tuple[Frame, ...]:
        callees = [None, *(inner.function_name for inner in scopes[:-1])]
        both = zip(scopes, callees, strict=True)
        return tuple(Frame(posixpath.normpath(scope.file_name), scope.line, callee) for scope, callee in both)

    frames: tuple[Frame, ...] = ()
    for scopes in answers:
        if scopes and scopes[0].line:
            frames = frames_of(scopes)
        yield frames


def _nearest(folders: Sequence[str], file: str) -> str:
    """The symbolizer does not say which compilation an address belongs to."""
    around = set(PurePosixPath(file).parents)
    return max(folders, key=lambda folder: len(around.intersection(PurePosixPath(folder, "file").parents)), default="")
