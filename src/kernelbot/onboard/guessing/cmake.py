"""CMake."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import msgspec
from msgspec import Struct

from kernelbot.model.errors import BadInput
from kernelbot.onboard.compilers import CXX, HIP, Compiler, program_of
from kernelbot.onboard.guessing import guards
from kernelbot.onboard.guessing.build_file import JOBS, BuildCommand, BuildFile, System, assignments
from kernelbot.onboard.guessing.guards import ON, Line, Options, Syntax
from kernelbot.onboard.guessing.project import Project

_NAME = r'"?(?:\$\{)?([\w${}]*\w)\}?"?'
_DECLARED = re.compile(r"(?i:option)\s*\(\s*(\w+)|(?i:set)\s*\(\s*(\w+)\s[^)]*\bCACHE\s+(?!INTERNAL)")
_NOT_THE_USERS = re.compile(r"(CMAKE|PROJECT|HAVE|HAS)_.*|.*_(FOUND|ID|VERSION)|UNIX|LINUX|WIN32|APPLE|MSVC|TRUE|_.*")
_TARGET_NAME = re.compile(r"(\w+_)?(AMD_?GPU|GPU|OFFLOAD|HIP|ROCM)_?(ARCH(S|ITECTURES?)?|TARGETS)")

_NAMES_AMD = re.compile(r"amd(?!64)|rocm", re.IGNORECASE)
_NAMES_AN_AMD_GPU = re.compile(r"amdgcn|amdgpu|\bhip\b|_hip|gfx\d|\bmi\d{3}|(use|with|enable)_rocm", re.IGNORECASE)
_NAMES_A_GPU = re.compile(r"gpu|offload", re.IGNORECASE)
_FOR_OTHERS = re.compile(r"cuda|nvidia|nvhpc|nvfortran|nvptx|\bsm_\d|intel|oneapi|\bifx|sycl|windows|darwin", re.I)
_FOR_DEBUGGING = re.compile(r"debug|saniti[sz]|asan|coverage", re.IGNORECASE)
_OFF = ("", "OFF", "FALSE", "NO", "0", "NONE")


def _meeting(condition: str) -> Options:
    """Of alternatives, the first will do."""
    needs = {}
    for term in re.split(r"\bAND\b", re.split(r"\bOR\b", condition)[0]):
        term = term.strip("() \t")
        if match := re.fullmatch(rf'(?:DEFINED\s+)?{_NAME}|NOT[\s(]+{_NAME}\s+STREQUAL\s+""', term):
            needs[match[1] or match[2]] = ON
        elif match := re.fullmatch(rf'{_NAME}\s+(?:STREQUAL|MATCHES)\s+"?\^?([\w-]+)\$?"?', term):
            needs[match[1]] = match[2]
    return needs


def _spellings(name: str, project: Project) -> Iterator[str]:
    path = re.sub(r"^\$\{\w+\}/", "", name)
    yield from (path, f"{path}/CMakeLists.txt")
    yield from sorted(file for file in project.files if file.endswith(f"/{path}.cmake"))


_SYNTAX = Syntax(
    opening=r"if\s*\((.*)",
    alternative=r"else(?:if\s*\((.*)|\s*\()",
    closing=r"endif\s*\(",
    include=r'(?:include|add_subdirectory)\s*\(\s*"?([^\s")]+)',
    meeting=lambda condition: _meeting(condition.replace("${PROJECT_NAME}", "PROJECT_NAME")),
    spellings=_spellings,
)


def _lines(project: Project, file: str) -> list[Line]:
    lines = guards.read(project, file, _SYNTAX)
    text = "\n".join(line.text for line in lines)
    named = re.search(r'(?im)^\s*project\s*\(\s*"?([^\s")]*)', text)
    if "/" in file and not named:
        return []
    name = named[1] if named else ""
    lines = [
        Line(line.replace("${PROJECT_NAME}", name), {key.replace("PROJECT_NAME", name): needs[key] for key in needs})
        for line, needs in lines
    ]
    text = text.replace("${PROJECT_NAME}", name)
    declared, assigned = _declared(text), set(re.findall(r"(?i:set|foreach)\s*\(\s*(\w+)", text))
    return guards.only(
        lines, lambda key: key in declared or not (key in assigned or "$" in key or _NOT_THE_USERS.fullmatch(key))
    )


def _declared(text: str) -> set[str]:
    return {"".join(names) for names in _DECLARED.findall(text)}


def _command(found: BuildFile) -> BuildCommand:
    build = "cmake-build" if "build" in found.project.files else "build"
    preset = choose(found)
    settled = preset.variables if preset else {}
    found = replace(found, preset=" ".join(settled.values()))
    own_flags = found.has_own_flags or any(guards.FLAG.search(value) for value in settled.values())
    variables = {"CMAKE_BUILD_TYPE": "Release"}
    # A preset for the GPU has made these choices.
    if not (preset and preset.offloads):
        variables |= found.options("ON")
    own_flags |= any(name.endswith("FLAGS") for name in variables)
    variables |= _targets(found)
    variables = {name: value for name, value in variables.items() if name not in settled}
    if found.chosen_target:
        variables |= _targets(found)
    for compiler in found.compilers:
        variables |= _compiler(found, compiler, [] if own_flags else found.flags(compiler), settled)
    configure = ["cmake", "-S", found.folder, *(["--preset", preset.name] if preset else []), "-B", build]
    make = ["cmake", "--build", build, *(["--config", "Release"] if preset and preset.is_multi_config else [])]
    words = [shlex.join(configure), *assignments(variables, "-D"), "&&", shlex.join(make), JOBS]
    products = [f"{build}/**/{name}" for name in _products(found.text)]
    return BuildCommand(words, products, tools=["cmake"], compilers=found.compilers)


def _targets(found: BuildFile) -> dict[str, str]:
    """A variable that the build sets itself, as in a loop, would take no notice."""
    declared, assigned = _declared(found.text), re.findall(r"(?i:set|foreach)\s*\(\s*(\w+)", found.text)
    values = {name: value for name, value in found.target_variables().items() if name not in assigned}
    names = sorted(name for name in declared if _TARGET_NAME.fullmatch(name) or name in found.target_variables())
    if HIP in found.offloaded:
        names.append("CMAKE_HIP_ARCHITECTURES" if _has_hip_language(found) else "GPU_TARGETS")
    return {name: found.target for name in names if found.lacks_target(name)} | values


def _compiler(found: BuildFile, compiler: Compiler, flags: list[str], settled: Options) -> dict[str, str]:
    language, command = compiler.language, compiler.command.split()
    if language is CXX and HIP in found.offloaded and CXX not in found.offloaded and not _has_hip_language(found):
        return {}  # HIP's compiler takes its place.
    if language is HIP:
        flags = []
        if not _has_hip_language(found):
            language = CXX
        elif posixpath.basename(program_of(compiler.command)) == "hipcc":  # CMake refuses it, and finds the one behind.
            return {}
    prefix = f"CMAKE_{language.name.replace('+', 'X')}"
    if not flags:
        return {f"{prefix}_COMPILER": ";".join(command)}
    if f"{prefix}_FLAGS" in settled or re.search(
        rf"(?i:set)\s*\(\s*{prefix}_FLAGS\s(?![^)]*{prefix}_FLAGS)", found.text
    ):
        return {f"{prefix}_COMPILER": ";".join(command + flags)}  # The project would overwrite ours, or we its.
    return {f"{prefix}_COMPILER": ";".join(command), f"{prefix}_FLAGS": " ".join(flags)}


def _has_hip_language(found: BuildFile) -> bool:
    return bool(re.search(r"(?i:enable_language|project)\s*\([^)]*\bHIP\b", found.text))


def _products(text: str) -> list[str]:
    programs = re.findall(r"add_executable\s*\(\s*([\w.+-]+)\s(?!\s*(?:IMPORTED|ALIAS))", text, re.IGNORECASE)
    libraries = re.findall(r"add_library\s*\(\s*([\w.+-]+)\s+SHARED", text, re.IGNORECASE)
    return [*programs, *(f"lib{name}.so" for name in libraries)]


SYSTEM = System("cmake", _lines, _command, declares_fortran=True)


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
