"""Guesses from a project's files how it is built, and writes that down as settings."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

_JOBS = '-j "$(nproc)"'
_COMPILERS = re.compile(
    r"(?<![\w./+-])((?:[\w.]+-)?(?:amd)?(?:flang(?:-new)?|clang(?:\+\+)?)(?:-\d+)?|hipcc)(?![\w/+-])"
)
_NESTING = ("CMakeLists.txt", "meson.build")  # The top file includes those of the folders below.


class Guess(NamedTuple):
    system: str | None = None  # The file that gave it away.
    build: str | None = None
    binaries: tuple[str, ...] = ()
    compiler: str | None = None


class _System(NamedTuple):
    files: tuple[str, ...]
    build: str
    binaries: Callable[[str], Sequence[str]]  # From the text of all the files of that name.


def _cmake_binaries(text: str) -> list[str]:
    programs = re.findall(r"add_executable\s*\(\s*([\w.+-]+)\s(?!\s*(?:IMPORTED|ALIAS))", text, re.IGNORECASE)
    libraries = re.findall(r"add_library\s*\(\s*([\w.+-]+)\s+SHARED", text, re.IGNORECASE)
    return [f"build/**/{name}" for name in (*programs, *(f"lib{name}.so" for name in libraries))]


def _meson_binaries(text: str) -> list[str]:
    return [f"build/**/{name}" for name in re.findall(r"\bexecutable\s*\(\s*'([\w.+-]+)'", text)]


def _make_binaries(text: str) -> list[str]:
    """The default goal, or what it depends on if it is phony."""
    variables = dict(re.findall(r"^(\w+)\s*[:?]?=[ \t]*(.*)", text, re.MULTILINE))
    text = re.sub(r"\$[({](\w+)[)}]", lambda match: variables.get(match[1], match[0]).strip(), text)
    goal = re.search(r"^([\w/][\w./+-]*)[ \t]*:(?![:=])(.*)", text, re.MULTILINE)
    if not goal:
        return []
    phony = {"all", "default", *" ".join(re.findall(r"^\.PHONY\s*:(.*)", text, re.MULTILINE)).split()}
    names = goal[2].partition("#")[0].split() if goal[1] in phony else [goal[1]]
    return [name for name in names if name not in phony and re.fullmatch(r"[\w./+-]+", name)]


def _script_binaries(text: str) -> list[str]:
    return [name for name in re.findall(r"\s-o\s+([\w./+-]+)(?=\s|$)", text) if not name.endswith(".o")]


# A project with several is built by the first, since the later ones are often generated or only wrap it.
_SYSTEMS = (
    _System(
        ("CMakeLists.txt",),
        f"cmake -S . -B build -DCMAKE_BUILD_TYPE=Release && cmake --build build {_JOBS}",
        _cmake_binaries,
    ),
    _System(("fpm.toml",), "fpm build --profile release", lambda _: ["build/*/app/*"]),
    _System(("meson.build",), "meson setup build --buildtype release && meson compile -C build", _meson_binaries),
    _System(("configure",), f"./configure && make {_JOBS}", lambda _: []),
    _System(("configure.ac",), f"autoreconf --install && ./configure && make {_JOBS}", lambda _: []),
    _System(("GNUmakefile", "Makefile", "makefile"), f"make {_JOBS}", _make_binaries),
    _System(("build.sh",), "bash build.sh", _script_binaries),
)


def guess(root: Path, tracked: Sequence[str]) -> Guess:
    """`tracked` are the project's files, which leaves out those of a build folder."""
    for system in _SYSTEMS:
        for name in filter(lambda name: (root / name).is_file(), system.files):
            nested = [root / path for path in tracked if path.endswith(f"/{name}") and name in _NESTING]
            text = "\n".join(path.read_text(errors="replace") for path in [root / name, *nested] if path.is_file())
            text = re.sub(r"(?m)^\s*#.*", "", text)
            compiler = min(_COMPILERS.findall(text), key=lambda compiler: "flang" not in compiler, default=None)
            return Guess(name, system.build, tuple(dict.fromkeys(system.binaries(text))), compiler)
    return Guess()


def settings_text(found: Guess) -> str:
    def line(key: str, value: str | Sequence[str] | None, example: str) -> str:
        return f"{key} = {json.dumps(value, ensure_ascii=False)}" if value else f"# {key} = {example}"

    return f"""\
# kernelbot's settings. `kernelbot doctor` checks them.

# Runs at the top of a fresh checkout, and must build for the GPU.
{line("build", found.build, '"make"')}

# What the build makes that holds kernels, as globs.
{line("binaries", found.binaries, '["build/app"]')}

# The GPU compiler that the build uses. A tiny link with it shows whether it takes the stabilizing flag.
{line("compiler", found.compiler, '"amdflang"')}

# Runs first, in the build's shell.
# setup = "module load rocm"

# A change that touches none of these passes without a build.
# paths = ["src/", "{found.system or "Makefile"}"]

# To see the reports for a week before they can fail a check:
# [policy]
# report-only = true
"""
