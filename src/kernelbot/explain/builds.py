"""From binaries or commits to an explanation."""

import dataclasses
import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.binary.objects import Archive
from kernelbot.binary.scan import scan
from kernelbot.builds.progress import Progress
from kernelbot.builds.recipe import Measurement, SideName
from kernelbot.compare.diagnoses.phrases import flags_changed, listed
from kernelbot.explain import binaries, choosing
from kernelbot.explain.aligning import aligned
from kernelbot.explain.answer import answer, in_order
from kernelbot.explain.choosing import Choice, Query, Subject
from kernelbot.explain.edits import NO_CHANGES, changes
from kernelbot.explain.reading import CodeSource, KernelCode, KernelSource, read
from kernelbot.explain.sources import SourceTree
from kernelbot.model import symbols
from kernelbot.model.errors import BadInput, KernelbotError, NoKernels
from kernelbot.model.explanation import Explained, Explanation
from kernelbot.model.metrics import COUNTERS
from kernelbot.model.result import Failure, Result
from kernelbot.model.shortening import short_name, short_names
from kernelbot.model.snapshot import Kernel
from kernelbot.model.text import code, plain
from kernelbot.pipeline import diff, gate
from kernelbot.pipeline.compare import compare_in, looping
from kernelbot.pipeline.given import Given
from kernelbot.pipeline.jobs import Outcomes
from kernelbot.pipeline.loop import JobLoop
from kernelbot.pipeline.request import Request
from kernelbot.report import times
from kernelbot.report.table import figures
from kernelbot.settings.schema import Settings

# The builds that these add only bear on the verdict.
_ONE_BUILD_EACH = {"as_shipped": "never", "confirm": False}
_CAVEATS = ("not-timed", "run-failed", "toolchain-differs", "edit-without-effect", "sources-not-used")

_BUILD_HAS_NO_LINES = (
    "The build has no line tables, although kernelbot asked its compiler for them. Only the drivers of flang and clang "
    "take that request, and a step that strips the binary undoes it. Add `-g` to the build to see the lines."
)


class _Side(NamedTuple):
    build: CodeSource
    twins: dict[Kernel, Kernel]  # For each kernel of the gated build, the one that is read in its place.
    notes: list[str]


def explain_one(path: Path, query: Query) -> Explanation:
    kernels = binaries.placed_for(query, path, scan([path]).kernels)
    if not kernels:
        raise NoKernels([path])
    return _explanation(choosing.of_one_build(kernels, query), None, binaries.of_one(path, kernels))


def explain_two(base: Given, head: Given, query: Query, runs: diff.RunFolders | None = None) -> Explanation:
    judged_by = gate.on_disk(Settings(), None)
    old, new = diff.read(base, head, judged_by)
    result = diff.judged(old, new, judged_by, runs=runs)
    if problems := diff.problems(result):
        raise BadInput(problems[0])
    if not new.measurement.snapshot.kernels:
        raise NoKernels([head.path])
    choice = choosing.of_a_change(result, query)
    return _explanation(choice, *binaries.of_two(old, new), list(_caveats(result, choice)))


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
        notes = [*_caveats(result, choice), *head.notes, *(base.notes if base else [])]
        if failure := result.base.failure:
            notes.append(f"Only head is shown, since the base did not build: {failure.summary}.")
        choice = choice._replace(subjects=subjects)
        return _explanation(choice, base.build if base else None, head.build, notes)


def _explanation(choice: Choice, base: CodeSource | None, head: CodeSource, notes: Sequence[str] = ()) -> Explanation:
    heads = read(head, [subject.head for subject in choice.subjects])
    bases = read(base, [subject.base for subject in choice.subjects if subject.base]) if base else []
    waiting = iter(bases)
    kernels = [
        _explained(subject, next(waiting, None) if subject.base else None, new)
        for subject, new in zip(choice.subjects, heads, strict=True)
    ]
    unseen = [*_unseen(heads, head, "head" if bases else None), *(_unseen(bases, base, "the base") if base else ())]
    return Explanation(kernels=tuple(kernels), others=choice.others, notes=(*notes, *dict.fromkeys(unseen)))


def _explained(subject: Subject, base: KernelCode | None, head: KernelCode) -> Explained:
    before, after = base.dissected if base else None, head.dissected
    changed = changes(base, head, subject.pair) if base else NO_CHANGES
    return Explained(
        after.functions[0].name,
        answer(subject, before, after),
        before,
        after,
        *aligned(base, head, changed),
        subject.time,
        tuple(replace(finding, pairs=()) for finding in in_order(subject.findings)),
        changed.edits,
    )


def _caveats(result: Result, choice: Choice) -> Iterator[str]:
    """What the report says of the whole comparison."""
    own = {finding for subject in choice.subjects for finding in subject.findings}
    yield from (one.message for one in result.findings if one.code in _CAVEATS and one not in own)
    flags = flags_changed(result.flag_changes)
    if flags and not any(flags in f"{one.message} {one.advice}" for one in own):
        yield flags
    if result.timing and result.timing.total:
        yield f"Timed: {times.conditions(result.timing)}."
        if untimed := [subject.head for subject in choice.subjects if not subject.time]:
            yield f"The run did not time {listed(map(code, short_names(untimed).values()))} on the target shown."


def _unseen(kernels: Sequence[KernelCode], build: CodeSource, side: str | None) -> Iterator[str]:
    """Of one side. The other may have the text of the same file."""
    missing: dict[str, bool] = {}  # Whether each is outdated.
    shown: set[str] = set()
    for kernel in kernels:
        files = dict.fromkeys(line.file for line in kernel.dissected.pressure)
        if kernel.unread_lines:
            yield kernel.unread_lines
        elif not files and kernel.dissected.peak:
            yield build.no_lines
        named = [*files, *sorted(kernel.sources.outdated)]
        shown |= set(filter(kernel.sources.lines, named))
        missing |= {file: file in kernel.sources.outdated for file in named}
    left_out = [file for file in missing if file not in shown]
    binary, lines = side or "the binary", f"{side}'s lines in it" if side else "its lines"
    if outdated := listed(code(file) for file in left_out if missing[file]):
        was, hint = (
            ("may have been", " `--base-source` and `--head-source` take each side's own.") if side else ("was", "")
        )
        yield f"{outdated} {was} edited after {binary} was built, so {lines} have no text.{hint}"
    if absent := listed(code(file) for file in left_out if not missing[file]):
        yield f"The build of {binary} read {absent}, which is not at hand, so {lines} have no text."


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
        lambda kernel, _: KernelSource(sources, kernel, measured.snapshot),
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
            name = code(short_name(gated))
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
