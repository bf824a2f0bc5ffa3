"""What the report on an explained kernel says and in which order, whatever its format."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Generic, Literal, NamedTuple, TypeVar

from kernelbot.compare.diagnoses.phrases import listed
from kernelbot.explain.answer import where_the_peak_lies
from kernelbot.explain.functions import renamed
from kernelbot.model.explanation import AccessSite, Callee, Dissected, Explained, LiveValues, SpillSite
from kernelbot.model.metrics import COUNTERS, OCCUPANCY, SCRATCH, VGPR
from kernelbot.model.snapshot import Kernel
from kernelbot.model.text import code, counted, place, plain
from kernelbot.report import table
from kernelbot.report.table import MISSING, Column, Table, column, figures

_MOST_ROWS = 12
_MOST_FUNCTIONS = 40
_MOST_NAMES = 60
_SOURCE_WIDTH = 44

Item = TypeVar("Item")


class TitledTable(NamedTuple):
    title: str
    sentences: list[str]  # Prose, in which backticks enclose code.
    table: Table
    below: Sequence[str] = ()  # More prose.


class KernelOutline(NamedTuple):
    name: str
    where: str
    answer: tuple[str, ...]
    counters: str
    scratch: list[TitledTable]
    peak: TitledTable | None
    spills: TitledTable | None
    accesses: TitledTable | None


class _SideBySide(Generic[Item]):
    """Items with equal keys share a row. Head's come first, and then those that only the base has."""

    def __init__(self, sides: Sequence[Iterable[tuple[Hashable, Item]]], most: int) -> None:
        """`sides` are head alone, or the base and head."""
        self._sides = [_numbered(side) for side in sides]
        keys = list({**self._sides[-1], **self._sides[0]})
        self._keys, self._unlisted = keys[:most], len(keys[most:])
        self.heads_unlisted = [self._sides[-1][key] for key in keys[most:] if key in self._sides[-1]]

    def texts(
        self,
        title: str,
        kind: Literal["code", "text"],
        text: Callable[[Item], str],
        of_base: Callable[[Item], str] | None = None,
    ) -> Column:
        """`of_base` gives the text of an item that head lacks."""
        head, base = self._sides[-1], self._sides[0]
        texts = (text(head[key]) if key in head else (of_base or text)(base[key]) for key in self._keys)
        return column(title, kind, texts)

    def places(self, title: str, text: Callable[[Item], str]) -> Column:
        """Of texts that name a line, which for an item that head lacks is the base's."""
        head, base = self._sides[-1], self._sides[0]
        texts = (text(head[key]) if key in head else _of_the_base(text(base[key])) for key in self._keys)
        return column(title, "text", texts)

    def figures(self, title: str, figure: Callable[[Item], object], unit: str = "") -> Column:
        def cell(key: Hashable) -> str:
            values = [str(figure(side[key])) if key in side else MISSING for side in self._sides]
            return " → ".join(dict.fromkeys(values)) + (f" {unit}" if unit and values[-1] != MISSING else "")

        return column(title, "figure", map(cell, self._keys))

    def table(self, columns: list[Column]) -> Table:
        return Table(columns, f"… and {self._unlisted:,} more." if self._unlisted else "")


def outline(kernel: Explained) -> KernelOutline:
    head = kernel.head
    return KernelOutline(
        plain(kernel.name, 200),
        " · ".join(filter(None, [table.place(head.kernel), plain(head.target, 60), _former_name(kernel)])),
        kernel.answer,
        " · ".join(_counters([side.kernel for side in _sides(kernel)])),
        list(filter(None, [_call_tree(kernel), _arrays(kernel)])),
        _peak(kernel),
        _spills(kernel),
        _accesses(kernel),
    )


def others(kernels: Sequence[Kernel], most: int = _MOST_ROWS) -> TitledTable | None:
    shown = kernels[:most]
    columns = [Column("Kernel", "kernel", table.kernel_cells(shown)), table.target_column([one] for one in shown)]
    rest = f"… and {len(kernels) - most:,} more." if len(kernels) > most else ""
    advice = "To choose one, give more of its name, `--line` or `--target`."
    matches = Table([*columns, *table.figure_columns(shown)], rest)
    return TitledTable(counted(len(kernels), "more match", "more matches"), [advice], matches) if kernels else None


def _has_callees(kernel: Explained) -> bool:
    return any(len(side.functions) > 1 for side in _sides(kernel))


def _former_name(kernel: Explained) -> str | None:
    was = kernel.base.functions[0].name if kernel.base else kernel.name
    return None if was == kernel.name else f"was {plain(was, 200)}"


def _of_the_base(text: str) -> str:
    return f"{text} of the base" if re.search(r":\d[\d–]*$", text) else text and f"{text}, in the base"


def _function(kernel: Explained, side: Dissected, name: str) -> str:
    """A key that a function of the base shares with the one that it became."""
    return name if side is kernel.head else renamed(side, kernel.head).get(name, name)


def _sides(kernel: Explained) -> list[Dissected]:
    return [kernel.base, kernel.head] if kernel.base else [kernel.head]


def _counters(kernels: Sequence[Kernel]) -> Iterator[str]:
    for metric in COUNTERS:
        if metric in (OCCUPANCY, VGPR, SCRATCH) or any(map(metric.of, kernels)):
            yield f"{metric.noun} {figures(metric, *map(metric.of, kernels))}"


def _call_tree(kernel: Explained) -> TitledTable:
    sides = _sides(kernel)
    keyed = [[(_function(kernel, side, one.name), one) for one in side.functions] for side in sides]
    rows = _SideBySide(keyed, _MOST_FUNCTIONS)
    has_frames = kernel.head.kernel.scratch is not None  # GCC keeps a stack of its own, which is not read.
    has_calls = has_frames and _has_callees(kernel)
    frames = [
        rows.figures("Frame", lambda one: one.frame, "B"),
        rows.figures("Variables", lambda one: one.variable_bytes, "B"),
        rows.figures("Spills", lambda one: one.spill_bytes, "B"),
    ]
    columns = [
        rows.texts(
            "Function", "code", lambda one: _branch(one) + one.name + (" *" if has_calls and one.deepest else "")
        ),
        *([rows.places("Source", lambda one: place(one.file, one.line))] if kernel.head.pressure else []),
        rows.figures("Code", lambda one: one.code_size, "B"),
        *(frames if has_frames else []),
        rows.figures("Live VGPRs", lambda one: one.vgpr),
    ]
    sums = [_sum(kernel.head, "The"), kernel.base and kernel.base.other_scratch and _sum(kernel.base, "The base's")]
    return TitledTable("Call tree", [each for each in sums if each], rows.table(columns))


def _branch(function: Callee) -> str:
    return "│ " * (function.depth - 1) + "└ " if function.depth else ""


def _sum(side: Dissected, whose: str) -> str | None:
    if side.other_scratch is None or len(side.functions) == 1:
        return None
    frames = sum(function.frame for function in side.functions if function.deepest)
    total = f"{whose} frames on the deepest path (*) add up to {frames:,} B"
    if side.other_scratch < 0:
        return f"{total}, which is {-side.other_scratch:,} B more than the kernel's scratch."
    if side.other_scratch:
        return f"{total}. The other {side.other_scratch:,} B of scratch are in no frame that the code states."
    return f"{total}, which is all of the kernel's scratch." if frames else None


def _arrays(kernel: Explained) -> TitledTable | None:
    by_size = [sorted(side.arrays, key=lambda one: one.elements or 0, reverse=True) for side in _sides(kernel)]
    # An owner that only one side has may be the other's under a new name.
    owners = set.intersection(*({one.owner for one in arrays} for arrays in by_size))
    keyed = [[((one.owner in owners and one.owner, one.stem), one) for one in arrays] for arrays in by_size]
    rows = _SideBySide(keyed, _MOST_ROWS)
    columns = [
        rows.texts("Array", "code", lambda one: one.name),
        rows.texts("In", "code", lambda one: one.owner.rpartition("::")[2]),
        rows.places("Declared", lambda one: place(one.file, one.line)),
        rows.figures("Elements", lambda one: "run time" if one.sized_at_run_time else one.elements or "?"),
        rows.figures("Bytes", lambda one: one.size or "?"),
    ]
    gone = len(kernel.head.removed_arrays)
    said = [f"The compiler removed {counted(gone, 'more array')}."] if gone else []
    return TitledTable("Private arrays", said, rows.table(columns)) if any(by_size) else None


def _peak(kernel: Explained) -> TitledTable | None:
    if (peak := kernel.head.peak) is None:
        return None
    sides = _sides(kernel)
    keyed = [[(_origin(kernel, side, one), one) for one in side.peak.values] if side.peak else [] for side in sides]
    rows = _SideBySide(keyed, _MOST_ROWS)
    texts: dict[tuple[str | None, int | None], str] = {
        (row.file, row.line): (row.text or "").strip() for row in kernel.source
    }

    def source(values: LiveValues) -> str:
        return plain(texts.get((values.file, values.line), ""), _SOURCE_WIDTH)

    columns = [rows.figures("VGPRs", lambda one: one.vgpr), rows.places("Live across the peak", lambda one: one.origin)]
    if any(texts.values()):
        title = "Variable, or else its line"
        columns.append(rows.texts(title, "code", lambda one: _variable(one) or source(one), of_base=_variable))
    lies = " ".join(where_the_peak_lies(peak))
    said = [
        _peak_of(kernel.head, "The"),
        None if any(lies in sentence for sentence in kernel.answer) else lies,
        kernel.base and _peak_of(kernel.base, "The base's"),
    ]
    below = list(_also_live(rows.heads_unlisted))
    shown = Table(columns) if below else rows.table(columns)
    return TitledTable("Live registers", [each for each in said if each], shown, below)


def _variable(values: LiveValues) -> str:
    return plain(("operands for " if values.are_operands else "") + (values.variable or ""), _SOURCE_WIDTH)


def _also_live(values: Sequence[LiveValues]) -> Iterator[str]:
    """A solver keeps dozens of scalars, which are quicker to read as a list."""
    variables = [one for one in values if one.variable and not one.are_operands]
    for size, alike in groupby(variables, lambda one: one.vgpr):
        names = list(dict.fromkeys(code(one.variable or "") for one in alike))
        yield f"{counted(size, 'VGPR')}{' each' if names[1:] else ''}: {listed(names, _MOST_NAMES)}."
    if variables and (rest := sum(one.vgpr for one in values if one not in variables)):
        yield f"{counted(rest, 'more VGPR')}: addresses, terms, and what no line names."


def _origin(kernel: Explained, side: Dissected, values: LiveValues) -> Hashable:
    if values.variable:
        return values.variable.lower(), values.are_operands
    return values.how, _in_head(kernel, side, values.file, values.line) if values.last_line is None else "stretch"


def _peak_of(side: Dissected, whose: str) -> str | None:
    if not (peak := side.peak):
        return None
    inlined = "".join(f", inlined at {place(each.file, each.line)}" for each in peak.inlined_at[:4])
    return (
        f"{whose} peak is {counted(peak.vgpr, 'VGPR')}{_at(peak.file, peak.line)}{inlined}, in {code(peak.function)}."
    )


def _at(file: str | None, line: int | None) -> str:
    return f" at {place(file, line)}" if file else ""


def _spills(kernel: Explained) -> TitledTable | None:
    keyed = [
        [
            ((_function(kernel, side, one.function), one.depth, _in_head(kernel, side, one.file, one.line)), one)
            for one in side.spills
        ]
        for side in _sides(kernel)
    ]
    rows = _SideBySide(keyed, _MOST_ROWS)
    columns = [
        *([rows.texts("Function", "code", lambda one: one.function)] if _has_callees(kernel) else []),
        rows.places("Where", _loop),
        rows.figures("Stores", lambda one: one.stores),
        rows.figures("Reloads", lambda one: one.reloads),
    ]
    cost = "A spill in a loop is paid for in every round. Outside the loops it costs little."
    return TitledTable("Spills", [cost], rows.table(columns)) if any(keyed) else None


def _loop(site: SpillSite) -> str:
    if not site.depth:
        return "outside its loops"
    return f"{'the' if site.file else 'a'} loop{_at(site.file, site.line)}" + (
        f", {site.depth} deep" if site.depth > 1 else ""
    )


def _accesses(kernel: Explained) -> TitledTable | None:
    keyed = [
        [
            ((_function(kernel, side, one.function), one.access, _in_head(kernel, side, one.file, one.line)), one)
            for one in side.accesses_that_are("strided", "conflicting")
        ]
        for side in _sides(kernel)
    ]
    rows = _SideBySide(keyed, _MOST_ROWS)
    columns = [
        *([rows.texts("Function", "code", lambda one: one.function)] if _has_callees(kernel) else []),
        *([rows.places("Source", lambda one: place(one.file, one.line))] if kernel.head.pressure else []),
        rows.texts("Access", "text", _access),
        rows.texts("Lanes apart", "text", lambda one: one.access.distance),
        rows.figures("Instructions", lambda one: one.instructions),
    ]
    said = ["Memory is fastest where neighbouring lanes touch neighbouring addresses."]
    if unknown := sum(one.instructions for one in kernel.head.accesses_that_are("unknown")):
        said.append(f"{counted(unknown, 'more access', 'more accesses')} could not be followed.")
    return TitledTable("Strided accesses", said, rows.table(columns)) if any(keyed) else None


def _access(site: AccessSite) -> str:
    verb = "store" if site.access.stores else "load"
    return f"LDS {verb}, {site.access.ways}-way conflict" if site.access.in_lds else verb


def _in_head(kernel: Explained, side: Dissected, file: str | None, line: int | None) -> Hashable:
    """A key that a line of the base shares with the line that it became."""
    if side is kernel.head or file is None:
        return file, line
    became = (row for row in kernel.source if (row.base_file or row.file, row.base_line) == (file, line) and row.line)
    return next(((row.file, row.line) for row in became), (file, f"was {line}"))


def _numbered(items: Iterable[tuple[Hashable, Item]]) -> dict[Hashable, Item]:
    """Two functions may share a name."""
    seen: Counter[Hashable] = Counter()
    found: dict[Hashable, Item] = {}
    for key, item in items:
        found[key, seen[key]] = item
        seen[key] += 1
    return found
