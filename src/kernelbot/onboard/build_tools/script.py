"""A build script of the project's own."""

import posixpath
import re
import shlex
from collections.abc import Iterator

from kernelbot.onboard.build_tools import gpu_options
from kernelbot.onboard.build_tools.build_file import BuildFile, BuildTool, Choice, Command, run_in, switches
from kernelbot.onboard.project import Project
from kernelbot.onboard.quoting import spelt

_HANDS_ON = re.compile(r"\b(c?make|meson|configure)\b")  # These read the compilers from the environment.
_ARGUMENTS = re.compile(r"""(?m)^\s*([\w|" -]+)\)|\$\{?1(?::-\w*)?\}?"?\s+==?\s+"?([\w-]+)""")
_TEST = re.compile(r"""\$\{?([A-Z_]+)(?::?-\w*)?\}?"?\s+(?:==?|-eq)\s+"?(\w+)""")
_MOST_DOCUMENTED = 3


def documented(project: Project) -> list[str]:
    """How the project's docs run a script of another name that has a command to build, as in `./flow build --gpu`."""
    lines = project.repository.ask("grep", "-h", "-o", "-E", r"\./[[:alnum:]_.-]+ build\b[^`#&|;]*", "--", "*.md") or ""
    commands = sorted({" ".join(line.split()) for line in lines.splitlines()}, key=lambda line: (len(line), line))
    own = [each for each in commands if project.has(each.split()[0])]
    for_a_gpu = [each for each in own if re.fullmatch(r"[\w ./=-]+", each) and gpu_options.mentions_a_gpu(each)]
    return for_a_gpu[:_MOST_DOCUMENTED] or [" ".join(each.split()[:2]) for each in own[:1]]


def _read(project: Project, file: str) -> str:
    return project.code(file) if "." in file or project.read(file).startswith("#!") else ""


def _choices(found: BuildFile) -> Iterator[Choice]:
    """Its arguments and variables, and the files for each machine, whose folder it names in its usage."""
    labels = (label.strip('" ') for match in _ARGUMENTS.findall(found.text) for label in "".join(match).split("|"))
    yield from switches((label, None, "") for label in labels)
    yield from switches((name, value, "") for name, value in _TEST.findall(found.text))
    folders = {posixpath.normpath(f"{found.folder}/{name}") for name in re.findall(r"([\w-]+)/", found.text)}
    for file in found.project.below(found.folder) if re.search(r"\$\{?1\b", found.text) else ():
        is_settings = posixpath.dirname(file) in folders and re.search(r"\.(conf|cfg|config|env|inc|mk)$", file)
        if is_settings and gpu_options.mentions_amd(text := found.project.code(file)):
            yield Choice({posixpath.relpath(file, _working_folder(found)): None}, "", text)


def _draft(found: BuildFile) -> Command:
    text, folder, chosen = found.text, _working_folder(found), found.choice.options
    variables = {
        compiler.language.variable: found.driver(compiler)
        for compiler in found.compilers
        if _HANDS_ON.search(text) or re.search(rf"\$\{{?{compiler.language.variable}\b", text)
    }
    variables |= {name: value for name, value in found.target_variables().items() if name.isupper()}
    variables |= {name: value for name, value in chosen.items() if value}
    shebang, script = found.project.read(found.file).partition("\n")[0], posixpath.relpath(found.file, folder)
    words = ["bash", script] if "sh" in shebang or not shebang.startswith("#!") else [f"./{script}"]
    build = run_in(folder, *spelt(variables), shlex.join(words + [name for name in chosen if not chosen[name]]))
    return Command(build, [f"{folder}/{name}" for name in re.findall(r"\s-o\s+(\S+(?<!\.o))(?=\s|$)", text)])


def _working_folder(found: BuildFile) -> str:
    """Unless it finds its own way, the paths that it uses show where it expects to be."""
    words = set(re.findall(r"[\w./+-]+", found.text)) - {posixpath.basename(found.file)}
    words |= {"Makefile", "makefile"} if "make" in words else set()
    is_local = any(word.startswith("..") or f"{found.folder}/{word}" in found.project.files for word in words)
    return found.folder if is_local and not re.search(r"dirname|BASH_SOURCE", found.text) else "."


TOOL = BuildTool("script", _read, _choices, _draft)
