"""Meson."""

import re
import shlex

from kernelbot.onboard.compilers import CXX, FORTRAN, C
from kernelbot.onboard.guessing import guards
from kernelbot.onboard.guessing.build_file import BuildCommand, BuildFile, System, assignments
from kernelbot.onboard.guessing.guards import ON, Line, Options, Syntax
from kernelbot.onboard.guessing.project import Project

_LANGUAGE_NAMES = {FORTRAN: "fortran", CXX: "cpp", C: "c"}
_OPTION = r"get_option\(\s*'([\w-]+)'\s*\)"


def _meeting(condition: str) -> Options:
    """A variable stands for the option of its name until `_lines` has looked it up."""
    needs = {}
    for term in re.split(r"\band\b", re.split(r"\bor\b", condition)[0]):
        if match := re.fullmatch(rf"(?:{_OPTION}|(\w+))(\.enabled\(\))?(?:\s*==\s*'([\w-]+)')?", term.strip()):
            option, variable, feature, value = match.groups()
            needs[option or variable] = value or ("enabled" if feature else ON)
    return needs


_SYNTAX = Syntax(
    opening=r"if\b(.*)",
    alternative=r"(?:elif\b(.*)|else\b)",
    closing=r"endif\b",
    include=r"subdir\(\s*'([^']+)'",
    meeting=_meeting,
    spellings=lambda folder, _: [f"{folder}/meson.build"],
)


def _lines(project: Project, file: str) -> list[Line]:
    lines = guards.read(project, file, _SYNTAX)
    text = "\n".join(line.text for line in lines)
    if "/" in file and not re.search(r"(?m)^\s*project\s*\(", text):
        return []
    options = {name: name for name in re.findall(_OPTION, text)} | _held_options(text)
    return [Line(line, {options[name]: needs[name] for name in needs if name in options}) for line, needs in lines]


def _held_options(text: str) -> dict[str, str]:
    """By the variable that holds each."""
    return dict(re.findall(rf"(\w+)\s*=\s*{_OPTION}", text))


def _command(found: BuildFile) -> BuildCommand:
    build = "meson-build" if "build" in found.project.files else "build"
    compilers = [compiler for compiler in found.compilers if compiler.language in _LANGUAGE_NAMES]
    words = assignments({compiler.language.variable: compiler.command for compiler in compilers})
    words += [shlex.join(["meson", "setup", build, *([] if found.folder == "." else [found.folder])])]
    words += ["--buildtype release", *assignments(found.options("true") | _targets(found), "-D")]
    flags = {
        f"{name}_{kind}": " ".join(found.flags(compiler))
        for compiler in compilers
        for kind in ("args", "link_args")
        if f"'{(name := _LANGUAGE_NAMES[compiler.language])}'" in found.text.lower() and found.flags(compiler)
    }
    if flags and not found.has_own_flags:
        # Given to `setup`, they would bring in LLVM's linker wrapper, which Meson does not know for a linker.
        words += ["&& meson configure", build, *assignments(flags, "-D")]
    products = re.findall(r"\bexecutable\s*\(\s*'([\w.+-]+)'", found.text)
    return BuildCommand(
        [*words, "&& meson compile -C", build], [f"{build}/**/{name}" for name in products], tools=["meson"]
    )


def _targets(found: BuildFile) -> dict[str, str]:
    declarations = "".join(
        found.project.read(f"{found.folder}/{name}".removeprefix("./"))
        for name in ("meson.options", "meson_options.txt")
    )
    held = _held_options(found.text)
    taken = re.findall(rf"--offload-arch=(?:'\s*\+|@0@'\.format\()\s*(?:{_OPTION}|(\w+))", found.text)
    names = [option or held[variable] for option, variable in taken if option or variable in held]
    has_default = {name for name in names if re.search(rf"'{name}'[^)]*value\s*:\s*'gfx", declarations)}
    return {name: found.target for name in names if found.chosen_target or name not in has_default}


SYSTEM = System("meson", _lines, _command, declares_fortran=True)
