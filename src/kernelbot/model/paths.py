"""What a file's name says of its part in a build."""

import re

BUILD_FILE = re.compile(
    r"(.*/)?((GNU)?[Mm]ake(file)?(\..*)?|CMakeLists\.txt|CMake\w*Presets\.json|meson\.build|configure(\.ac)?|BUILD"
    r"|SCons\w+|setup\.py|(\.kernelbot|fpm)\.toml|[^/]*(build|compile)[^/]*\.py|[^/]*\.(cmake|mk|make|sh|bash|bzl))"
)
DOCUMENT = re.compile(r"(^|/)(README|LICEN[CS]E|CHANGE|docs?/|\.github/)|\.(md|rst|tex|html|png|svg)$")

COMPILER_FLAG = re.compile(
    r"(?<![\w./-])(?:-O\w?|-g\d?|-[fmDU]\w[\w=+.,:-]+|--(?:offload|gpu|amdgpu|hip)[\w=+.,:-]+|-[a-z]+(?:-[a-z]+)+=\w+)"
    r"(?![\w/-])"
)
"""As a build file spells one."""
