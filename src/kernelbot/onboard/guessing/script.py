"""A build script of the project's own."""

import posixpath
import re
import shlex

from kernelbot.onboard.guessing import guards
from kernelbot.onboard.guessing.build_file import BuildCommand, BuildFile, System, assignments
from kernelbot.onboard.guessing.guards import Line, uncommented
from kernelbot.onboard.guessing.project import Project

_FOR_AMD = re.compile(rf"{guards.FLAG.pattern}|amdflang|amdclang|hipcc|\bgfx\d")
_FOR_ONE_CLUSTER = re.compile(r"\b(module\s+(load|swap|purge)|srun|sbatch)\b")
_HANDS_ON = re.compile(r"\b(c?make|meson|configure)\b")  # These read the compilers from the environment.
_CHOICES = re.compile(r"""(?m)^\s*([\w|" -]+)\)|\$\{?1(?::-\w*)?\}?"?\s+==?\s+"?([\w-]+)""")
_TEST = re.compile(r"""\$\{?([A-Z_]+)(?::?-\w*)?\}?"?\s+(?:==?|-eq)\s+"?(\w+)""")


def is_for_amd(text: str) -> bool:
    """Such a script is the project's own word on the matter."""
    return bool(_FOR_AMD.search(text)) and not _FOR_ONE_CLUSTER.search(text)


def _lines(project: Project, file: str) -> list[Line]:
    text = project.read(file)
    return [Line(line, {}) for line in uncommented(text).splitlines()] if "." in file or text.startswith("#!") else []


def _command(found: BuildFile) -> BuildCommand:
    text = found.text
    configuration = _configuration(found)
    own_flags = found.has_own_flags or configuration is not None
    variables = {
        compiler.language.variable: found.driver(compiler, with_flags=not own_flags)
        for compiler in found.compilers
        if _HANDS_ON.search(text) or re.search(rf"\$\{{?{compiler.language.variable}\b", text)
    }
    variables |= guards.by_name([{name: value} for name, value in _TEST.findall(text)], found.offloaded)
    variables |= {name: value for name, value in found.target_variables().items() if name.isupper()}
    folder = found.folder if _runs_in_its_folder(found) else "."
    shebang = found.project.read(found.file).partition("\n")[0]
    script = posixpath.relpath(found.file, folder)
    words = ["bash", script] if "sh" in shebang or not shebang.startswith("#!") else [f"./{script}"]
    arguments = [posixpath.relpath(configuration, folder)] if configuration else _choice(found)
    products = [name for name in re.findall(r"\s-o\s+([\w./+-]+)(?=\s|$)", text) if not name.endswith(".o")]
    return BuildCommand([*assignments(variables), shlex.join(words + arguments)], products, folder)


def _choice(found: BuildFile) -> list[str]:
    """The argument that asks for the GPU, such as `--gpu` or `amd`."""
    labels = (label.strip('" ') for match in _CHOICES.findall(found.text) for label in "".join(match).split("|"))
    return list(guards.by_name([{label: "1"} for label in labels], found.offloaded))


def _configuration(found: BuildFile) -> str | None:
    """A script that takes a file for each machine names their folder in its usage."""
    if not re.search(r"\$\{?1\b", found.text):
        return None
    folders = {posixpath.normpath(f"{found.folder}/{name}") for name in re.findall(r"([\w-]+)/", found.text)}
    beside = sorted(file for file in found.project.files if posixpath.dirname(file) in folders)
    settings = (file for file in beside if re.search(r"\.(conf|cfg|config|env|inc|mk)$", file))
    return next((file for file in settings if is_for_amd(uncommented(found.project.read(file)))), None)


def _runs_in_its_folder(found: BuildFile) -> bool:
    """Unless it finds its own way, the paths that it uses show where it expects to be."""
    if re.search(r"dirname|BASH_SOURCE", found.text):
        return False
    words = set(re.findall(r"[\w./+-]+", found.text)) - {posixpath.basename(found.file)}
    if "make" in words:
        words |= {"Makefile", "makefile"}
    return any(word.startswith("..") or f"{found.folder}/{word}" in found.project.files for word in words)


SYSTEM = System("script", _lines, _command)
