"""Autoconf, and a `configure` script of any other make."""

import posixpath
import re
import shlex
from functools import partial
from pathlib import Path

from kernelbot.onboard.build_tools.build_file import BuildFile, BuildTool, Choice, Command, Record, run_in, switches
from kernelbot.onboard.compilers import LANGUAGES
from kernelbot.onboard.project import Project, read_text
from kernelbot.onboard.quoting import Options, spelt

_FILE = "config.status"
_IDLE = ("--prefix", "--exec-prefix", "--srcdir", "--cache-file", "--no-create", "--no-recursion")


def record(folder: Path, project: Project) -> Record | None:
    """config.status has the arguments of `configure`, with the variables that it took from the environment."""
    text = read_text(folder / _FILE)
    values = dict(re.findall(r"(?m)^(ac_cs_config|ac_pwd|srcdir)=(.*)", text))
    if len(values) < 3:
        return None
    arguments, recorded, source = ("".join(shlex.split(values[name])) for name in ("ac_cs_config", "ac_pwd", "srcdir"))
    top = Path(posixpath.normpath(Path(recorded, source)))
    scripts = (project.locate(top / name, Path(recorded), folder) for name in ("configure.ac", "configure"))
    if not (entry := next(filter(None, scripts), None)):
        return None
    # A value may also follow its option as a word of its own.
    words = re.sub(r"\0(?=[^-=\0][^=\0]*(\0|$))", "=", "\0".join(shlex.split(arguments))).split("\0")
    given = (word.partition("=") for word in words if word)
    options = {name: value if equals else None for name, equals, value in given if name not in _IDLE}
    found = dict(re.findall(r'(?m)^S\["(\w+)"\]="(.+)"$', text))
    compilers = {each: found[each.variable] for each in LANGUAGES if each.variable in found}
    return Record(_FILE, entry, top, Path(recorded), options, compilers, partial(_command, project))


def _command(project: Project, source: str, folder: str, options: Options) -> str:
    words = []
    if not project.has(f"{source}/configure"):
        own = (f"NOCONFIGURE=1 bash {name}" for name in ("autogen.sh", "bootstrap") if project.has(f"{source}/{name}"))
        generate = run_in(source, next(own, "autoreconf --install"))
        words += [generate if source == "." else f"({generate})", "&&"]
    if folder != source:
        words += ["mkdir -p", shlex.quote(folder), "&&"]
    script = shlex.quote(f"{posixpath.relpath(source, folder)}/configure")
    configure = run_in(folder, script, *spelt(options, "$PWD" if folder == "." else "$OLDPWD"))
    return " ".join([*words, configure, "&& make", *project.make_jobs(source)])


def _read(project: Project, file: str) -> str:
    """Where there is a source for the script, that is what tells of the project."""
    is_generated = not file.endswith(".ac") and project.has(f"{file}.ac")
    return "" if is_generated else project.code_with(file, r"Makefile\.am|(?<![^/])(?!aclocal|libtool|lt)[^/]*\.m4")


def _choices(found: BuildFile) -> list[Choice]:
    declared = re.findall(r"AC_ARG_(ENABLE|WITH)\(\s*\[?([\w-]+)", found.text)
    offered = [f"--{verb.lower()}-{name}" for verb, name in declared] or re.findall(r"--enable-[\w-]+", found.text)
    return switches((name, None, "") for name in offered)


def _draft(found: BuildFile) -> Command:
    variables = {compiler.language.variable: found.driver(compiler) for compiler in found.compilers}
    variables |= {name: value for name, value in found.target_variables().items() if name.isupper()}
    programs = " ".join(re.findall(r"(?m)^bin_PROGRAMS\s*\+?=(.*)", found.text)).split()
    is_at_the_top = "bin_PROGRAMS" in found.project.read(posixpath.normpath(f"{found.folder}/Makefile.am"))
    build = _command(found.project, found.folder, found.folder, {**found.choice.options, **variables})
    return Command(build, [f"{found.folder}/{name}" for name in programs if is_at_the_top])


TOOL = BuildTool("autotools", _read, _choices, _draft)
