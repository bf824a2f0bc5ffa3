"""From binaries or commits to an explanation."""

import dataclasses
import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.binary import objects
from kernelbot.binary.objects import Archive
from kernelbot.binary.scan import scan
from kernelbot.builds.progress import Progress
from kernelbot.builds.recipe import Measurement, SideName
from kernelbot.compare.diagnoses.phrases import listed
from kernelbot.explain import choosing
from kernelbot.explain.aligning import aligned
from kernelbot.explain.answer import answer
from kernelbot.explain.choosing import Choice, Query
from kernelbot.explain.reading import CodeSource, KernelCode, KernelSource, read
from kernelbot.explain.sources import SourceTree, around
from kernelbot.isa.linetable import Lines
from kernelbot.model import symbols
from kernelbot.model.errors import BadInput, KernelbotError, NoKernels
from kernelbot.model.explanation import Explained, Explanation
from kernelbot.model.metrics import COUNTERS
from kernelbot.model.result import Failure, Result
from kernelbot.model.shortening import short_names
from kernelbot.model.snapshot import Kernel, Snapshot
from kernelbot.model.text import code, plain
from kernelbot.pipeline import diff, gate
from kernelbot.pipeline.compare import compare_in, looping
from kernelbot.pipeline.jobs import Outcomes
from kernelbot.pipeline.loop import JobLoop
from kernelbot.pipeline.request import Request
from kernelbot.report import times
from kernelbot.report.table import figures
from kernelbot.settings.schema import Settings
from kernelbot.source.mapping import SourceMapper

# The builds that these add only bear on the verdict.
_ONE_BUILD_EACH = {"as_shipped": "never", "confirm": False}

_BINARY_HAS_NO_LINES = (
    "A binary has no line tables. With `-g` or `-gline-tables-only` in its build, this would show the live registers "
    "along the source, the lines that loaded them and the lines of the loops. `explain --base REF` makes such builds."
)
_BUILD_HAS_NO_LINES = (
    "The build has no line tables, although kernelbot asked its compiler for them. Only the drivers of flang and clang "
    "take that request, and a step that strips the binary undoes it. Add `-g` to the build to see the lines."
)


class _Side(NamedTuple):
    build: CodeSource
    twins: dict[Kernel, Kernel]  # For each kernel of the gated build, the one that is read in its place.
    notes: list[str]


def explain_one(path: Path, query: Query) -> Explanation:
    kernels = scan([path]).kernels
    if not kernels:
        raise NoKernels([path])
    return _explanation(choosing.of_one_build(kernels, query), None, _build_of_binary(path, kernels))


def explain_two(base: Path, head: Path, query: Query, runs: diff.RunFolders | None = None) -> Explanation:
    result = diff.of_paths(str(base), str(head), gate.on_disk(Settings(), None), None, runs=runs)
    if problems := diff.problems(result):
        raise BadInput(problems[0])
    bases, heads = [p.base for p in result.pairs if p.base], [p.head for p in result.pairs if p.head]
    if not heads:
        raise NoKernels([head])
    builds = _build_of_binary(base, bases), _build_of_binary(head, heads)
    choice = choosing.of_a_change(result, query)
    return _explanation(choice, *builds, list(_about_the_runs(result, choice)))


def explain_change(request: Request, query: Query, progress: Progress) -> Explanation:
    request = replace(request, overrides={**request.overrides, **_ONE_BUILD_EACH}, heeds_paths=False)
    with looping(request, progress) as loop, ExitStack() as checkouts:
        result = compare_in(loop)
        if failure := result.head.failure:
            raise KernelbotError(_failed(failure))
        known = Outcomes(loop.plan, loop.done).settled()
        if not known.head.snapshot.kernels:
            raise KernelbotError("the build of head holds no kernel. `kernelbot compare` says what became of them.")
        choice = choosing.of_a_change(result, query)
        news, olds = [one.head for one in choice.subjects], [one.base for one in choice.subjects if one.base]
        head = _side(loop, known, "head", news, checkouts)
        base = _side(loop, known, "base", olds, checkouts) if olds else None
        subjects = [
            one._replace(base=base.twins[one.base] if base and one.base else None, head=head.twins[one.head])
            for one in choice.subjects
        ]
        notes = [*_about_the_runs(result, choice), *head.notes, *(base.notes if base else [])]
        if failure := result.base.failure:
            notes.append(f"Only head is shown, since the base did not build: {failure.summary}.")
        choice = choice._replace(subjects=subjects)
        return _explanation(choice, base.build if base else None, head.build, notes)


def _explanation(choice: Choice, base: CodeSource | None, head: CodeSource, notes: Sequence[str] = ()) -> Explanation:
    heads = read(head, [subject.head for subject in choice.subjects])
    bases = read(base, [subject.base for subject in choice.subjects if subject.base]) if base else []
    waiting, kernels = iter(bases), []
    for subject, new in zip(choice.subjects, heads, strict=True):
        old = next(waiting, None) if subject.base else None
        before, after = old.dissected if old else None, new.dissected
        said = answer(subject, before, after)
        kernels.append(Explained(after.functions[0].name, said, before, after, *aligned(old, new), subject.time))
    unseen = [note for side in heads for note in _unseen(side, head.no_lines)]
    unseen += [note for side in bases if base for note in _unseen(side, base.no_lines)]
    return Explanation(kernels=tuple(kernels), others=choice.others, notes=(*notes, *dict.fromkeys(unseen)))


def _about_the_runs(result: Result, choice: Choice) -> Iterator[str]:
    yield from (finding.message for finding in result.findings if finding.code in ("not-timed", "run-failed"))
    if result.timing and result.timing.total:
        yield f"Timed: {times.conditions(result.timing)}."
        if untimed := [subject.head.symbol for subject in choice.subjects if not subject.time]:
            yield f"The run did not time {listed(map(code, short_names(untimed).values()))} on the target shown."


def _unseen(side: KernelCode, no_lines: str) -> Iterator[str]:
    files = dict.fromkeys(line.file for line in side.dissected.pressure)
    if side.unread_lines:
        yield side.unread_lines
    elif not files and side.dissected.peak:
        yield no_lines
    missing = [file for file in files if side.sources.lines(file) is None]
    if outdated := sorted(side.sources.outdated):
        yield f"The text of {listed(map(code, outdated))} is left out, since it was edited after the binary was built."
    if absent := [file for file in missing if file not in outdated]:
        yield f"The text of {listed(map(code, absent))} is not at hand: the build wrote it, or it is somewhere else."


def _build_of_binary(path: Path, kernels: list[Kernel]) -> CodeSource:
    if not (on_disk := objects.scanned_at(path)):
        raise BadInput(f"{plain(str(path))} is a saved scan or a pipe, and explain needs the code. Name the binary.")

    def trace(kernel: Kernel, lines: Lines | None) -> KernelSource:
        source = next((frames[-1].file for frames in lines.frames if frames), None) if lines else None
        binary = on_disk.root / kernel.binary
        found = around(binary if binary.exists() else path, source, lines.working_folder if lines else "")
        if not found.checkout.files:
            return KernelSource(found, kernel, None)
        copies = _copies(kernel, kernels)
        mapped = SourceMapper(found.checkout, use_debug_information=False).mapped(Snapshot(kernels=copies))
        placed = mapped.kernels[copies.index(kernel)]
        if placed.file and found.lines(placed.file) is None:
            return KernelSource(found, kernel, None)
        return KernelSource(found, replace(kernel, file=placed.file, line=placed.line), mapped.graph)

    return CodeSource(on_disk, trace, None, os.environ, _BINARY_HAS_NO_LINES)


def _copies(kernel: Kernel, kernels: list[Kernel]) -> list[Kernel]:
    """A template's region is known by its place among those on its line."""
    parts = symbols.parse(kernel.symbol)._replace(counter=0)
    if parts.line is None:
        return [kernel]
    alike = (other for other in kernels if symbols.parse(other.symbol)._replace(counter=0) == parts)
    return [other for other in alike if other.image == kernel.image]


def _side(loop: JobLoop, known: Outcomes, side: SideName, kernels: list[Kernel], checkouts: ExitStack) -> _Side:
    """The gated build stands in where the one with line tables is of no use."""
    recipe, gated = known.plan.recipe(side), known.measured(known.head_job if side == "head" else known.base_job)
    lined = loop.need(dataclasses.replace(known.build(side), line_tables=True))
    sources = SourceTree(checkouts.enter_context(known.plan.workspace.checkout(recipe.commit, side)))
    if twins := _twins(kernels, gated, lined):
        return _Side(_build(known, lined, sources, _BUILD_HAS_NO_LINES), twins, list(_differences(side, twins)))
    return _Side(_build(known, gated, sources, _without_lines(side, lined)), {one: one for one in kernels}, [])


def _build(known: Outcomes, measured: Measurement, sources: SourceTree, no_lines: str) -> CodeSource:
    toolchain = known.toolchain("head")
    return CodeSource(
        Archive(Path(measured.code_objects or os.devnull)),
        lambda kernel, _: KernelSource(sources, kernel, measured.snapshot.graph),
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


def _differences(side: SideName, twins: dict[Kernel, Kernel]) -> Iterator[str]:
    for gated, lined in twins.items():
        moved = [metric for metric in COUNTERS if metric.of(gated) != metric.of(lined)]
        if moves := [f"{each.noun} {figures(each, each.of(gated), each.of(lined))}" for each in moved]:
            name = code(short_names([gated.symbol])[gated.symbol])
            yield (
                f"Line tables changed the code of {name} in the {side}: {listed(moves)}. "
                "The figures here are those of the build with line tables, and not the gated ones."
            )


def _without_lines(side: SideName, lined: Measurement) -> str:
    why = f"failed: {lined.failure.summary}" if lined.failure else "has other kernels than the gated one"
    return f"The {side} is shown without its lines, since its build with line tables {why}."


def _failed(failure: Failure) -> str:
    lines = [f"  | {plain(line, 300)}" for line in failure.log]
    return "\n".join([f"head has no kernel to explain, since its build failed: {plain(failure.summary)}.", *lines])
