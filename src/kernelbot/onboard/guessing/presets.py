"""Chooses among a project's CMake presets."""

import json
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec import Struct

from kernelbot.model.errors import BadInput
from kernelbot.onboard.guessing.build_file import BuildFile
from kernelbot.onboard.guessing.project import Project

_NAMES_AMD = re.compile(r"amd(?!64)|rocm", re.IGNORECASE)
_NAMES_AN_AMD_GPU = re.compile(r"amdgcn|amdgpu|\bhip\b|_hip|gfx\d|\bmi\d{3}|(use|with|enable)_rocm", re.IGNORECASE)
_NAMES_A_GPU = re.compile(r"gpu|offload", re.IGNORECASE)
_FOR_OTHERS = re.compile(r"cuda|nvidia|nvhpc|nvfortran|nvptx|\bsm_\d|intel|oneapi|\bifx|sycl|windows|darwin", re.I)
_FOR_DEBUGGING = re.compile(r"debug|saniti[sz]|asan|coverage", re.IGNORECASE)
_OFF = ("", "OFF", "FALSE", "NO", "0", "NONE")


class _Typed(Struct):
    value: str | bool


class _Entry(Struct, rename="camel"):
    name: str
    hidden: bool = False
    inherits: str | list[str] = []
    generator: str = ""
    toolchain_file: str = ""
    cache_variables: dict[str, str | bool | _Typed | None] = {}
    environment: dict[str, str | None] = {}


class _File(Struct, rename="camel"):
    include: list[str] = []
    configure_presets: list[_Entry] = []


class Preset(NamedTuple):
    name: str
    variables: dict[str, str]  # Of the cache and the environment, with the inherited ones.
    is_multi_config: bool

    @property
    def offloads(self) -> bool:
        """One that only chooses AMD's compilers may be for the CPU."""
        is_for_a_gpu = _NAMES_A_GPU.search(self.signs) and not _FOR_OTHERS.search(self.signs)
        return bool(_NAMES_AN_AMD_GPU.search(self.signs) or is_for_a_gpu)

    @property
    def is_for_amd(self) -> bool:
        return bool(_NAMES_AMD.search(self.signs) or _NAMES_AN_AMD_GPU.search(self.signs))

    @property
    def signs(self) -> str:
        turned_on = (f"{name}={value}" for name, value in self.variables.items() if value.upper() not in _OFF)
        return " ".join([self.name, *turned_on])


def choose(found: BuildFile) -> Preset | None:
    """One for the GPU, or else for AMD's compilers, or else the project's usual one."""
    entries = {entry.name: entry for entry in _entries(found.project, f"{found.folder}/CMakePresets.json", set())}
    presets = [_resolved(entry, entries) for entry in entries.values() if not entry.hidden]
    fitting = [
        each for each in presets if each.offloads or each.is_for_amd or each.name.lower() in ("default", "release")
    ]

    def rank(preset: Preset) -> tuple[bool, ...]:
        signs = preset.signs
        has_target = found.target in signs
        has_compiler = any(compiler.command in signs for compiler in found.compilers)
        is_optimized = not _FOR_DEBUGGING.search(signs)
        return preset.offloads, is_optimized, has_target, preset.is_for_amd, has_compiler

    return max(fitting, key=rank, default=None)


def _entries(project: Project, file: str, seen: set[str]) -> Iterator[_Entry]:
    file = posixpath.normpath(file)
    if file in seen or not (text := project.read(file)):
        return
    seen.add(file)
    try:
        parsed = msgspec.convert(json.loads(text), _File)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{file} cannot be read as CMake presets: {error}. Correct it, or pass --build.") from error
    yield from parsed.configure_presets
    for included in parsed.include:
        yield from _entries(project, posixpath.join(posixpath.dirname(file), included), seen)


def _resolved(entry: _Entry, entries: dict[str, _Entry]) -> Preset:
    variables: dict[str, str] = {}
    generator = ""
    for each in reversed(list(_lineage(entry, entries, set()))):
        given = {**each.environment, **each.cache_variables}
        variables |= {name: _text(value) for name, value in given.items()}
        variables |= {"CMAKE_TOOLCHAIN_FILE": each.toolchain_file} if each.toolchain_file else {}
        generator = each.generator or generator
    return Preset(entry.name, variables, "Multi-Config" in generator)


def _lineage(entry: _Entry, entries: dict[str, _Entry], seen: set[str]) -> Iterator[_Entry]:
    """Itself, then its parents. The earlier one wins."""
    seen.add(entry.name)
    yield entry
    for name in [entry.inherits] if isinstance(entry.inherits, str) else entry.inherits:
        if name in entries and name not in seen:
            yield from _lineage(entries[name], entries, seen)


def _text(value: str | bool | _Typed | None) -> str:
    return _text(value.value) if isinstance(value, _Typed) else "" if value is None else str(value)
