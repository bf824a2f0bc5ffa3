"""The Fortran Package Manager."""

import re
import shlex

from kernelbot.onboard.compilers import CXX, FORTRAN, C
from kernelbot.onboard.guessing.build_file import BuildCommand, BuildFile, System
from kernelbot.onboard.guessing.guards import ON, Line, uncommented
from kernelbot.onboard.guessing.project import Project

_FLAG_PREFIXES = {FORTRAN: "--", CXX: "--cxx-", C: "--c-"}


def _lines(project: Project, file: str) -> list[Line]:
    """A line needs the feature that it belongs to, as in `gpu.flags = "..."` under `[features]`."""
    lines, table = [], ""
    for text in uncommented(project.read(file)).splitlines():
        if header := re.fullmatch(r"\s*\[+(.*?)\]+\s*", text):
            table = header[1].strip()
        feature = re.match(r"features\.([\w-]+)", table if header else f"{table}.{text.strip()}")
        lines.append(Line(text, {feature[1]: ON} if feature else {}))
    return lines


def _command(found: BuildFile) -> BuildCommand:
    features = ",".join(found.switches)
    words = ["fpm", "build", *(["--features", features] if features else ["--profile", "release"])]
    for compiler in found.compilers:
        if prefix := _FLAG_PREFIXES.get(compiler.language):
            # fpm's release profile gives flang no optimization level.
            flags = ["-O3", *([] if found.has_own_flags else found.flags(compiler))]
            words += [f"{prefix}compiler", compiler.command, f"{prefix}flag", " ".join(flags)]
    return BuildCommand([shlex.join(words)], ["build/*/app/*"], found.folder, ["fpm"])


SYSTEM = System("fpm", _lines, _command)
