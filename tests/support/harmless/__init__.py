"""Ordinary work on GPU kernels, drawn from a seed. None of it may give a warning about a cause."""

import json
import random
import shlex
from typing import NamedTuple

from kernelbot.model.findings import KINDS
from tests.support import commit, kernelbot
from tests.support.harmless import grids
from tests.support.harmless.edits import edit, new_program
from tests.support.harmless.grid_writing import GRID_WRITERS
from tests.support.harmless.writing import WRITERS

TARGETS = {
    "hip": ["gfx90a", "gfx942", "gfx1100", "gfx1201", "gfx908", "gfx1030"],
    "c": ["gfx90a", "gfx942"],  # The OpenMP runtime here serves only gfx9.
    "fortran": ["gfx90a", "gfx942"],
}
QUIET = {kind.code for kind in KINDS.values() if kind.cause}
QUIET |= {"callee-regressed", "trade", "code-not-read", "data-movement", "loop-serialized"}


class Sample(NamedTuple):
    edits: list[str]
    build: str
    base: dict[str, str]
    head: dict[str, str]


def sample(language, seed, capped=False):
    """`capped` links the device code with AMD's LLVM, which only OpenMP's compilers can."""
    dice = random.Random(f"{language} {seed}")
    writer, base = WRITERS[language], new_program(dice)
    head, edits = edit(base, dice)
    targets = dice.sample(TARGETS[language], 2 if language == "hip" else 1)
    flags = [dice.choice(["-O2", "-O3", "-O3"]), *(flag for flag in writer.flags if dice.random() < 0.35)]
    flags += [f"--offload-arch={target}" for target in targets]
    compiler = writer.compiler.replace("gpu-", "capped-") if capped else writer.compiler
    build = f"{compiler} {' '.join(flags)} -w -fPIC -shared {writer.file} -o app"
    return Sample(edits, build, {writer.file: writer.program(base)}, {writer.file: writer.program(head)})


def grid_sample(language, seed, kernels, capped=False):
    """One file of many kernels, each with edits of its own to its indexing, its tiles and its launch."""
    dice = random.Random(f"grids {language} {seed}")
    writer = GRID_WRITERS[language]
    base = [grids.new_grid(dice, f"grid{number}") for number in range(kernels)]
    head, edits = zip(*(grids.edit(grid, dice, writer.kernel) for grid in base), strict=True)
    target = TARGETS[language][seed % len(TARGETS[language])]
    compiler = writer.compiler.replace("gpu-", "capped-") if capped else writer.compiler
    build = f"{compiler} {dice.choice(['-O2', '-O3'])} --offload-arch={target} -w -fPIC -shared {writer.file} -o app"
    told = [f"{grid.name}: {' '.join(names)}" for grid, names in zip(base, edits, strict=True)]
    return Sample(told, build, {writer.file: writer.program(base)}, {writer.file: writer.program(head)})


def results(sample, folder):
    """Of `compare`, which has the sources, and of `diff`, which has not. In a used folder nothing is built."""
    repository = folder / "project"
    if not repository.exists():
        for side, files in (("base", sample.base), ("head", sample.head)):
            commit(repository, files | {"side": side})
    keep = f"{shlex.quote(str(folder))}/$(cat side)"
    build = f"{sample.build} && mkdir -p {keep} && cp app {keep}"
    options = ["--base", "HEAD~", "--head", "HEAD", "--build", build, "--binaries", "app", "--stabilize", "off"]
    commands = {"compare": [*options, "--cache-dir", folder / "cache"], "diff": [folder / "base", folder / "head"]}
    for command, arguments in commands.items():
        kernelbot(command, *arguments, "-o", folder / f"{command}.json", cwd=repository)
        yield command, json.loads((folder / f"{command}.json").read_text())


def alarms(result):
    """Also code that was not read, which would pass for nothing."""
    return [
        f"{finding['code']}: {finding['message']}"
        for finding in result["findings"]
        if finding["severity"] == "error"
        or (
            finding["code"] == "waves-lost" and any(_has_equal_counters(result["pairs"][at]) for at in finding["pairs"])
        )
        or (finding["code"] in QUIET and (finding["severity"] != "advice" or finding["code"] == "code-not-read"))
    ]


def _has_equal_counters(pair):
    """Other kernels that lose waves did get heavier."""
    return all(pair["base"][name] == pair["head"][name] for name in ("vgpr", "sgpr", "lds", "occupancy"))
