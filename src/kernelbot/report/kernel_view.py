"""What the HTML view of one kernel shows: its facts, and the charts that its findings call for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.model import names
from kernelbot.model.code import CodeChange, Facts, Function, Obstacle
from kernelbot.model.findings import kind_of
from kernelbot.model.metrics import (
    CODE_SIZE,
    DYNAMIC_STACK,
    LDS,
    METRICS,
    OCCUPANCY,
    SCRATCH,
    SGPR,
    SGPR_SPILLS,
    VGPR,
    VGPR_SPILLS,
    Metric,
)
from kernelbot.model.occupancy import OccupancyStep, occupancy_steps, savings
from kernelbot.model.result import Finding, Pair
from kernelbot.model.snapshot import Kernel
from kernelbot.model.text import code, counted, place, plain
from kernelbot.report.inventory import cuts, next_wave
from kernelbot.report.listings import launch_of
from kernelbot.report.table import MISSING

_MOST_LISTED = 20
_RESOURCES = (VGPR, LDS, SGPR)
_MOST_TELLING_FIRST = (SCRATCH, VGPR_SPILLS, LDS, VGPR, SGPR, SGPR_SPILLS, CODE_SIZE)
_IN_CODE = "code."  # Begins the key of a figure that is a field of `Facts`, and not of `Kernel`.

_TRAITS = {
    "execution_mode": "Execution mode",
    "wave_size": "Wave size",
    "max_workgroup": "Largest workgroup",
    "calls_host": "Calls the host",
    "uses_heap": "Uses the device heap",
}
_FACTS = {
    "code_size": "Code of the call tree (B)",
    "function_count": "Functions in the call tree",
    "unoptimized_size": "Unoptimized code (B)",
    "allocates": "Reaches the allocator",
    "open_calls": "Has calls that were not followed",
    "work": "Vector instructions, without moves",
    "half": "Half-precision arithmetic",
    "single": "Single-precision arithmetic",
    "double": "Double-precision arithmetic",
    "widenings": "Conversions to double",
    "matrix": "Matrix instructions",
    "fast_math": "Fast divisions and roots",
    "precise_math": "Precise divisions and roots",
    "special": "Exponentials, logarithms and sines",
    "loads": "Loads",
    "loaded_bytes": "Bytes loaded",
    "stores": "Stores",
    "stored_bytes": "Bytes stored",
    "flat": "Flat accesses",
    "lds_accesses": "LDS accesses",
    "atomics": "Native atomics",
    "swap_loops": "Compare-and-swap loops",
    "device_syncs": "Atomics and fences within the device",
    "system_flushes": "System-wide cache flushes",
    "waterfalls": "Waterfall loops",
}
_OBSTACLES: dict[Obstacle, str] = {
    "no-disassembler": "no `llvm-objdump` was found",
    "disassembler-failed": "the disassembler failed",
    "unknown-target": "its target is not known",
    "saved-scan": "a saved scan holds no code",
    "objects-lost": "the code objects of one side were no longer at hand",
    "budget": "the budget for one comparison was spent",
}

_Line = tuple[str, ...]
"""A label, and a value for each side that the kernel has."""


class FactSection(NamedTuple):
    title: str
    lines: tuple[_Line, ...] = ()
    sentences: tuple[str, ...] = ()  # In which backticks enclose code.


class OccupancyChart(NamedTuple):
    steps: tuple[OccupancyStep, ...]
    advice: str


def sections(pair: Pair, obstacle: Obstacle | None, was_inspected: bool) -> tuple[FactSection, ...]:
    """`obstacle` kept this pair's code from being read, in a comparison whose code `was_inspected`."""
    traits = _lines(_TRAITS, [kernel for kernel in (pair.base, pair.head) if kernel])
    found = [FactSection("Launch", traits, (f"At its launch: {launch}.",) if (launch := launch_of(pair)) else ())]
    if pair.code:
        found += [_machine_code(pair.code), _call_tree(pair.code)]
    elif pair.base and pair.head:
        found.append(FactSection("Machine code", sentences=(_why_no_facts(pair, obstacle, was_inspected),)))
    found.append(FactSection("Source", sentences=tuple(_edits(pair))))
    return tuple(section for section in found if section.lines or section.sentences)


def figures_of(pair: Pair, findings: Sequence[Finding]) -> tuple[Metric, ...]:
    """Those of the kernel's findings, in their order, and then the one that breaks the policy."""
    # A caveat, such as that code was not read, is about the comparison.
    figures = [figure_of(pair, finding) for finding in findings if not kind_of(finding.code).caveat]
    if pair.breaches or not figures:
        figures.append(_by_counters(pair, is_named=False))
    return tuple(dict.fromkeys(figures))


def figure_of(pair: Pair, finding: Finding) -> Metric:
    """The first of the columns that its kind declares which moved."""
    if finding.metric in METRICS:
        return METRICS[finding.metric]
    declared = map(_figure, kind_of(finding.code).columns)
    moved = (figure for figure in declared if len(set(values_of(pair, figure)) - {None}) > 1)
    return next(moved, None) or _by_counters(pair, is_named=True)


def values_of(pair: Pair, figure: Metric) -> tuple[int | None, int | None]:
    """In the base and in head."""
    field = figure.key.removeprefix(_IN_CODE)
    owner = pair.code if figure.key.startswith(_IN_CODE) else pair
    base, head = (owner.base, owner.head) if owner else (None, None)
    return getattr(base, field) if base else None, getattr(head, field) if head else None


def occupancy_chart(pair: Pair, figure: Metric) -> OccupancyChart | None:
    """None where the figure has no say in occupancy. The advice wins back the waves that were lost, or else one."""
    if figure not in _RESOURCES:
        return None
    lost = OCCUPANCY.harm(pair.base, pair.head) if pair.base and pair.head else None
    return _occupancy_chart(_shape(pair.kernel), figure, max(lost or 0, 1))


def to_gain_a_wave(kernel: Kernel) -> str:
    return _next_wave(_shape(kernel))


def _machine_code(change: CodeChange) -> FactSection:
    note = "These count instructions in the code of the whole call tree, not how often they run."
    return FactSection("Machine code", _lines(_FACTS, (change.base, change.head)), (note,))


def _lines(labels: dict[str, str], sides: Sequence[Kernel | Facts]) -> tuple[_Line, ...]:
    """But for those that are zero, false or unknown on every side."""
    values = {label: [getattr(side, field) for side in sides] for field, label in labels.items()}
    return tuple((label, *map(_value, its_values)) for label, its_values in values.items() if any(its_values))


def _value(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return MISSING if value is None else str(value)


def _call_tree(change: CodeChange) -> FactSection:
    """Empty for a kernel that calls nothing."""
    sides = [_by_name(facts.functions) for facts in (change.base, change.head)]
    functions = list(dict.fromkeys([*sides[1], *sides[0]]))
    if len(functions) < 2:
        return FactSection("Call tree")
    lines = tuple((name, *(_cost(side.get(name)) for side in sides)) for name in functions[:_MOST_LISTED])
    rest = max(len(functions) - _MOST_LISTED, 0) + max(change.base.more_functions, change.head.more_functions)
    return FactSection("Call tree", lines, (f"… and {counted(rest, 'more function')}.",) if rest else ())


def _by_name(functions: Sequence[Function]) -> dict[str, Function]:
    """By readable name, since the symbol of an outlined region differs in every build. Namesakes are numbered."""
    found, uses = {}, Counter[str]()
    for at, function in enumerate(functions):
        name = plain(names.function(function.name), 200) or ("(unnamed)" if at else "(the kernel)")
        uses[name] += 1
        found[name if uses[name] == 1 else f"{name} #{uses[name]}"] = function
    return found


def _cost(function: Function | None) -> str:
    if function is None:
        return MISSING
    costs = {"code": function.code_size, "frame": function.frame, "spills": function.spill_bytes}
    return "\n".join(f"{size} B {noun}" for noun, size in costs.items() if size)


def _why_no_facts(pair: Pair, obstacle: Obstacle | None, was_inspected: bool) -> str:
    if obstacle:
        return f"It was not read: {_OBSTACLES[obstacle]}."
    if pair.code_differs:
        return "It differs, and was not read."
    return "No difference was found in it, so it was not disassembled." if was_inspected else "It was not read."


def _edits(pair: Pair) -> Iterator[str]:
    if pair.edited is False:
        yield "The change does not reach this kernel's source."
    elif pair.edited_itself:
        yield "The change edits this kernel."
    elif pair.edited and not pair.edited_through:
        yield "The change reaches this kernel's source."
    for edit in pair.edited_through[:_MOST_LISTED]:
        values = f", {code(edit.was)} → {code(edit.value)}" if edit.was and edit.value else ""
        yield f"The change reaches it through {code(edit.name)} ({place(edit.file, edit.line)}){values}."
    for array in pair.arrays[:_MOST_LISTED]:
        was = f", which was {code(array.was)}" if array.was and array.was != array.declaration else ""
        yield f"Each work-item has its own {code(array.declaration)} ({place(array.file, array.line)}){was}."
    if pair.directive:
        was = f", and was {code(pair.base_directive)}" if pair.base_directive else ""
        yield f"Its directive is {code(pair.directive)}{was}."


def _figure(key: str) -> Metric:
    field = key.removeprefix(_IN_CODE)
    title = (_TRAITS if field == key else _FACTS).get(field) or field.replace("_", " ").capitalize()
    return METRICS.get(key) or Metric(key, title)


def _by_counters(pair: Pair, *, is_named: bool) -> Metric:
    """What breaks the policy, or else what moved, or else what stands between the kernel and its next wave."""
    base, kernel = pair.base, pair.kernel
    breached = [METRICS[key] for key in pair.breaches if key in METRICS]
    if breached and OCCUPANCY not in breached:
        return breached[0]
    if base is None or pair.head is None:
        burdens = (metric for metric in (SCRATCH, DYNAMIC_STACK) if is_named and not breached and metric.of(kernel))
        return next(burdens, None) or _limit_of(kernel)
    if OCCUPANCY.moved(base, kernel):
        return _mover_of(base, kernel)
    moved = (metric for metric in _MOST_TELLING_FIRST if not breached and metric.moved(base, kernel))
    return next(moved, None) or _limit_of(kernel)


def _limit_of(kernel: Kernel) -> Metric:
    """The resource that stands between a kernel and its next wave."""
    limiting = _savings(_shape(kernel), (kernel.occupancy or 0) + 1)
    return next((metric for metric in _RESOURCES if metric in limiting), VGPR)


def _mover_of(base: Kernel, head: Kernel) -> Metric:
    """The resource whose move cost or won the waves. A launch bound can move them while every resource stays."""
    worse, better = sorted((base, head), key=lambda kernel: kernel.occupancy or 0)
    limiting = _savings(_shape(worse), better.occupancy or 0)
    return next((metric for metric in _RESOURCES if metric in limiting and metric.moved(base, head)), OCCUPANCY)


def _shape(kernel: Kernel) -> Kernel:
    """Without what has no say in occupancy. A library has far fewer shapes than kernels, so caches serve it."""
    nameless = replace(kernel, symbol="", binary="", file=None, line=None, fingerprint=None)
    return replace(nameless, code_size=None, scratch=None, vgpr_spills=None, sgpr_spills=None)


_next_wave = lru_cache(maxsize=8192)(next_wave)
_savings = lru_cache(maxsize=8192)(savings)


@lru_cache(maxsize=8192)
def _occupancy_chart(kernel: Kernel, figure: Metric, more_waves: int) -> OccupancyChart | None:
    steps = tuple(occupancy_steps(kernel, figure))
    if kernel.occupancy is None or not steps:
        return None
    waves = kernel.occupancy + more_waves
    return OccupancyChart(
        steps, f"{cuts(kernel, waves)} would give {waves} waves." if figure in _savings(kernel, waves) else ""
    )
