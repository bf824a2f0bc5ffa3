"""The Fortran Package Manager."""

import re
import shlex

from kernelbot.onboard.build_tools import gpu_options
from kernelbot.onboard.build_tools.build_file import BuildFile, BuildTool, Choice, Command, run_in
from kernelbot.onboard.compilers import CXX, FORTRAN, C
from kernelbot.onboard.project import Project
from kernelbot.onboard.quoting import quoted

_FLAG_PREFIXES = {FORTRAN: "--", CXX: "--cxx-", C: "--c-"}


def _choices(found: BuildFile) -> list[Choice]:
    table = "".join(re.findall(r"(?ms)^\[features\](.*?)(?=^\[|\Z)", found.text))
    names = re.findall(r"(?m)^\s*([\w-]+)[\w.]*\s*=", table) + re.findall(r"\[features\.([\w-]+)", found.text)
    return [Choice({"--features": name}) for name in names if gpu_options.is_gpu_switch(name)]


def _draft(found: BuildFile) -> Command:
    features = found.choice.options.get("--features")
    words = ["fpm build", f"--features {features}" if features else "--profile release"]
    for compiler in found.compilers:
        if prefix := _FLAG_PREFIXES.get(compiler.language):
            # fpm's release profile gives flang no optimization level.
            flags = " ".join(["-O3", *found.flags(compiler)])
            words += [f"{prefix}compiler", quoted(compiler.command), f"{prefix}flag", shlex.quote(flags)]
    return Command(run_in(found.folder, *words), [f"{found.folder}/build/*/app/*"])


TOOL = BuildTool("fpm", Project.code, _choices, _draft)
