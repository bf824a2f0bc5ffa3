"""A digest of each OpenMP kernel's call tree, as the front end generated it.

The device link optimizes a whole image at once, so a kernel's machine code moves with its neighbours. Its bitcode from
before the link does not: it changes only with what the compiler read for it, and with the flags.
"""

import math
import os
import re
import struct
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64, xxh3_64_intdigest

_PATIENCE = 300  # Seconds, to print one source's bitcode.
_JOBS = 4
_TO_TEXT = ("-cc1", "-triple", "amdgcn-amd-amdhsa", "-x", "ir", "-emit-llvm", "-disable-llvm-passes", "-o", "-", "-")

_OFFLOAD_MAGIC = re.compile(rb"\x10\xff\x10\xad")
_OFFLOAD_HEADER = struct.Struct("<4xI8xQQ")  # Version, where the entries are, and from version 2 their count.
_OFFLOAD_ENTRY = struct.Struct("<2xH20xQQ")  # Programming model, and where the image is.
_OPENMP = 1
_BITCODE_MAGIC = b"BC\xc0\xde"

_NAME = r'(?:"[^"]*"|[-\w.$]+)'
_ITEM = re.compile(
    rf"^(?:define [^@\n]*(@{_NAME})(?s:.*?)\n\}}|([@%!]{_NAME}) = .*|attributes (#\d+) = .*)", re.MULTILINE
)
_WITHOUT_EFFECT = re.compile(
    r"\n +(?:#dbg_|(?:tail )?call void @llvm\.(?:dbg|experimental\.noalias)\.).*"
    r"|,? !(?!llvm\.loop\b)[a-z][\w.]* !\d+"
    r"| +; preds = .*"
)
_REFERENCE = re.compile(rf'c"[^"]*"|[@%#]{_NAME}|!\d+|\n{_NAME}(?=:)')
_SOURCE_PLACE = re.compile(r'%struct\.ident_t |^!\d+ = (distinct )?!DI|c"[^"]*\.(?i:[fch]\w*|inc|def)(\\00)?"')
_AFTER_A_PLACE = re.compile(r"(<place>[^,\n]*, i32 (?:\w+ )*?)\d+")
_IS_EXTERNAL = re.compile(r"@\S+ = (external|extern_weak) ")
_IS_PUBLIC = re.compile(r"(define|@\S+ =) (?!internal |private )")
_KERNEL = re.compile(rf"^define [^@\n]*\bamdgpu_kernel [^@\n]*(@{_NAME})", re.MULTILINE)
_DECLARED = re.compile(rf"^declare [^@\n]*(@{_NAME})", re.MULTILINE)
_PROCESSOR = re.compile(r'"target-cpu"="(\w+)"')
_OF_THE_TOOLCHAIN = re.compile(
    r'@"?(llvm\.|__|_Fortran|ompx?_|_ZN?K?St|_Z(n[wa]|d[la])|(malloc|free|v?printf|mem\w+)$)'
)


class _Item(NamedTuple):
    """A function, variable, type, set of attributes or piece of metadata."""

    digest: int  # Of its text, without the names in it.
    references: tuple[str, ...]  # The other items and the outside symbols that those names stood for.
    is_public: bool


class _Module(NamedTuple):
    processor: str
    items: dict[str, _Item]
    kernels: list[str]
    functions_needed: frozenset[str]


class _Program:
    """Modules for one processor. It is not known which were linked together, so a symbol stands for each definition."""

    def __init__(self, modules: Sequence[_Module]) -> None:
        self._modules = modules
        self._definitions: dict[str, list[tuple[int, str]]] = defaultdict(list)
        public = (
            (item.digest, at, name)
            for at, one in enumerate(modules)
            for name, item in one.items.items()
            if item.is_public
        )
        for _, at, name in sorted(public):
            self._definitions[name].append((at, name))

    def kernel_digests(self) -> dict[str, int]:
        digests = {name[1:].strip('"'): self._digest(name) for one in self._modules for name in one.kernels}
        return {symbol: digest for symbol, digest in digests.items() if digest is not None}

    def _digest(self, kernel: str) -> int | None:
        tree, waiting = xxh3_64(), list(self._definitions[kernel])
        positions = {key: position for position, key in enumerate(waiting)}
        for at, name in waiting:  # It grows on the way.
            module = self._modules[at]
            tree.update(b"\n%d" % module.items[name].digest)
            for reference in module.items[name].references:
                targets = [(at, reference)] if reference in module.items else self._definitions[reference]
                if not targets:
                    if reference in module.functions_needed:
                        return None
                    tree.update(reference.encode())
                for target in targets:
                    if target not in positions:
                        positions[target] = len(waiting)
                        waiting.append(target)
                    tree.update(b" %d" % positions[target])
        return tree.intdigest() if waiting else None


def call_tree_digests(holders: Iterable[Path], clang: Path) -> dict[str, dict[str, int]]:
    """By processor and symbol, for the kernels in some objects. One that calls a function which they lack has none."""
    images = {xxh3_64_intdigest(image): (holder, at) for holder in holders for at, image in enumerate(_images(holder))}
    by_processor = defaultdict(list)
    with ThreadPoolExecutor(_JOBS) as pool:
        for module in pool.map(partial(_read, clang), images.values()):
            if module:
                by_processor[module.processor].append(module)
    return {processor: _Program(modules).kernel_digests() for processor, modules in by_processor.items()}


def _images(holder: Path) -> list[bytes]:
    """The OpenMP bitcode in the offload binaries of a file."""
    images = []
    with suppress(OSError, struct.error, OverflowError):
        data = holder.read_bytes() if holder.is_file() else b""
        for start in (magic.start() for magic in _OFFLOAD_MAGIC.finditer(data)):
            version, entries_at, count = _OFFLOAD_HEADER.unpack_from(data, start)
            for entry in range({1: 1, 2: count}.get(version, 0)):
                model, at, size = _OFFLOAD_ENTRY.unpack_from(data, start + entries_at + entry * _OFFLOAD_ENTRY.size)
                if model == _OPENMP and data.startswith(_BITCODE_MAGIC, start + at):
                    images.append(data[start + at : start + at + size])
    return images


def _read(clang: Path, place: tuple[Path, int]) -> _Module | None:
    holder, at = place
    environment = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    with suppress(OSError, IndexError, subprocess.SubprocessError):
        image = _images(holder)[at]
        printed = subprocess.run(
            [clang, *_TO_TEXT], input=image, capture_output=True, env=environment, timeout=_PATIENCE, check=True
        )
        return _module(printed.stdout.decode(errors="replace"))
    return None


def _module(listing: str) -> _Module | None:
    if not (processor := _PROCESSOR.search(listing)):
        return None
    texts = {found[1] or found[2] or found[3]: found[0] for found in _ITEM.finditer(listing)}
    places = {name for name, text in texts.items() if not text.startswith("define") and _SOURCE_PLACE.search(text)}

    def item(text: str) -> _Item:
        numbers: dict[str, int] = {}
        references: dict[str, None] = {}

        def numbered(found: re.Match[str]) -> str:
            name = found[0].replace("\n", "%")
            if name in places or name[0] == "c":
                return "<place>" if name in places else name
            if name[0] != "%" or name in texts:
                references[name] = None
            return f"%{numbers.setdefault(name, len(numbers))}"

        # A call that can fail is given its file and line, which move with the text above it.
        plain = _AFTER_A_PLACE.sub(r"\1", _REFERENCE.sub(numbered, _WITHOUT_EFFECT.sub("", text)))
        return _Item(xxh3_64_intdigest(plain.encode()), tuple(references), bool(_IS_PUBLIC.match(text)))

    defined = {name: text for name, text in texts.items() if name not in places and not _IS_EXTERNAL.match(text)}
    needed = frozenset(name for name in _DECLARED.findall(listing) if not _is_of_the_toolchain(name))
    return _Module(processor[1], {name: item(text) for name, text in defined.items()}, _KERNEL.findall(listing), needed)


def _is_of_the_toolchain(name: str) -> bool:
    return bool(_OF_THE_TOOLCHAIN.match(name)) or any(hasattr(math, one) for one in (name[1:], name[1:-1]))
