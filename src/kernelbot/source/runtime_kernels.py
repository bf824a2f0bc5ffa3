"""Finds edits to device code that a program hands to hipRTC as text. No binary holds such a kernel."""

import re
import zlib
from collections.abc import Iterator, Sequence

from kernelbot.git.changes import FileChange
from kernelbot.git.repository import Repository
from kernelbot.model.result import RuntimeSource
from kernelbot.model.snapshot import Snapshot

_COMPILES = r"hiprtc(Create|Compile)Program"
_SOURCE = re.compile(r"\.(?:c|cc|cpp|cxx|cu|cuh|h|hh|hpp|hxx|hip|inc|inl|ipp|in|py)$", re.IGNORECASE)
_DEVICE_CODE = re.compile(r"\b__(?:global|device)__\b")
_PIECE = re.compile(
    r"""(?P<comment>//[^\n]*|/\*.*?\*/)|'(?:\\.|[^'\\\n])'"""
    r'''|(?P<text>R"(?P<mark>[^\s()\\]{0,16})\(.*?\)(?P=mark)"|""".*?"""|(?:"(?:\\.|[^"\\\n])*"\s*)+)''',
    re.DOTALL,
)
_KERNEL = re.compile(r"\b__global__\b[^;{}]{0,200}?\b(?!__)(\w+)\s*\(")


def edited(store: Repository, changes: Sequence[FileChange], commit: str, head: Snapshot) -> tuple[RuntimeSource, ...]:
    """At most one for each file. `commit` is head's."""
    sources = [change for change in changes if change.head_path and _SOURCE.search(change.head_path)]
    if not sources or store.ask("grep", "--quiet", "-I", "--extended-regexp", _COMPILES, commit, "--") is None:
        return ()
    symbols = "\n".join({kernel.symbol for kernel in head.kernels})
    found = []
    for change in sources:
        old, new = (dict(_device_code(data.decode(errors="replace"), symbols)) for data in change.contents(store))
        if fresh := [line for checksum, line in new.items() if checksum not in old]:
            found.append(RuntimeSource(change.paths[-1], fresh[0], sum(new)))
    return tuple(found)


def _device_code(source: str, symbols: str) -> Iterator[tuple[int, int]]:
    """The checksum and line of each string that holds some, and of the file if none of its kernels was built.

    A program may read such a file when it runs, or its build may turn the file into a string.
    """
    if not _DEVICE_CODE.search(source):
        return
    for piece in _PIECE.finditer(source):
        if piece["text"] and _DEVICE_CODE.search(piece["text"]):
            yield _checksum(piece["text"]), source.count("\n", 0, piece.start()) + 1
    code = _PIECE.sub(lambda piece: "\n" * piece[0].count("\n"), source)
    kernels = list(_KERNEL.finditer(code))
    if kernels and not any(kernel[1] in symbols for kernel in kernels):
        yield _checksum(code), code.count("\n", 0, kernels[0].start()) + 1


def _checksum(text: str) -> int:
    return zlib.crc32("".join(text.split()).encode())
