"""CMakeCache.txt, which mixes what the user asked for with the project's defaults and with what CMake found."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from kernelbot.onboard.build_tools import cmake, presets
from kernelbot.onboard.build_tools.build_file import Record
from kernelbot.onboard.build_tools.presets import Preset
from kernelbot.onboard.compilers import LANGUAGES
from kernelbot.onboard.project import Project, read_text

_FILE = "CMakeCache.txt"
_ENTRY = re.compile(r"""(?m)^(?://(.*)\n)?"?(\w[\w.+-]*)"?:([A-Z]+)=(?:'(.*\s)'|(.*?))[ \t]*$""")
_OF_A_MODULE = re.compile(r"(CPACK|CTEST|FETCHCONTENT|MPI|MPIEXEC|OpenMP|OpenACC|HDF5)_")
_INPUT_OF_CMAKE = re.compile(
    r"CMAKE_(BUILD_TYPE|TOOLCHAIN_FILE|HIP_ARCHITECTURES|\w+_(STANDARD|LAUNCHER|FLAGS))|MPI_[A-Za-z]+_COMPILER"
)
_IDLE = re.compile(
    r"CMAKE_(INSTALL_PREFIX|EXPORT_COMPILE_COMMANDS|VERBOSE_MAKEFILE|MAKE_PROGRAM|COLOR_\w+)|\w+_INSTALL_DIR"
)
_OF_THE_SYSTEM = re.compile(r"/usr(/local)?($|/(bin|include|lib|lib64|share)/)|/(bin|lib|lib64)/")
_PACKAGE = re.compile(r"(.+?)/(lib\w*(/[\w-]+-gnu)?|share)/(cmake/[^/]+|[^/]+/cmake)/?")
_USUAL_COMPILER = re.compile(r"/usr/bin/(cc|c\+\+)")
_USUAL_FLAGS = {
    "Release": "-O3 -DNDEBUG",
    "RelWithDebInfo": "-O2 -g -DNDEBUG",
    "MinSizeRel": "-Os -DNDEBUG",
    "Debug": "-g",
}


class _Entry(NamedTuple):
    kind: str
    value: str
    help: str


def record(folder: Path, project: Project) -> Record | None:
    found = _ENTRY.findall(read_text(folder / _FILE))
    entries = {name: _Entry(kind, padded or value, description) for description, name, kind, padded, value in found}
    cache = {name: entry.value for name, entry in entries.items()}
    if not {"CMAKE_HOME_DIRECTORY", "CMAKE_CACHEFILE_DIR"} <= cache.keys():
        return None
    source, recorded = Path(cache["CMAKE_HOME_DIRECTORY"]), Path(cache["CMAKE_CACHEFILE_DIR"])
    if not (entry_file := project.locate(source / "CMakeLists.txt", recorded, folder)):
        return None
    compilers = {
        language: ";".join([compiler, *cache.get(f"{name}_ARG1", "").split()] if ";" not in compiler else [compiler])
        for language in LANGUAGES
        if (compiler := cache.get(name := cmake.variable(language, "COMPILER"))) and "NOTFOUND" not in compiler
    }
    options, others = {}, set()
    if "Multi-Config" in (generator := cache.get("CMAKE_GENERATOR", "")):
        built = [name for name in _USUAL_FLAGS if any(folder.glob(f"**/*.dir/{name}/**/*.o"))]
        options["--config"], others = next(iter(built), "Release"), set(built[1:])
    configuration = options.get("--config") or cache.get("CMAKE_BUILD_TYPE", "")
    chosen = _chosen(entries, _defaults(cmake.read(project, entry_file), source, recorded), configuration)
    chosen |= {
        cmake.variable(each, "COMPILER"): name
        for each, name in compilers.items()
        if not _USUAL_COMPILER.fullmatch(name)
    }
    offered = presets.read(project, str(Path(entry_file).parent))
    if preset := next((each for each in offered if _configured(each, cache, source, recorded)), None):
        options["--preset"] = preset.name
        chosen = {name: value for name, value in chosen.items() if name not in preset.variables or "gfx" in value}
    if generator != ((preset and preset.generator) or "Unix Makefiles"):
        options["-G"] = generator
    options |= {f"-D{name}": value for name, value in chosen.items()}
    commands = {language: compiler.replace(";", " ") for language, compiler in compilers.items()}
    return Record(_FILE, entry_file, source, recorded, options, commands, cmake.command, frozenset(others))


def _chosen(entries: Mapping[str, _Entry], defaults: Mapping[str, set[str]], configuration: str) -> dict[str, str]:
    """A default stays the project's to change. A value that may or may not be one is kept."""
    folder = entries["CMAKE_CACHEFILE_DIR"].value
    packages = (_PACKAGE.fullmatch(entry.value) for name, entry in entries.items() if name.endswith("_DIR"))
    prefixes = entries["CMAKE_PREFIX_PATH"].value.split(";") if "CMAKE_PREFIX_PATH" in entries else []
    prefixes += [each[1] for each in packages if each and not Path(each[0]).is_relative_to(folder)]
    prefixes = [each for each in dict.fromkeys(prefixes) if each and not _OF_THE_SYSTEM.match(each)]

    def is_chosen(name: str, kind: str, value: str, description: str) -> bool:
        is_advanced = f"{name}-ADVANCED" in entries
        if kind in ("INTERNAL", "STATIC") or _IDLE.fullmatch(name) or value.endswith("NOTFOUND"):
            return False
        if kind == "UNINITIALIZED" or "specified on the command line" in description:
            return True
        if _INPUT_OF_CMAKE.fullmatch(name.removesuffix(f"_{configuration.upper()}")):
            is_usual = name.endswith(f"_{configuration.upper()}") and value == _USUAL_FLAGS.get(configuration)
            return bool(value) and not (is_usual or (kind == "FILEPATH" and _OF_THE_SYSTEM.match(value)))
        if name in defaults:
            return defaults[name] != {cmake.meaning(value)}
        if kind in ("PATH", "FILEPATH"):
            is_found = _OF_THE_SYSTEM.match(value) or any(map(Path(value).is_relative_to, (*prefixes, folder)))
            return bool(value) and not (is_found or is_advanced or name.startswith("CMAKE_"))
        return bool(value) and not (name.startswith("CMAKE_") or (is_advanced and _OF_A_MODULE.match(name)))

    chosen = {name: entry.value for name, entry in entries.items() if is_chosen(name, *entry)}
    return chosen | ({"CMAKE_PREFIX_PATH": ";".join(prefixes)} if prefixes else {})


def _defaults(text: str, source: Path, folder: Path) -> dict[str, set[str]]:
    """An option may be declared in several places."""
    defaults = defaultdict(set)
    for option in cmake.declared(text):
        default = re.sub(r"\$\{(?:CMAKE|PROJECT)_(SOURCE|BINARY)_DIR\}", r"<\1>", option.default)
        defaults[option.name].add(
            cmake.meaning(default.replace("<SOURCE>", str(source)).replace("<BINARY>", str(folder)))
        )
    return defaults


def _configured(preset: Preset, cache: Mapping[str, str], source: Path, folder: Path) -> bool:
    """CMake does not record the preset. One that names this folder and agrees with the cache gives the same build."""

    def expanded(text: str) -> str:
        for macro, value in {"sourceDir": source, "sourceParentDir": source.parent, "presetName": preset.name}.items():
            text = text.replace(f"${{{macro}}}", str(value))
        return text

    def agrees(name: str, value: str) -> bool:
        cached = cache.get(name, "")
        return "$" in value or cmake.meaning(value) == cmake.meaning(cached) or cached.endswith(f"/{value}")

    is_here = bool(preset.binary_dir) and (source / expanded(preset.binary_dir)).resolve() == folder.resolve()
    return is_here and all(agrees(name, expanded(value)) for name, value in preset.variables.items())
