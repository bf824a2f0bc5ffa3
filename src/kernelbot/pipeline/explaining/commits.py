"""Explains kernels of a change. The gated builds say which and how much, and builds with line tables say where."""

import os
from collections.abc import Hashable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.binary.objects import Archive
from kernelbot.build.measurement import Measurement
from kernelbot.build.progress import Progress
from kernelbot.build.recipe import Recipe
from kernelbot.compare.diagnoses.phrases import listed
from kernelbot.model import symbols
from kernelbot.model.errors import KernelbotError
from kernelbot.model.explanation import Explanation
from kernelbot.model.metrics import COUNTERS
from kernelbot.model.result import Failure
from kernelbot.model.shortening import short_names
from kernelbot.model.snapshot import Kernel
from kernelbot.model.text import plain
from kernelbot.model.wording import code
from kernelbot.pipeline.compare import Compared, compared
from kernelbot.pipeline.explaining import choosing
from kernelbot.pipeline.explaining.assembling import explanation
from kernelbot.pipeline.explaining.choosing import Query
from kernelbot.pipeline.explaining.project import Project
from kernelbot.pipeline.explaining.reading import Build, Traced
from kernelbot.pipeline.measuring.bench import measure
from kernelbot.pipeline.request import Request
from kernelbot.report.text import figures

# The builds that these add only bear on the verdict.
_ONE_BUILD_EACH = {"as_shipped": "never", "confirm": False}

_NO_LINES = (
    "The build has no line tables, although kernelbot asked its compiler for them. Only the drivers of flang and clang "
    "take that request, and a step that strips the binary undoes it. Add `-g` to the build to see the lines."
)


class _Side(NamedTuple):
    build: Build
    twins: dict[Kernel, Kernel]  # For each kernel of the gated build, the one that is read in its place.
    notes: list[str]


def explain_change(request: Request, query: Query, progress: Progress) -> Explanation:
    request = replace(request, overrides={**request.overrides, **_ONE_BUILD_EACH}, heeds_paths=False)
    with compared(request, progress) as gated, ExitStack() as checkouts:
        if failure := gated.result.head.failure:
            raise KernelbotError(_failed(failure))
        if not (gated.head and gated.head.snapshot.kernels):
            raise KernelbotError("the build of head holds no kernel. `kernelbot compare` says what became of them.")
        choice = choosing.of_a_change(gated.result, query)
        news, olds = [one.head for one in choice.subjects], [one.base for one in choice.subjects if one.base]
        head = _side(gated, gated.plan.head, gated.head, news, checkouts)
        base = _side(gated, gated.plan.base, gated.base, olds, checkouts) if gated.base and olds else None
        subjects = [
            one._replace(base=base.twins[one.base] if base and one.base else None, head=head.twins[one.head])
            for one in choice.subjects
        ]
        notes = head.notes + (base.notes if base else [])
        if failure := gated.result.base.failure:
            notes.append(f"Only head is shown, since the base did not build: {failure.summary}.")
        choice = choice._replace(subjects=subjects)
        return explanation(choice, base.build if base else None, head.build, notes)


def _side(gated: Compared, recipe: Recipe, measured: Measurement, kernels: list[Kernel], checkouts: ExitStack) -> _Side:
    """The gated build stands in where the one with line tables is of no use."""
    lined = measure(recipe._replace(treatment=gated.treatment or "off", line_tables=True), gated.bench)
    project = Project(checkouts.enter_context(gated.plan.workspace.checkout(recipe.commit, recipe.side)))
    if twins := _twins(kernels, measured, lined):
        return _Side(_build(gated, lined, project, _NO_LINES), twins, list(_differences(recipe, twins)))
    return _Side(_build(gated, measured, project, _without_lines(recipe, lined)), {one: one for one in kernels}, [])


def _build(gated: Compared, measured: Measurement, project: Project, no_lines: str) -> Build:
    toolchain = gated.bench.toolchain(gated.plan.head)
    return Build(
        Archive(Path(measured.code_objects or os.devnull)),
        lambda kernel, _: Traced(project, kernel, measured.snapshot.graph),
        Path(toolchain.program) if toolchain.program else None,
        os.environ | dict(toolchain.search_paths),
        no_lines,
    )


def _twins(kernels: list[Kernel], gated: Measurement, lined: Measurement) -> dict[Kernel, Kernel] | None:
    """Each of the gated build's kernels, with the same one of the other build. None unless all are there."""
    twins = {}
    for kernel in kernels:
        before, after = (_alike(kernel, each) for each in (gated, lined))
        if len(before) != len(after):
            return None
        twins[kernel] = after[[one.symbol for one in before].index(kernel.symbol)]
    return twins


def _alike(kernel: Kernel, measured: Measurement) -> list[Kernel]:
    """In the order of the link. There are several where files have static functions of one name."""
    in_image = (one for one in measured.snapshot.kernels if one.image == kernel.image)
    return [one for one in in_image if _identity(one) == _identity(kernel)]


def _identity(kernel: Kernel) -> Hashable:
    """A region's symbol names the inode of its source, which differs from checkout to checkout."""
    parts = symbols.parse(kernel.symbol)
    return parts.procedure, parts.line, parts.counter, parts.form


def _differences(recipe: Recipe, twins: dict[Kernel, Kernel]) -> Iterator[str]:
    for gated, lined in twins.items():
        moved = [metric for metric in COUNTERS if metric.of(gated) != metric.of(lined)]
        if moves := [f"{each.noun} {figures(each, each.of(gated), each.of(lined))}" for each in moved]:
            name = code(short_names([gated.symbol])[gated.symbol])
            yield (
                f"Line tables changed the code of {name} in the {recipe.side}: {listed(moves)}. "
                "The figures here are those of the build with line tables, and not the gated ones."
            )


def _without_lines(recipe: Recipe, lined: Measurement) -> str:
    why = f"failed: {lined.failure.summary}" if lined.failure else "has other kernels than the gated one"
    return f"The {recipe.side} is shown without its lines, since its build with line tables {why}."


def _failed(failure: Failure) -> str:
    lines = [f"  | {plain(line, 300)}" for line in failure.log]
    return "\n".join([f"head has no kernel to explain, since its build failed: {plain(failure.summary)}.", *lines])
