"""Make."""

import posixpath
import re
import shlex

from kernelbot.onboard.compilers import CXX, FORTRAN, HIP, LANGUAGES, C, Compiler, Language
from kernelbot.onboard.guessing import guards
from kernelbot.onboard.guessing.build_file import BuildCommand, BuildFile, System, assignments
from kernelbot.onboard.guessing.guards import ON, Line, Options, Syntax
from kernelbot.onboard.guessing.project import Project

_ASSIGNMENT = re.compile(r"\s*(?:export\s+)?(\w+)\s*(?:[:?]|::)?=\s*(.*?)\s*")
_REFERENCE = r"\$[({](\w+)[)}]"
_COMPILER_VARIABLES = {
    FORTRAN: r"FC|F9[05]|F77|F90C|FTN|FORT(RAN)?",
    HIP: r"HIPCC|HIPCXX",
    CXX: r"CXX",
    C: r"CC",
}
_OTHER_COMPILERS = {
    FORTRAN: r"gfortran(-\d+)?|ifort|ifx|nvfortran|pgf(90|ortran)|ftn|xlf\w*|mpi(f90|fort|f77)",
    CXX: r"g\+\+(-\d+)?|c\+\+|icp[cx]|nvc\+\+|mpi(cxx|c\+\+|CC)",
    C: r"gcc(-\d+)?|cc|ic[cx]|nvc|mpicc",
}
_OF_OTHER_GPUS = re.compile(r"(?<!\S)(-mp=gpu|-acc\b|-stdpar|-gpu=|-qoffload|-fiopenmp)|nvptx|spir64|=sm_\d")
_PORTABLE_FLAG = re.compile(r"-(O[0-3]|g|c|cpp|fPIC|std=[cg].*|[DILl].+)")


def _meeting(condition: str) -> Options:
    condition = re.sub(r"\$\(strip\s+(\$[({]\w+[)}])\s*\)", r"\1", condition)
    keyword, operands = re.findall(r"(?s)^\s*([a-z]*)(.*)", condition)[0]
    names, values = re.findall(_REFERENCE, operands), re.findall(r"[\w.+-]+", re.sub(_REFERENCE, "", operands))
    match keyword, names, values:
        case ("ifdef", [], [name]) | ("ifneq", [name], []):
            return {name: ON}
        case "ifeq", [name], [value]:
            return {name: value}
    return {}


_SYNTAX = Syntax(
    opening=r"(ifn?(?:eq|def)\b.*)",
    alternative=r"else\b(.*)",
    closing=r"endif\b",
    include=r"[-s]?include\s+(.*)",
    meeting=_meeting,
    spellings=lambda names, _: [re.sub(rf"^{_REFERENCE}/", "", name) for name in names.split()],
)


def _lines(project: Project, file: str) -> list[Line]:
    lines = guards.read(project, file, _SYNTAX)
    # These the Makefile works out, from the compiler's name or from the machine.
    derived = {name for name, value in _assigned(lines).items() if "$" in value} | {"MAKECMDGOALS", "OS"}
    return guards.only(lines, lambda name: name not in derived and not _language_of(name, ""))


def _assigned(lines: list[Line]) -> dict[str, str]:
    return {match[1]: match[2] for line in lines if (match := _ASSIGNMENT.fullmatch(line.text))}


def _command(found: BuildFile) -> BuildCommand:
    reached = [line for line in found.lines if line.needs.items() <= found.switches.items()]
    assigned, options = _assigned(reached), found.options("1") | found.target_variables()
    variables: dict[str, str] = {}
    wrapped: dict[str, str] = {}  # These tell an MPI wrapper which compiler to run.
    tools = ["make"]
    for name, compiler in _compiler_variables(found, assigned).items():
        value = assigned.get(name, "")
        if value.startswith("mpi") and not compiler.is_wrapper:
            wrapped |= {f"{mpi}_{compiler.language.variable}": compiler.command for mpi in ("OMPI", "MPICH")}
            compiler = compiler._replace(command=value.split()[0])
            tools.append(compiler.command)
        variables[name] = " ".join([found.driver(compiler, with_flags=not found.has_own_flags), *_flags_in(value)])
    if not found.has_own_flags:
        foreign = {name: value for name, value in assigned.items() if _OF_OTHER_GPUS.search(value)}
        options |= {name: " ".join(filter(_PORTABLE_FLAG.fullmatch, value.split())) for name, value in foreign.items()}
    folder = [] if found.folder == "." else ["-C", shlex.quote(found.folder)]
    words = [*assignments(wrapped), "make", *folder, *found.make_jobs, *assignments(options | variables)]
    products = _products("\n".join(line.text for line in reached), assigned | options)
    return BuildCommand(words, [posixpath.normpath(f"{found.folder}/{name}") for name in products], tools=tools)


def _flags_in(command: str) -> list[str]:
    """Those that follow the compiler's name. What a function works out cannot be told from here."""
    words = [] if re.search(r"\$[({][\w-]+\s", command) else command.split()[1:]
    return [word for word in words if word.startswith(("-", "$")) and not _OF_OTHER_GPUS.search(word)]


def _compiler_variables(found: BuildFile, assigned: dict[str, str]) -> dict[str, Compiler]:
    """Those that the Makefile uses, and the usual ones, for its built-in rules and for other Makefiles."""
    compilers = {compiler.language: compiler for compiler in found.compilers}
    if HIP in found.offloaded and not re.search(_COMPILER_VARIABLES[HIP], found.text):
        compilers[CXX] = compilers[HIP]
    # A variable that is compared, as in `ifeq ($(COMPILER),gcc)`, is a choice and not a program.
    choices = {name for line in found.lines for name in line.needs}
    names = (name for name in re.findall(_REFERENCE, found.text) if name not in choices)
    used = {name: _language_of(name, assigned.get(name, "")) for name in names}
    usual = {language.variable: language for language in compilers if language not in used.values()}
    return {name: compilers[language] for name, language in (used | usual).items() if language in compilers}


def _language_of(variable: str, value: str) -> Language | None:
    """What a variable holds outranks its name, since `CC = hipcc` is common."""
    program = posixpath.basename(next(iter(value.split()), ""))
    for language in LANGUAGES:
        if language.is_driver(program) or re.fullmatch(_OTHER_COMPILERS.get(language, "hipcc"), program):
            return language
    return next((each for each, names in _COMPILER_VARIABLES.items() if re.fullmatch(names, variable)), None)


def _products(text: str, variables: Options) -> list[str]:
    """The default goal, or what it depends on if it is phony."""
    text = re.sub(_REFERENCE, lambda match: variables.get(match[1], match[0]), text)
    goal = re.search(r"^([\w/][\w./+-]*)[ \t]*:(?![:=])(.*)", text, re.MULTILINE)
    if not goal:
        return []
    phony = {"all", "default", *" ".join(re.findall(r"^\.PHONY\s*:(.*)", text, re.MULTILINE)).split()}
    names = goal[2].split() if goal[1] in phony else [goal[1]]
    return [name for name in names if name not in phony and re.fullmatch(r"\w[\w./+-]*(?<!\.o)", name)]


SYSTEM = System("make", _lines, _command)
