"""Explains kernels of builds that exist already, with whatever debug information they have."""

import os
from pathlib import Path

from msgspec.structs import replace

from kernelbot.binary import objects
from kernelbot.binary.linetable import Lines
from kernelbot.binary.scan import scan
from kernelbot.build.sources.mapping import Sources
from kernelbot.model import symbols
from kernelbot.model.errors import BadInput, NoKernels
from kernelbot.model.explanation import Explanation
from kernelbot.model.settings import Settings
from kernelbot.model.snapshot import Kernel, Snapshot
from kernelbot.model.text import plain
from kernelbot.pipeline import diff
from kernelbot.pipeline.explaining import choosing, project
from kernelbot.pipeline.explaining.assembling import explanation
from kernelbot.pipeline.explaining.choosing import Query
from kernelbot.pipeline.explaining.reading import Build, Traced
from kernelbot.pipeline.gating import gate

_NO_LINES = (
    "A binary has no line tables. With `-g` or `-gline-tables-only` in its build, this would show the live registers "
    "along the source, the lines that loaded them and the lines of the loops. `explain --base REF` makes such builds."
)


def explain_one(path: Path, query: Query) -> Explanation:
    kernels = scan([path]).kernels
    if not kernels:
        raise NoKernels([path])
    return explanation(choosing.of_one_build(kernels, query), None, _build(path, kernels))


def explain_two(base: Path, head: Path, query: Query) -> Explanation:
    result = diff.of_paths(str(base), str(head), gate.on_disk(Settings(), None), None)
    if problems := diff.problems(result):
        raise BadInput(problems[0])
    bases, heads = [p.base for p in result.pairs if p.base], [p.head for p in result.pairs if p.head]
    if not heads:
        raise NoKernels([head])
    return explanation(choosing.of_a_change(result, query), _build(base, bases), _build(head, heads))


def _build(path: Path, kernels: list[Kernel]) -> Build:
    if not (on_disk := objects.scanned_at(path)):
        raise BadInput(f"{plain(str(path))} is a saved scan or a pipe, and explain needs the code. Name the binary.")

    def trace(kernel: Kernel, lines: Lines | None) -> Traced:
        source = next((frames[-1].file for frames in lines.frames if frames), None) if lines else None
        binary = on_disk.root / kernel.binary
        found = project.around(binary if binary.exists() else path, source, lines.working_folder if lines else "")
        if not found.checkout.files:
            return Traced(found, kernel, None)
        copies = _copies(kernel, kernels)
        mapped = Sources(found.checkout, use_debug_information=False).mapped(Snapshot(kernels=copies))
        placed = mapped.kernels[copies.index(kernel)]
        if placed.file and found.lines(placed.file) is None:
            return Traced(found, kernel, None)
        return Traced(found, replace(kernel, file=placed.file, line=placed.line), mapped.graph)

    return Build(on_disk, trace, None, os.environ, _NO_LINES)


def _copies(kernel: Kernel, kernels: list[Kernel]) -> list[Kernel]:
    """A template's region is known by its place among those on its line."""
    parts = symbols.parse(kernel.symbol)._replace(counter=0)
    if parts.line is None:
        return [kernel]
    alike = (other for other in kernels if symbols.parse(other.symbol)._replace(counter=0) == parts)
    return [other for other in alike if other.image == kernel.image]
