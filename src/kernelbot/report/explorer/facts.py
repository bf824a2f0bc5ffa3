"""What a kernel's view says besides its figures and findings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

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
from kernelbot.model.result import Finding, Pair
from kernelbot.model.snapshot import Kernel
from kernelbot.model.text import code, counted, place, plain
from kernelbot.report.explorer.occupancy_steps import limit_of, mover_of
from kernelbot.report.table import MISSING

_MOST_LISTED = 20

TRAITS = {
    "execution_mode": "Execution mode",
    "wave_size": "Wave size",
    "max_workgroup": "Largest workgroup",
    "calls_host": "Calls the host",
    "uses_heap": "Uses the device heap",
}
FACTS = {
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

Line = tuple[str, ...]
"""A label, and a value for each side that the kernel has."""

_MOST_TELLING_FIRST = (SCRATCH, VGPR_SPILLS, LDS, VGPR, SGPR, SGPR_SPILLS, CODE_SIZE)
_IN_CODE = "code."  # Begins the key of a figure that is a field of `Facts`, and not of `Kernel`.


class Section(NamedTuple):
    title: str
    lines: tuple[Line, ...] = ()
    sentences: tuple[str, ...] = ()  # In which backticks enclose code.


def sections(pair: Pair, obstacle: Obstacle | None, was_inspected: bool) -> tuple[Section, ...]:
    """`obstacle` kept this pair's code from being read, in a comparison whose code `was_inspected`."""
    found = [Section("Launch", _traits([kernel for kernel in (pair.base, pair.head) if kernel]))]
    if pair.code:
        found += [_machine_code(pair.code), _call_tree(pair.code)]
    elif pair.base and pair.head:
        found.append(Section("Machine code", sentences=(_why_no_facts(obstacle, was_inspected),)))
    found.append(Section("Source", sentences=tuple(_edits(pair))))
    return tuple(section for section in found if section.lines or section.sentences)


def _traits(kernels: Sequence[Kernel]) -> tuple[Line, ...]:
    return _lines(TRAITS, kernels)


def _machine_code(change: CodeChange) -> Section:
    note = "These count instructions in the code of the whole call tree, not how often they run."
    return Section("Machine code", _lines(FACTS, (change.base, change.head)), (note,))


def _lines(labels: dict[str, str], sides: Sequence[Kernel | Facts]) -> tuple[Line, ...]:
    """But for those that are zero, false or unknown on every side."""
    values = {label: [getattr(side, field) for side in sides] for field, label in labels.items()}
    return tuple((label, *map(_value, its_values)) for label, its_values in values.items() if any(its_values))


def _value(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return MISSING if value is None else str(value)


def _call_tree(change: CodeChange) -> Section:
    """Empty for a kernel that calls nothing."""
    sides = [_by_name(facts.functions) for facts in (change.base, change.head)]
    functions = list(dict.fromkeys([*sides[1], *sides[0]]))
    if len(functions) < 2:
        return Section("Call tree")
    lines = tuple((name, *(_cost(side.get(name)) for side in sides)) for name in functions[:_MOST_LISTED])
    rest = max(len(functions) - _MOST_LISTED, 0) + max(change.base.more_functions, change.head.more_functions)
    return Section("Call tree", lines, (f"… and {counted(rest, 'more function')}.",) if rest else ())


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


def _why_no_facts(obstacle: Obstacle | None, was_inspected: bool) -> str:
    if obstacle:
        return f"It was not read: {_OBSTACLES[obstacle]}."
    return "No difference was found in it, so it was not disassembled." if was_inspected else "It was not read."


def _edits(pair: Pair) -> Iterator[str]:
    if pair.edited is False:
        yield "The change does not reach this kernel's source."
    elif pair.edited_itself or (pair.edited and not pair.edited_through):
        yield "The change edits this kernel."
    for edit in pair.edited_through[:_MOST_LISTED]:
        values = f", {code(edit.was)} → {code(edit.value)}" if edit.was and edit.value else ""
        yield f"The change reaches it through {code(edit.name)} ({place(edit.file, edit.line)}){values}."
    for array in pair.arrays[:_MOST_LISTED]:
        was = f", which was {code(array.was)}" if array.was and array.was != array.declaration else ""
        yield f"Each work-item has its own {code(array.declaration)} ({place(array.file, array.line)}){was}."
    if pair.directive:
        was = f", and was {code(pair.base_directive)}" if pair.base_directive else ""
        yield f"Its directive is {code(pair.directive)}{was}."


def _fact(field: str, *, more_is_worse: bool = True) -> Metric:
    return Metric(_IN_CODE + field, FACTS[field], more_is_worse=more_is_worse)


def _trait(field: str) -> Metric:
    return Metric(field, TRAITS[field])


# A finding is about the first of its figures that moved.
_ABOUT = {
    "launch-bounds": (_trait("wave_size"), _trait("max_workgroup")),
    "unoptimized": (_fact("unoptimized_size"),),
    "code-vanished": (_fact("code_size"), CODE_SIZE),
    "code-grew": (_fact("code_size"),),
    "matrix-lost": (_fact("matrix", more_is_worse=False),),
    "device-heap": (_fact("allocates"), _trait("uses_heap")),
    "host-call": (_trait("calls_host"),),
    "call-not-inlined": (_fact("function_count"),),
    "atomic-emulated": (_fact("swap_loops"),),
    "system-scope": (_fact("system_flushes"),),
    "double-precision": (_fact("double"),),
    "precise-math": (_fact("precise_math"),),
    "flat-access": (_fact("flat"),),
    "narrow-access": (_fact("loads"),),
    "waterfall-loop": (_fact("waterfalls"),),
}


def values_of(pair: Pair, figure: Metric) -> tuple[int | None, int | None]:
    """In the base and in head."""
    field = figure.key.removeprefix(_IN_CODE)
    owner = pair.code if figure.key.startswith(_IN_CODE) else pair
    base, head = (owner.base, owner.head) if owner else (None, None)
    return getattr(base, field) if base else None, getattr(head, field) if head else None


def figures_of(pair: Pair, findings: Sequence[Finding]) -> tuple[Metric, ...]:
    """Those of the kernel's findings, in their order, and then the one that breaks the policy."""
    # A caveat, such as that code was not read, is about the comparison.
    figures = [figure_of(pair, finding) for finding in findings if not kind_of(finding.code).caveat]
    if pair.breaches or not figures:
        figures.append(_by_counters(pair, is_named=False))
    return tuple(dict.fromkeys(figures))


def figure_of(pair: Pair, finding: Finding) -> Metric:
    if finding.metric in METRICS:
        return METRICS[finding.metric]
    moved = (figure for figure in _ABOUT.get(finding.code, ()) if len(set(values_of(pair, figure)) - {None}) > 1)
    return next(moved, None) or _by_counters(pair, is_named=True)


def _by_counters(pair: Pair, *, is_named: bool) -> Metric:
    """What breaks the policy, or else what moved, or else what stands between the kernel and its next wave."""
    base, kernel = pair.base, pair.kernel
    breached = [METRICS[key] for key in pair.breaches if key in METRICS]
    if breached and OCCUPANCY not in breached:
        return breached[0]
    if base is None or pair.head is None:
        burdens = (metric for metric in (SCRATCH, DYNAMIC_STACK) if is_named and not breached and metric.of(kernel))
        return next(burdens, None) or limit_of(kernel)
    if OCCUPANCY.moved(base, kernel):
        return mover_of(base, kernel)
    moved = (metric for metric in _MOST_TELLING_FIRST if not breached and metric.moved(base, kernel))
    return next(moved, None) or limit_of(kernel)
