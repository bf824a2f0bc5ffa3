"""Meson."""

import ast
import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from configparser import ConfigParser
from pathlib import Path

from kernelbot.onboard.build_tools import gpu_options
from kernelbot.onboard.build_tools.build_file import (
    OFFLOAD_FLAG,
    BuildFile,
    BuildTool,
    Choice,
    Command,
    Record,
    switches,
)
from kernelbot.onboard.compilers import CXX, FORTRAN, C
from kernelbot.onboard.project import Project, read_text
from kernelbot.onboard.quoting import Options, spelt

_FILE = "meson-private/cmd_line.txt"
_LANGUAGES = {FORTRAN: "fortran", CXX: "cpp", C: "c"}
_ARGUMENTS = re.compile(r"(fortran|cpp|c)_(link_)?args")
_OPTION = re.compile(r"(?ms)^\s*option\s*\(\s*'([\w-]+)'(.*?)\)\s*$")


def record(folder: Path, project: Project) -> Record | None:
    """Meson keeps the options of its command line. What it took from the environment is only in its introspection."""
    if not (text := read_text(folder / _FILE)):
        return None
    info, found, values = (
        json.loads(read_text(folder / f"meson-info/{name}.json") or "null")
        for name in ("meson-info", "intro-compilers", "intro-buildoptions")
    )
    if not (info and found and values):
        return None
    source, recorded = (Path(info["directories"][name]) for name in ("source", "build"))
    if not (entry := project.locate(source / "meson.build", recorded, folder)):
        return None
    given = ConfigParser(interpolation=None, delimiters="=")
    vars(given)["optionxform"] = str  # Names keep their case.
    given.read_string(text)
    host = found["host"]
    commands = {language: " ".join(host[name]["exelist"]) for language, name in _LANGUAGES.items() if name in host}
    # Meson adds a compiler cache by itself.
    compilers = {language: re.sub(r"^\S*ccache ", "", command) for language, command in commands.items()}
    options = {language.variable: command for language, command in compilers.items() if command not in ("cc", "c++")}
    options |= {f"-D{name}": value for name, value in given["options"].items() if name != "prefix"}
    for each in values:
        if _ARGUMENTS.fullmatch(each["name"]) and each["value"]:
            options[f"-D{each['name']}"] = shlex.join(each["value"])
    for kind in ("native", "cross"):
        for index, path in enumerate(ast.literal_eval(given["properties"].get(f"{kind}_file", "[]"))):
            options[f"--{kind}-file {index}"] = path
    return Record(_FILE, entry, source, recorded, options, compilers, _command)


def _command(source: str, folder: str, options: Options) -> str:
    """Given to `setup`, offload flags would bring in LLVM's linker wrapper, which Meson does not know for a linker."""
    late = {
        name: flags for name, flags in options.items() if name.endswith("_args") and OFFLOAD_FLAG.search(f"{flags}")
    }
    words = spelt({name: value for name, value in options.items() if not name.startswith("-")})
    words += [shlex.join(["meson", "setup", folder, *([] if source == "." else [source])])]
    for name in (name for name in options if name.startswith("-") and name not in late):
        words += spelt({name.split()[0]: options[name]})  # A number tells several files of one kind apart.
    words += ["&& meson configure", shlex.quote(folder), *spelt(late)] if late else []
    return " ".join([*words, "&& meson compile -C", shlex.quote(folder)])


def _read(project: Project, file: str) -> str:
    is_top = "/" not in file or re.search(r"(?m)^\s*project\s*\(", project.code(file))
    return project.code_with(file, r"meson(\.build|\.options|_options\.txt)") if is_top else ""


def _choices(found: BuildFile) -> list[Choice]:
    return switches((f"-D{name}", *each) for name, rest in _OPTION.findall(found.text) for each in _values(rest))


def _values(declaration: str) -> Iterator[tuple[str, str]]:
    """Those that are not the default, each with the option's description."""
    keys = {key: value.strip("'") for key, value in re.findall(r"(\w+)\s*:\s*('[^']*'|\[.*?\]|\w+)", declaration, re.S)}
    listed = filter(gpu_options.is_gpu_switch, re.findall(r"'(.*?)'", keys.get("choices", "")))
    for value in {"boolean": ["true"], "feature": ["enabled"]}.get(keys.get("type", ""), list(listed)):
        if value != keys.get("value", "true"):
            yield value, keys.get("description", "")


def _draft(found: BuildFile) -> Command:
    compilers = [compiler for compiler in found.compilers if compiler.language in _LANGUAGES]
    options = {compiler.language.variable: compiler.command for compiler in compilers} | {"-Dbuildtype": "release"}
    for name, rest in _OPTION.findall(found.text):
        if re.search(r"(gpu|offload|hip|rocm)[-_]?(arch|target)", name) and (found.chosen_target or "gfx" not in rest):
            options |= {f"-D{name}": found.target} if re.search("'(string|array)'", rest) else {}
    for compiler in compilers:
        if f"'{(name := _LANGUAGES[compiler.language])}'" in found.text.lower() and found.flags(compiler):
            options |= dict.fromkeys((f"-D{name}_args", f"-D{name}_link_args"), " ".join(found.flags(compiler)))
    folder, programs = found.project.build_folder, re.findall(r"\bexecutable\s*\(\s*'([\w.+-]+)'", found.text)
    build = _command(found.folder, folder, {**options, **found.choice.options})
    return Command(build, [posixpath.join(folder, "**", name) for name in programs])


TOOL = BuildTool("meson", _read, _choices, _draft, declares_fortran=True)
