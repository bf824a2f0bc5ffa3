"""Digests of what a build's compilers read and generated, which tell later whether a change reached a kernel."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from xxhash import xxh3_64_intdigest

from kernelbot.model.paths import BUILD_FILE, DOCUMENT
from kernelbot.model.record import Compilation, CompilerRecord
from kernelbot.model.snapshot import Kernel, needs_the_flag
from kernelbot.model.source import CompilerEvidence, FlagSet, TextBranch
from kernelbot.source.bitcode import call_tree_digests
from kernelbot.source.files import Files, is_source, storable

_MOST_READ = 1 << 26  # A larger file is data, and is known by its size.
_CONDITIONAL = re.compile(r"^[ \t]*#[ \t]*(if|ifn?def|elif|elifn?def|else|endif)\b((?:\\\n|.)*)", re.MULTILINE)
_SET_MACRO = re.compile(rb"#[ \t]*(?:define|undef)[ \t]+(\w+)")
_TERM = re.compile(r"(!?) *(defined +)?(\w+)")
# Compilers define reserved names for themselves. None that generates AMD's device code defines these.
_FOREIGN = frozenset({
    "__APPLE__", "__CUDACC__", "__CUDA_ARCH__", "__GFORTRAN__", "__INTEL_COMPILER", "__NVCC__", "__NVCOMPILER", "__PGI",
    "_MSC_VER", "_WIN32",
})  # fmt: skip
_PREDEFINED = re.compile(r"_|(linux|unix|true)$")
_SHAPES_CODE = re.compile(r"-(?!f(?:message|(?:color-)?diagnostics|error)|main-file|mllvm)(?:[Ofm]|vectorize)[^/]*")
_SIZE_MACRO = re.compile(r"(?!\w*(?:VERSION|BUILD|COMMIT|REV|DATE|TIME))\w+=\d{1,6}", re.IGNORECASE)


def compiler_evidence(files: Files, record: CompilerRecord, kernels: Sequence[Kernel]) -> CompilerEvidence | None:
    """Of a build whose tree is still on disk, and whose kernels have been given their files."""
    if not (record.compilations or record.links):
        return None
    temporary = {one.source for one in record.compilations if "ir" in one.values("-x")}
    paths = sorted(record.files - temporary)
    # A module file only repeats what its source says.
    read = {file for file in map(files.inside, paths) if file and not file.endswith(".mod")}
    is_whole = (
        not record.is_damaged
        and all(one.reads is not None for one in record.compilations if one.compiler == "flang" and one.is_device)
        and all(kernel.file in read for kernel in kernels if kernel.file)
    )
    # A compiler cache hides what it serves, and a generator's input is in no record.
    could_be_read = filter(_may_be_compiled, files.tracked)
    device = [one for one in record.compilations if one.is_device]
    macros = _KnownMacros(device if is_whole else [])
    outside = {one.arguments[0]: _size(one.arguments[0]) for one in device}
    for path in paths:
        macros.learn(content := _content(files, path))
        if not files.inside(path):
            outside[path] = xxh3_64_intdigest(content)
    build_files = sorted(filter(BUILD_FILE.fullmatch, files.tracked))
    return CompilerEvidence(
        texts={storable(file): xxh3_64_intdigest(_content(files, file)) for file in sorted({*read, *could_be_read})},
        branches={storable(file): _branches(_content(files, file), macros) for file in sorted(read)},
        generated=frozenset(map(storable, read - files.tracked)),
        build_files=xxh3_64_intdigest(b"\0".join(_content(files, file) for file in build_files)),
        options=_options(files, device, record),
        outside={f"{_digest_of([path]):x}": digest for path, digest in outside.items()},
        bitcode=_bitcode(files, record) if any(map(needs_the_flag, kernels)) else {},
        flags=_flag_sets(files, device),
    )


class _KnownMacros:
    """Those whose value is the same wherever device code was compiled: no file that was read sets them."""

    def __init__(self, compilations: Sequence[Compilation]) -> None:
        self._given = [dict(map(_name_and_value, one.values("-D"))) for one in compilations]
        self._variable = {name for one in compilations for name in one.values("-U")}

    def learn(self, content: bytes) -> None:
        self._variable.update(name.decode() for name in _SET_MACRO.findall(content))

    def holds(self, condition: str) -> bool | None:
        """None where the macros or the arithmetic are not known."""
        plain = re.sub(r"defined\s*\(\s*(\w+)\s*\)", r"defined \1", re.sub(r"//.*|/\*.*?\*/|\\\n", " ", condition))
        if re.search(r"[(?]", plain):
            return None
        options = [[self._term(term.strip()) for term in option.split("&&")] for option in plain.split("||")]
        if all(False in terms for terms in options):
            return False
        return any(map(all, options)) or None

    def _term(self, text: str) -> bool | None:
        if not (term := _TERM.fullmatch(text)):
            return None
        negated, defined, name = term.groups()
        values = {name} if name.isdecimal() else {given.get(name) for given in self._given}
        if len(values) != 1 or name in self._variable:
            return None
        if (value := values.pop()) is None:
            return bool(negated) if name in _FOREIGN or not _PREDEFINED.match(name) else None
        if defined or value.isdecimal():
            return bool(defined or value.strip("0")) != bool(negated)
        return None


@dataclass
class _Branch:
    may_be_compiled: bool
    lines: list[str] = field(default_factory=list)  # The conditions that lead to it, its place, and its own lines.
    is_last: bool = False  # Its condition or an earlier one holds, so no later branch of the `#if` is taken.
    conditions: tuple[str, ...] = ()


def _branches(content: bytes, macros: _KnownMacros) -> tuple[TextBranch, ...]:
    """In the order in which they open, the file itself first."""
    source = content.decode("utf-8-sig", errors="backslashreplace")
    branches = [_Branch(may_be_compiled=True)]
    around, at = branches.copy(), 0
    for line in _CONDITIONAL.finditer(source):
        word, rest = line.groups()
        around[-1].lines += _lines(source[at : line.start()])
        at = line.end()
        if len(around) == 1 and not word.startswith("if"):
            around = []
            break
        before = None if word.startswith("if") else around.pop()
        if word != "endif":
            outer, is_passed = around[-1], bool(before and before.is_last)
            condition = f"{'!' if 'ndef' in word else ''}defined {rest}" if word.endswith("def") else rest
            holds = word == "else" or macros.holds(condition)
            conditions = (*(before or outer).conditions[-32:], line[0].strip())
            place = str(len(outer.lines))
            may_be_compiled = outer.may_be_compiled and not is_passed and holds is not False
            around.append(_Branch(may_be_compiled, [*conditions, place], is_passed or bool(holds), conditions))
            branches.append(around[-1])
    if len(around) != 1:  # Some of those lines are in comments.
        return (TextBranch(_digest_of([source]), may_be_compiled=True),)
    branches[0].lines += _lines(source[at:])
    return tuple(TextBranch(_digest_of(one.lines), one.may_be_compiled) for one in branches)


def _lines(text: str) -> Iterator[str]:
    return filter(None, map(str.rstrip, text.split("\n")))


def _options(files: Files, compilations: Sequence[Compilation], record: CompilerRecord) -> dict[str, int]:
    commands = defaultdict(set)
    for one in compilations:
        folders = (files.inside(str(Path(one.folder, folder))) or "" for folder in one.values("-I"))
        commands[storable(files.inside(one.source) or one.source)].add(" ".join([*_lasting(one.arguments), *folders]))
    commands[""] = {word for link in record.links for word in _lasting(link.arguments) if word.startswith("-")}
    return {source: _digest_of(sorted(lines)) for source, lines in commands.items()}


def _flag_sets(files: Files, compilations: Sequence[Compilation]) -> tuple[FlagSet, ...]:
    flags: dict[str, set[str]] = defaultdict(set)
    for one in compilations:
        if source := files.inside(one.source):
            flags[source].update(_flags(one.arguments))
    sources = defaultdict(list)
    for source, its in sorted(flags.items()):
        sources[frozenset(its)].append(source)
    return tuple(FlagSet(its, tuple(paths)) for its, paths in sources.items())


def _flags(arguments: Sequence[str]) -> Iterator[str]:
    """A macro's value is left out where it may be new in each commit, as a version is."""
    for before, word in pairwise(arguments):
        if before == "-mllvm":
            yield f"-mllvm {word}"
        elif before in ("-D", "-U"):
            yield before + (word if _SIZE_MACRO.fullmatch(word) else word.partition("=")[0])
        elif _SHAPES_CODE.fullmatch(word):
            yield word


def _lasting(arguments: Sequence[str]) -> Iterator[str]:
    """Paths, a unit's identifier and strings such as a version differ from one checkout to the next."""
    return (word for word in arguments if not re.search(r'[/"]|^-cuid=', word))


def _bitcode(files: Files, record: CompilerRecord) -> dict[str, dict[str, int]]:
    """Only the compiler's own release is sure to read its bitcode. A program in the checkout is never run."""
    programs = [job.arguments[0] for jobs in (record.compilations, record.links) for job in jobs if job.arguments]
    beside = (
        Path(program).with_name("clang") for program in programs if program[:1] == "/" and not files.inside(program)
    )
    clang = next((path for path in beside if os.access(path, os.X_OK)), None)
    objects = [files.root / file for file in files.untracked if file.endswith((".o", ".obj"))]
    return call_tree_digests([*map(Path, record.device_bitcode), *objects], clang) if clang else {}


def _may_be_compiled(file: str) -> bool:
    return is_source(file) or not (BUILD_FILE.fullmatch(file) or DOCUMENT.search(file))


def _name_and_value(definition: str) -> tuple[str, str]:
    name, equals, value = definition.partition("=")
    return name.partition("(")[0], value if equals else "1"


def _content(files: Files, name: str) -> bytes:
    """Without the checkout's own path, which generated files may hold."""
    path = files.root / (files.inside(name) or name)
    with suppress(OSError):
        if path.is_file():
            size = path.stat().st_size
            return path.read_bytes().replace(os.fsencode(files.root), b"") if size <= _MOST_READ else b"%d" % size
    return b""


def _size(path: str) -> int:
    with suppress(OSError):
        return Path(path).stat().st_size
    return 0


def _digest_of(texts: Iterable[str]) -> int:
    return xxh3_64_intdigest(os.fsencode("\n".join(texts)))
