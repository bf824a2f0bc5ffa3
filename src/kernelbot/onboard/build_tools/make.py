"""Make."""

import posixpath
import re
import shlex

from kernelbot.onboard.build_tools.build_file import BuildFile, BuildTool, Choice, Command, switches
from kernelbot.onboard.compilers import HIP
from kernelbot.onboard.project import Project
from kernelbot.onboard.quoting import spelt

_ASSIGNMENT = re.compile(r"(?m)^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*(?:[:?]|::)?=[ \t]*(.*?)[ \t]*$")
_REFERENCE = re.compile(r"\$[({](\w+)[)}]")
_COMPILER_VARIABLES = {"FC": ("FC", "F90", "F95", "FTN"), "HIPCXX": ("HIPCC", "HIPCXX", "CXX")}


def _read(project: Project, file: str) -> str:
    files = [file]
    for each in files:
        for name in " ".join(re.findall(r"(?m)^\s*[-s]?include\s(.*)", project.code(each))).split():
            path = posixpath.normpath(posixpath.join(posixpath.dirname(file), _REFERENCE.sub(".", name)))
            files += [] if path in files else [path]
    return "\n".join(map(project.code, files))


def _choices(found: BuildFile) -> list[Choice]:
    """Make declares no options, so these are its goals, and the variables that it tests and does not work out."""
    tested = re.findall(r"""\bifn?eq[\s("']+(?:\$\(strip\s+)?\$[({](\w+)[)}]+[ \t,"']+([\w.+-]*)""", found.text)
    tested += [(name, "") for name in re.findall(r"\bifn?def\s+(\w+)", found.text)]
    defaults = dict(reversed(_ASSIGNMENT.findall(found.text)))
    values = ((name, value or "1", defaults.get(name, "")) for name, value in tested)
    variables = [(name, value, "") for name, value, default in values if default != value and "$" not in default]
    goals = re.findall(r"(?m)^(\w[\w-]*)\s*:(?![:=])", found.text)[1:]
    return switches([*variables, *((goal, None, "") for goal in goals)])


def _draft(found: BuildFile) -> Command:
    assignments = _ASSIGNMENT.findall(found.text)
    # Which of several assignments holds is for Make to say.
    assigned = {name: value for name, value in assignments if [name for name, _ in assignments].count(name) == 1}
    options = {**found.choice.options, **found.target_variables()}
    wrapped: dict[str, str] = {}  # These tell an MPI wrapper which compiler to run.
    for compiler in reversed(found.compilers):
        usual = _COMPILER_VARIABLES.get(compiler.language.variable, [compiler.language.variable])
        holding = [name for name, value in assignments if compiler.language is HIP and "hipcc" in value]
        used = [name for name in (*holding, *usual) if name in _REFERENCE.findall(found.text)]
        name = next(iter(used), usual[-1])
        own_flags = re.findall(r"(?<=\s)(?:-\S+|\$\(\w+\))", re.sub(r"\$\(\w+\s.*", "", assigned.get(name, "")))
        if assigned.get(name, "").startswith("mpi") and not compiler.command.startswith("mpi"):
            wrapped |= {f"{mpi}_{compiler.language.variable}": compiler.command for mpi in ("OMPI", "MPICH")}
            compiler = compiler._replace(command=assigned[name].split()[0])
        options[name] = " ".join([found.driver(compiler), *own_flags])
    words = ["make", *([] if found.folder == "." else ["-C", found.folder])]
    words += ["-f", name] if "." in (name := posixpath.basename(found.file)) else []
    build = " ".join([*spelt(wrapped), shlex.join(words), *found.project.make_jobs(found.folder), *spelt(options)])
    return Command(build, [] if None in options.values() else _default_goal(found, assigned))


def _default_goal(found: BuildFile, variables: dict[str, str]) -> list[str]:
    """Or what it depends on, if it is phony."""
    text = _REFERENCE.sub(lambda match: variables.get(match[1], match[0]), found.text)
    phony = {"all", "default", *" ".join(re.findall(r"(?m)^\.PHONY\s*:(.*)", text)).split()}
    goal, needs = next(iter(re.findall(r"(?m)^([\w/$][^\s:=]*)[ \t]*:(?![:=])(.*)", text)), ("all", ""))
    return [f"{found.folder}/{name}" for name in (needs.split() if goal in phony else [goal]) if name not in phony]


TOOL = BuildTool("make", _read, _choices, _draft)
