"""What a file's name says of its part in a build."""

import re
from typing import Literal

BuildSystem = Literal["cmake", "fpm", "meson", "autotools", "make", "script"]

ENTRY_FILES: dict[BuildSystem, str] = {
    "cmake": r"CMakeLists\.txt",
    "fpm": r"fpm\.toml",
    "meson": r"meson\.build",
    "autotools": r"configure(\.ac)?",
    "make": r"GNUmakefile|[Mm]akefile",
    "script": r"(build|compile|make)([-_.][\w.-]+)?\.(ba)?sh|[\w.-]+[-_]build\.sh|build|compile",
}
"""Patterns for the name of the file that each kind of build starts from."""

BUILD_FILE = re.compile(
    rf"(.*/)?({'|'.join(ENTRY_FILES.values())}|(GNU)?[Mm]ake(file)?(\..*)?|CMake\w*Presets\.json|BUILD|SCons\w+"
    r"|setup\.py|\.kernelbot\.toml|[^/]*(build|compile)[^/]*\.py|[^/]*\.(cmake|mk|make|sh|bash|bzl))"
)
DOCUMENT = re.compile(r"(^|/)(README|LICEN[CS]E|CHANGE|docs?/|\.github/)|\.(md|rst|tex|html|png|svg)$")

COMPILER_FLAG = re.compile(
    r"(?<![\w./-])(?:-O\w?|-g\d?|-[fmDU]\w[\w=+.,:-]+|--(?:offload|gpu|amdgpu|hip)[\w=+.,:-]+|-[a-z]+(?:-[a-z]+)+=\w+)"
    r"(?![\w/-])"
)
"""As a build file spells one."""
