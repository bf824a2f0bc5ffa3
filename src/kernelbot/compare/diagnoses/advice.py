"""Why a kernel broke the policy, and what to do. Each sentence rests on a figure, the machine code or the source."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from kernelbot.compare.diagnoses import attributes
from kernelbot.compare.diagnoses.phrases import (
    at_the_launch,
    edit_at,
    flags_changed,
    kernels_at,
    listed,
    located,
    move,
    sentences,
)
from kernelbot.compare.survey import Survey
from kernelbot.compare.timing import answer
from kernelbot.model import names, symbols
from kernelbot.model.code import INLINE_THE_BODY, Facts
from kernelbot.model.launch import launch_moved
from kernelbot.model.metrics import DYNAMIC_STACK, LDS, METRICS, OCCUPANCY, SCRATCH, VGPR, VGPR_SPILLS, Metric
from kernelbot.model.occupancy import savings
from kernelbot.model.result import Pair
from kernelbot.model.snapshot import Image, Kernel
from kernelbot.model.source import Array
from kernelbot.model.text import code, counted

_PADDING = 32
_NOISE = 16  # Alignment moves a frame by this much.
_ELEMENT_SIZES = (4, 8)  # Those to try for a type that could not be worked out.
_SMALLER_ARRAY = "Shrink the array, or index it only with constants so that it can live in registers."


class Reason(NamedTuple):
    seen: str  # A clause whose subject is the kernel.
    fix: str | None = None


class Growth(NamedTuple):
    callee: str | None  # For people, or empty if it has no name. None is the kernel itself.
    spills: bool  # Otherwise it is variables.
    size: int


def reasons(pair: Pair) -> list[Reason]:
    """One for each breach that the others leave unexplained."""
    assert pair.base
    breached = [metric for metric in _REASONS if metric.key in pair.breaches]
    if SCRATCH in breached and VGPR_SPILLS in breached:
        breached.remove(VGPR_SPILLS)
    found = [_REASONS[metric](pair, pair.base, pair.kernel) for metric in breached]
    if found and (blamed := attributes.blame(pair)):
        return [Reason(f"{'. It also '.join(reason.seen for reason in found[:2])}. {blamed.seen}", blamed.fix)]
    limits = listed(move(key, pair.base, pair.kernel) for key in pair.breaches)
    return found or [Reason(f"passed a limit that the settings set: {limits}")]


def route(survey: Survey, at: int) -> str | None:
    """How the change reached the kernel, unless by its own lines alone."""
    pair = survey.pairs[at]
    if pair.edited_through:
        also = "also " if pair.edited_itself else ""
        return f"The change {also}reached it through {listed(map(edit_at, pair.edited_through))}."
    unchanged = "Its source is unchanged." if pair.edited is False else None
    if at in survey.causes or (pair.waves and pair.waves.launch_differs):
        return unchanged
    if unchanged:
        return sentences(unchanged, surroundings(survey, [pair.kernel.image]))
    return flags_changed(survey.comparison.flag_changes)


def surroundings(survey: Survey, images: Collection[Image]) -> str | None:
    """What else changed that can move the untouched kernels of these images."""
    if flags := flags_changed(survey.comparison.flag_changes):
        return flags
    if was := next(filter(None, map(survey.former_targets.get, images)), None):
        return f"The base was built for {was}."
    if any(base and base.compilers != head.compilers for base, head in survey.binaries):
        return "The compiler changed too."
    pairs = (survey.pairs[at] for name in images for at in survey.images[name].added + survey.images[name].matched)
    # Only OpenMP's device link optimizes an image as a whole.
    touched = [pair for pair in pairs if (pair.edited or not pair.base) and pair.kernel.execution_mode]
    return (
        f"The same device link holds {kernels_at(touched)}, which the change touches: start there." if touched else None
    )


def remedy(survey: Survey, at: int) -> str:
    pair = survey.judged[at]
    assert pair.base
    if at in survey.causes and (survey.causes[at].code == "unoptimized" or not arrays_to_blame(pair)):
        return "Start with the warning about it."
    fixes = dict.fromkeys(reason.fix for reason in reasons(pair))
    gains = [
        move(key, pair.base, pair.kernel)
        for key, metric in METRICS.items()
        if metric.allowance is not None and metric.gain(pair.base, pair.kernel) > metric.allowance
    ]
    # Advice on how to rewrite a kernel is no use to someone who did not touch it.
    is_touched = pair.edited is not False or bool(pair.waves and pair.waves.launch_differs)
    advice = sentences(*fixes) if is_touched else None
    if not gains:
        return advice or ""
    # A waiver for its time has given the answer already.
    time = "" if pair.waiver == "timed" else answer(survey.comparison, pair)
    return sentences(advice, f"In return, {listed(gains)}.", "Set `run` to see if that pays." if time is None else time)


def arrays_changed(arrays: Sequence[Array]) -> str:
    """`the new private array w(64)`, with its place."""
    return listed(map(_array, arrays))


def arrays_to_blame(pair: Pair) -> list[Array]:
    """The new or larger arrays that explain one of a pair's breaches."""
    base, head = pair.base, pair.kernel
    found = [array for array in pair.arrays if array.sized_at_run_time and DYNAMIC_STACK.key in pair.breaches]
    if base and SCRATCH.key in pair.breaches:
        return found + arrays_in_scratch(pair, base.scratch or 0)
    if base and OCCUPANCY.key in pair.breaches and not head.dynamic_stack:
        return found + _arrays_in_registers(pair, base, head)
    return found


def arrays_in_scratch(pair: Pair, before: int) -> list[Array]:
    """The new or larger arrays whose bytes explain why scratch grew from `before`."""
    scratch, grown = pair.kernel.scratch or 0, growths(pair)
    is_spilled = grown[0].spills if grown else bool(pair.kernel.vgpr_spills)
    added = {}
    for array in _larger(pair):
        # One that is larger than all the scratch was optimized away, or is only partly spilled.
        if (is_spilled or min(_sizes(array)) <= scratch) and _lies_where_scratch_grew(array, pair):
            was = max(_sizes(array, array.elements_was or 0))
            added[array] = max(_sizes(array)) - (was if was <= before else 0)  # Otherwise it was in registers.
    return _explaining(added, scratch - before)


def growths(pair: Pair) -> list[Growth]:
    """The largest first. Empty where the machine code was not read."""
    if pair.code is None:
        return []
    grown = _holders(pair.code.head) - _holders(pair.code.base)
    return [
        Growth(_sole_callee(pair) if callee == "" else callee, spills, size)
        for (callee, spills), size in grown.most_common()
        if size > _NOISE
    ]


def spilled_bytes(facts: Facts) -> int:
    return sum(function.spill_bytes for function in facts.functions)


def _array(array: Array) -> str:
    name = located(array.declaration, array.file, array.line)
    if array.was is None:
        return f"the new private array {name}"
    if array.was != array.declaration:
        return f"the private array {name}, which was {code(array.was)}"
    if array.elements and array.elements == array.elements_was:
        return f"the private array {name}, which has that size"
    if array.elements and array.elements_was:
        return f"the private array {name}, which went from {array.elements_was:,} to {array.elements:,} elements"
    return f"the resized private array {name}"


def _arrays_moved_to_scratch(pair: Pair, gained: int) -> list[Array]:
    """An array that the kernel had before can account for the growth, if the compiler only now puts it in scratch."""
    return [
        array
        for array in pair.arrays
        if array.elements == array.elements_was and _lies_where_scratch_grew(array, pair)
        if any(0 <= gained - size <= min(_PADDING, size // 3) for size in _sizes(array))
    ]


def _lies_where_scratch_grew(array: Array, pair: Pair) -> bool:
    """A function's array may have been inlined anywhere, but the kernel's own is in no callee's frame."""
    grown = growths(pair)
    return bool(array.owner) or not grown or any(growth.callee is None for growth in grown)


def _arrays_in_registers(pair: Pair, base: Kernel, head: Kernel) -> list[Array]:
    added = {
        array: max(_sizes(array)) - max(_sizes(array, array.elements_was or 0))
        for array in _larger(pair)
        if min(_sizes(array)) <= 4 * (head.vgpr or 0)
    }
    return _explaining(added, 4 * (VGPR.harm(base, head) or 0))


def _larger(pair: Pair) -> list[Array]:
    """Those that are known to be new or to have grown."""
    return [
        array
        for array in pair.arrays
        if array.elements and array.elements > (0 if array.was is None else array.elements_was or array.elements)
    ]


def _sizes(array: Array, elements: int | None = None) -> list[int]:
    """The bytes that it may take, or would with so many elements."""
    count = (array.elements or 0) if elements is None else elements
    return [count * size for size in ([array.element_size] if array.element_size else _ELEMENT_SIZES)]


def _explaining(added: dict[Array, int], growth: int) -> list[Array]:
    """The largest first, if together they add at least half of the growth. Those that add little are left out."""
    arrays = sorted((array for array in added if 16 * added[array] >= growth), key=lambda array: -added[array])
    return arrays if 0 < growth <= 2 * sum(added[array] for array in arrays) else []


def _dynamic_stack(pair: Pair, base: Kernel, head: Kernel) -> Reason:
    seen = "now needs a dynamic stack, which its scratch figure leaves out"
    if arrays := [array for array in pair.arrays if array.sized_at_run_time]:
        return Reason(f"{seen}, for {arrays_changed(arrays)}", "Give the array a size that is a constant.")
    if pair.code and pair.code.head.open_calls:
        return Reason(f"{seen}, and calls a function through a pointer", "Make the call direct.")
    return Reason(seen, "Only recursion, an indirect call or an array sized at run time needs one: remove it.")


def _scratch(pair: Pair, base: Kernel, head: Kernel) -> Reason:
    gained, grown = SCRATCH.harm(base, head) or 0, growths(pair)
    arrays = arrays_in_scratch(pair, base.scratch or 0) or _arrays_moved_to_scratch(pair, gained)
    seen, spills = f"gained {gained:,} B of scratch", max(VGPR_SPILLS.harm(base, head) or 0, 0)
    if base.dynamic_stack and not head.dynamic_stack:
        return Reason(f"{seen}, in place of a dynamic stack that the base's figure left out")
    if not arrays and _grew_for_its_body(pair, gained):
        return Reason(f"{seen}, in what it stores for a loop body that is not inlined", INLINE_THE_BODY)
    # The variables of a function that was inlined are the kernel's own, but only to the compiler.
    if grown and not (
        len(grown) == 1 and grown[0].callee is None and not grown[0].spills and any(a.owner for a in arrays)
    ):
        seen += f" {_where(grown[0])}" if len(grown) == 1 else f": {listed(f'{g.size:,} B {_where(g)}' for g in grown)}"
    elif spills and not grown:
        seen += f", and spills {counted(spills, 'more VGPR')}"
    mostly_spills = grown[0].spills if grown else 2 * 4 * spills > gained
    if arrays:
        return Reason(
            f"{seen}, with {arrays_changed(arrays)}", "Shrink the array." if mostly_spills else _SMALLER_ARRAY
        )
    if mostly_spills:
        return Reason(seen, _fewer_values(grown[0].callee if grown else None))
    rule = "A variable stays in scratch if it is indexed at run time, or if its address goes to a call."
    return Reason(seen, rule if grown else None)


def _grew_for_its_body(pair: Pair, gained: int) -> bool:
    """Most of the growth is in the kernel's own frame, which then holds little but the body's arguments."""
    if not (pair.code and pair.code.head.calls_its_body):
        return False
    before, after = (
        facts.functions[0].frame - facts.functions[0].spill_bytes for facts in (pair.code.base, pair.code.head)
    )
    return 2 * (after - before) > gained


def _fewer_values(callee: str | None = None) -> str:
    where = f" in {code(callee)}" if callee else ""
    return f"Keep fewer values live at once{where}: unroll less, or split the work."


def _where(growth: Growth) -> str:
    if growth.callee is None:
        return "in its own spills" if growth.spills else "in its own variables"
    callee = code(growth.callee) if growth.callee else "a function that it calls"
    return f"in the {'spills' if growth.spills else 'variables'} of {callee}"


def _spills(pair: Pair, base: Kernel, head: Kernel) -> Reason:
    return Reason(f"spills {counted(VGPR_SPILLS.harm(base, head) or 0, 'more VGPR')} to memory", _fewer_values())


def _occupancy(pair: Pair, base: Kernel, head: Kernel) -> Reason:
    waves = (head.occupancy or 0) + (OCCUPANCY.harm(base, head) or 0)
    if (launched := pair.waves) and launched.launch_differs:
        seen = f"is launched differently: {launch_moved(launched.base_launch, launched.head_launch)}"
        return Reason(seen, "A compute unit takes only whole workgroups, each with all its LDS: make them smaller.")
    if not (cuts := savings(head, waves)):
        if LDS.moved(base, head) and base.occupancy == head.occupancy:
            return Reason(f"is limited by {move(LDS.key, base, head)}")
        if base.max_workgroup and head.max_workgroup and base.max_workgroup != head.max_workgroup:
            return Reason(f"runs fewer waves, with workgroups of {head.max_workgroup:,} for {base.max_workgroup:,}")
        return Reason(f"runs fewer at once: {move(OCCUPANCY.key, base, head)}")
    less = listed(
        f"{cut:,} {'B less' if limit.unit else 'fewer'}{f' {limit.noun}' if len(cuts) > 1 else ''}"
        for limit, cut in cuts.items()
    )
    seen = f"is limited by {listed(limit.noun for limit in cuts)}: {less} would restore {counted(waves, 'wave')}"
    seen += at_the_launch(base, head)
    if LDS in cuts:
        return Reason(seen)
    if (arrays := arrays_to_blame(pair)) and (SCRATCH.key in pair.breaches or head.dynamic_stack):
        return Reason(seen)  # Another reason names the array.
    if arrays:
        return Reason(f"{seen}. It holds {arrays_changed(arrays)}", "Shrink the array.")
    return Reason(seen, INLINE_THE_BODY if pair.code and pair.code.head.calls_its_body else _fewer_values())


_REASONS: dict[Metric, Callable[[Pair, Kernel, Kernel], Reason]] = {
    DYNAMIC_STACK: _dynamic_stack,
    OCCUPANCY: _occupancy,
    SCRATCH: _scratch,
    VGPR_SPILLS: _spills,
}


def _holders(facts: Facts) -> Counter[tuple[str | None, bool]]:
    held: Counter[tuple[str | None, bool]] = Counter()
    for at, function in enumerate(facts.functions):
        if function.deepest:
            callee = None if at == 0 or symbols.is_outlined(function.name) else names.function(function.name)
            held[callee, True] += function.spill_bytes
            held[callee, False] += function.frame - function.spill_bytes
    return held


def _sole_callee(pair: Pair) -> str:
    """Flang's copies of a procedure have no symbol. With one such, and one edited procedure, they are the same."""
    assert pair.code
    edited = [edit.name for edit in pair.edited_through if edit.kind == "function"]
    unnamed = [function for function in pair.code.head.functions[1:] if not function.name]
    return edited[0] if len(edited) == len(unnamed) == 1 else ""
