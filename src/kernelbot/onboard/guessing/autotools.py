"""Autoconf, and a `configure` script of any other make."""

import posixpath
import re

from kernelbot.onboard.guessing import guards
from kernelbot.onboard.guessing.build_file import BuildCommand, BuildFile, System, assignments
from kernelbot.onboard.guessing.guards import ON, Line, uncommented
from kernelbot.onboard.guessing.project import Project


def _lines(project: Project, file: str) -> list[Line]:
    """Where there is a source for the script, that is what tells of the project."""
    folder = posixpath.dirname(file)
    source, makefile = (project.read(posixpath.join(folder, name)) for name in ("configure.ac", "Makefile.am"))
    return [Line(text, {}) for text in uncommented(f"{source or project.read(file)}\n{makefile}").split("\n")]


def _command(found: BuildFile) -> BuildCommand:
    declared = re.findall(r"AC_ARG_(ENABLE|WITH)\(\s*\[?([\w-]+)", found.text)
    offered = [f"--{verb.lower()}-{name}" for verb, name in declared] + re.findall(r"--enable-[\w-]+", found.text)
    option = guards.by_name([{name: ON} for name in offered], found.offloaded)
    variables = {
        compiler.language.variable: found.driver(compiler, with_flags=not found.has_own_flags)
        for compiler in found.compilers
    }
    variables |= {name: value for name, value in found.target_variables().items() if name.isupper()}
    is_generated = posixpath.normpath(f"{found.folder}/configure") in found.project.files
    words = [*([] if is_generated else ["autoreconf --install &&"]), "./configure", *option, *assignments(variables)]
    programs = " ".join(re.findall(r"(?m)^bin_PROGRAMS\s*=(.*)", found.text)).split()
    tools = ["make"] if is_generated else ["autoreconf", "make"]
    return BuildCommand(
        [*words, "&& make", *found.make_jobs], [name for name in programs if "$" not in name], found.folder, tools
    )


SYSTEM = System("autotools", _lines, _command)
