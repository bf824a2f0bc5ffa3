"""Whether the compiler and the build's other programs are there, and whether the compiler takes the flag."""

import re
import shutil
from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from kernelbot.builds.probe import Toolchain, probe
from kernelbot.git.repository import GitError, Repository
from kernelbot.onboard.compilers import LANGUAGES, WRAPPERS, BuildHost, program_of
from kernelbot.onboard.doctor.build import Observation, WorkflowBuild
from kernelbot.onboard.drafts import for_command, tools_of
from kernelbot.onboard.project import Project
from kernelbot.settings.schema import SETTINGS_FILE, Settings

_USUAL_COMPILERS = ("amdflang", "amdclang++", "hipcc", "flang", "clang++")
_IS_GCC = re.compile(r"GNU Fortran|\S*(gcc|g\+\+)\S* \(")
_SETS_ITS_OWN_PATH = re.compile(r"\bPATH=|(^|[;&|\s])(module|ml|source|\.|spack|conda|pip3?|pixi|uv)\s")
_NAMED_COMPILER = re.compile(r"(?:\b(?:FC|CC|CXX|HIPCXX|HIPCC)|_COMPILER)=['\"]?([\w./+-]+)")


def examine(build: WorkflowBuild) -> Iterator[Observation]:
    if build.toolchain.problem:
        fix = f"Install the compiler, or correct `compiler` and `setup` in {SETTINGS_FILE}."
        yield _missing(build, "compiler", build.toolchain.problem, fix)
    else:
        yield from _compiler(build)
    if build.toolchain.search_paths and (names := _not_on_path(build)):
        fix = f"Install it, load it in `setup`, or correct {SETTINGS_FILE}."
        yield from (_missing(build, "build", f"The build runs `{name}`, which is not on PATH.", fix) for name in names)
    if (launcher := build.settings.launcher) and not build.is_in_a_container:
        yield from _launcher(launcher)


def _missing(build: WorkflowBuild, subject: str, message: str, fix: str) -> Observation:
    if build.elsewhere:
        return Observation(subject, "warning", message, f"Perhaps nothing, since {build.elsewhere}.")
    return Observation(subject, "problem", message, fix)


def _compiler(build: WorkflowBuild) -> Iterator[Observation]:
    settings, found = build.settings, build.toolchain
    if found.compiler:
        yield Observation("compiler", "ok", _named(found))
    elif likely := next(_likely_compilers(build), None):
        found = probe(replace(settings, compiler=likely, setup=build.setup), build.root)
        fix = f'If the build uses it, write compiler = "{likely}" in {SETTINGS_FILE}. Otherwise name the one it uses.'
        yield Observation("compiler", "warning", f"The settings name none. The likeliest is {_named(found)}", fix)
    else:
        fix = f'Write compiler = "amdflang", or the one that the build uses, in {SETTINGS_FILE}; `setup` can load it.'
        yield Observation("compiler", "warning", "The settings name none, and none of the usual ones is on PATH.", fix)
        return
    yield _flag(settings, found)


def _likely_compilers(build: WorkflowBuild) -> Iterator[str]:
    with suppress(GitError):
        draft = for_command(
            build.settings.build or "", Project(Repository(build.root)), BuildHost(build.root, build.setup)
        )
        yield from (compiler.command for compiler in draft.compilers if compiler.works)
    yield from (name for name in _USUAL_COMPILERS if _is_on_path(name, build.toolchain))


def _named(toolchain: Toolchain) -> str:
    return f"{toolchain.compiler}: {(toolchain.identity or '').rpartition(' [')[0] or toolchain.problem}"


def _flag(settings: Settings, toolchain: Toolchain) -> Observation:
    option, takes_option = settings.stabilize_option, toolchain.takes_option
    if settings.stabilize == "off":
        return Observation("flag", "ok", "`stabilize` is off, so builds get no flag.")
    if takes_option:
        return Observation("flag", "ok", f"{option} reaches the device link.")
    if takes_option is None and settings.stabilize != "require" and _IS_GCC.match(toolchain.identity or ""):
        return Observation("flag", "ok", f"GCC has no use for {option}, which is LLVM's.")
    if takes_option is None:
        fix = "Check that it can link for gfx90a. A comparison's report still says whether the flag was applied."
        return Observation("flag", "warning", f"A tiny link did not show whether the compiler takes {option}.", fix)
    if settings.stabilize == "require":
        fix = 'Use a compiler that has it, or set stabilize = "auto".'
        return Observation("flag", "problem", f"The compiler lacks {option}, which the settings require.", fix)
    fix = "Nothing to do, unless you build with AMD's AFAR 23.2 or later, which has it: then name that compiler."
    return Observation("flag", "warning", f"The compiler lacks {option}, so both sides are built without it.", fix)


def _not_on_path(build: WorkflowBuild) -> list[str]:
    """The default image has the build tools. A compiler that the settings name has a row of its own."""
    command = "" if "build" in build.unknown else build.settings.build or ""
    if _SETS_ITS_OWN_PATH.search(command):
        return []
    words = _NAMED_COMPILER.findall(command)
    named = (word for word in words if word in WRAPPERS or any(each.is_driver(word) for each in LANGUAGES))
    compilers = [word for word in named if word != build.toolchain.compiler and not re.match(r"[^/]+/", word)]
    tools = [] if build.is_in_a_container else tools_of(command)
    return [name for name in dict.fromkeys([*tools, *compilers]) if not _is_on_path(name, build.toolchain)]


def _is_on_path(name: str, toolchain: Toolchain) -> bool:
    return bool(shutil.which(name, path=dict(toolchain.search_paths).get("PATH")))


def _launcher(launcher: str) -> Iterator[Observation]:
    """It runs before `setup`."""
    name = program_of(launcher)
    if re.fullmatch(r"[\w.+-]+", name) and not shutil.which(name):
        message = f"`launcher` runs `{name}`, which is not on PATH."
        yield Observation("build", "problem", message, "Use a runner that can submit jobs, or remove `launcher`.")
