"""The few sentences that an explanation leads with. Each rests on a figure, the machine code or the source."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernelbot.compare.diagnoses import lanes
from kernelbot.compare.diagnoses.phrases import listed, located, move, sentences
from kernelbot.explain.arrays import PADDING
from kernelbot.explain.choosing import Subject
from kernelbot.explain.functions import renamed
from kernelbot.explain.peak import LEAST_DROP, goal
from kernelbot.model import symbols
from kernelbot.model.code import INLINE_THE_BODY
from kernelbot.model.explanation import AccessSite, DeclaredArray, Dissected, Enclosure, LiveValues, Peak
from kernelbot.model.findings import kind_of
from kernelbot.model.metrics import COUNTERS, OCCUPANCY, SCRATCH, VGPR
from kernelbot.model.occupancy import savings
from kernelbot.model.processors import family_of
from kernelbot.model.result import Finding
from kernelbot.model.text import code, counted, place, plain
from kernelbot.model.timing import Time
from kernelbot.report import times
from kernelbot.report.inventory import cuts

_FROM_OUTSIDE = ("image-wide-shift", "shared-registers")
_MOST_NAMED = 5
_OUTCOMES = {
    "slower": "is slower",
    "faster": "is faster",
    "same": "is no slower than the policy allows",
    "unsure": "varied too much from run to run to tell",
    "less work": "is given less work, so its times do not compare",
    "regrouped": "was split, merged or swapped with other kernels, and is judged with them",
}


class _Holder(NamedTuple):
    function: str
    spills: bool  # Otherwise it is variables.


def in_order(findings: Sequence[Finding]) -> list[Finding]:
    """As a report has them, but with a cause before its symptoms."""

    def rank(finding: Finding) -> tuple[bool, ...]:
        kind = kind_of(finding.code)
        return finding.code != "slower", finding.severity == "advice", not kind.cause, kind.rows == "table"

    return sorted(findings, key=rank)


def answer(subject: Subject, base: Dissected | None, head: Dissected) -> tuple[str, ...]:
    """Its time comes first, then the report's findings, then what got worse, and then what costs most."""
    timed = _time(_name(head), subject.time) if subject.time else None
    findings = [one for one in in_order(subject.findings) if not (timed and one.code == "slower")]
    reported = [_reported(finding, head) for finding in findings]
    if base and _is_bystander(subject):
        said: list[str | None] = [_bystander(subject, base, head)]
    else:
        said = _dissected(base, head, findings)
    return tuple(filter(None, [timed, *reported, *said, "The base has no such kernel." if subject.is_new else None]))


def _reported(finding: Finding, head: Dissected) -> str:
    """One about several kernels may name only the worst."""
    said = sentences(finding.message, finding.advice)
    return said if _name(head) in said or len(finding.pairs) < 2 else f"{said} {_name(head)} is one of these kernels."


def _is_bystander(subject: Subject) -> bool:
    """It got worse through no edit of its own, so advice on how to rewrite it would mislead."""
    pair = subject.pair
    if pair is None or pair.edited or (pair.waves and pair.waves.launch_differs):
        return False
    is_moved_from_outside = any(one.code in _FROM_OUTSIDE and one.severity != "advice" for one in subject.findings)
    return is_moved_from_outside or (pair.edited is False and bool(pair.breaches))


def _bystander(subject: Subject, base: Dissected, head: Dissected) -> str:
    assert subject.pair
    before, after = base.kernel, head.kernel
    moves = listed((move(one.key, before, after) for one in COUNTERS if one.harm(before, after)), len(COUNTERS))
    cost = f"What that costs {_name(head)}: {moves}." if moves else None
    if subject.pair.edited is False:
        return sentences(cost, "The change did not reach its source, so there is nothing to rewrite in it.")
    return sentences(cost, "It moved with the others, so start with what they share.")


def _dissected(base: Dissected | None, head: Dissected, findings: Sequence[Finding]) -> list[str | None]:
    advised = " ".join(finding.advice or "" for finding in findings)
    stack, scratch, waves = _stack(head), _scratch(base, head, advised), _waves(base, head)
    strides = _strides(head, {one.code for one in findings})
    body = None if INLINE_THE_BODY in f"{advised} {scratch}" else _body(head)
    if base is None:
        return [stack, scratch, *strides, waves, _enclosures(head), body]
    harms = [
        ([stack], head.kernel.dynamic_stack and not base.kernel.dynamic_stack),
        ([scratch], _gained(base, head)),
        ([waves, _enclosures(head)], (OCCUPANCY.harm(base.kernel, head.kernel) or 0) > 0),
    ]
    worse = [sentence for said, is_worse in harms if is_worse for sentence in said]
    rest = [sentence for said, is_worse in harms if not is_worse for sentence in said]
    is_named = any(finding.severity != "advice" or kind_of(finding.code).cause for finding in findings)
    verdict = _saving(base, head) if is_named or worse else _no_worse(base, head)
    is_new = bool(strides) and not base.accesses_that_are("strided", "conflicting")
    return [*worse, *([*strides, verdict] if is_new else [verdict, *strides]), *rest, body]


def _name(side: Dissected) -> str:
    return code(side.functions[0].name)


def _time(name: str, time: Time) -> str:
    said = f"{name} {_OUTCOMES[times.outcome(time)]}: {times.cost([time])}."
    if time.base_launches and time.head_launches != time.base_launches:
        return f"{said} It is launched {time.head_launches:,} times, where the base had {time.base_launches:,}."
    return said


def _strides(head: Dissected, told: set[str]) -> list[str]:
    """A finding has told the fix already, but not the lines."""
    language = symbols.language(head.symbol, head.kernel.file)
    said = []
    if sites := head.accesses_that_are("strided"):
        seen = f"In {_name(head)}, {lanes.stride_in_words([one.access for one in sites])}{_at_lines(sites)}."
        said.append(sentences(seen, None if "strided-access" in told else lanes.stride_fix(sites[0].access, language)))
    if sites := head.accesses_that_are("conflicting"):
        seen = (
            f"In the LDS of {_name(head)}{_at_lines(sites)}, {lanes.conflict_in_words([one.access for one in sites])}."
        )
        said.append(sentences(seen, None if "bank-conflicts" in told else lanes.conflict_fix(language)))
    return said


def _at_lines(sites: list[AccessSite]) -> str:
    places = listed(place(one.file, one.line) for one in sites if one.file)
    return f" at {places}" if places else ""


def _saving(base: Dissected, head: Dissected) -> str | None:
    saved = SCRATCH.gain(base.kernel, head.kernel)
    return f"On the other hand, it uses {saved:,} B less scratch than in the base." if saved else None


def _no_worse(base: Dissected, head: Dissected) -> str:
    gains = []
    if saved := SCRATCH.gain(base.kernel, head.kernel):
        gains.append(f"uses {saved:,} B less scratch")
    if more := OCCUPANCY.gain(base.kernel, head.kernel):
        gains.append(f"runs {counted(more, 'more wave')}")
    if gains:
        return f"{_name(head)} {listed(gains)} than in the base."
    if head.kernel.dynamic_stack:
        return f"{_name(head)} has no fewer waves than in the base. Its scratch may have grown unseen."
    if head.kernel.scratch is None:
        return (
            f"{_name(head)} comes from a compiler that does not record its scratch, so only its code can be compared."
        )
    return f"{_name(head)} has no fewer waves than in the base, and no more scratch to speak of."


def _stack(head: Dissected) -> str | None:
    if not head.kernel.dynamic_stack:
        return None
    seen = f"{_name(head)} needs a dynamic stack, which its scratch figure leaves out"
    if arrays := [array for array in head.arrays if array.sized_at_run_time]:
        return f"{seen}. Its source sizes {_declared(arrays)} at run time: make the size a constant."
    return f"{seen}. Only recursion, an indirect call or an array sized at run time needs one."


def _gained(base: Dissected | None, head: Dissected) -> int:
    gained = SCRATCH.harm(base.kernel, head.kernel) or 0 if base else 0
    return gained if gained > (SCRATCH.allowance or 0) else 0


def _scratch(base: Dissected | None, head: Dissected, advised: str) -> str | None:
    """`advised` is the advice that the findings have given."""
    if not head.kernel.scratch:
        return None
    before = base if _gained(base, head) else None
    amount = _gained(base, head) or head.kernel.scratch
    seen = f"{_name(head)} {'gained' if before else 'has'} {amount:,} B of scratch"
    holders = (_holders(head, {}) - (_holders(before, renamed(before, head)) if before else Counter())).most_common()
    holders = [(holder, size) for holder, size in holders if size * 5 >= amount]
    if not holders:
        return f"{seen}, which is spread over its call tree."
    shares = listed(_share(holder, size, amount, head) for holder, size in holders)
    holder, size = holders[0]
    if holder.spills:
        return sentences(f"{seen}: {shares}.", _spills(holder.function, head))
    if arrays := _arrays_for(size, before, head):
        fix = "Shrink it, or index it only with constants so that it can live in registers."
        told = "Shrink the array" in advised
        return sentences(f"{seen}: {shares}, with the private array {_declared(arrays)}.", None if told else fix)
    if head.calls_its_body and holder.function == head.functions[0].name:
        part = f"{size:,} B" if size < amount else "all of it"
        why = f"{seen}: {part} in its own frame, which holds the arguments of a loop body that was not inlined."
        return sentences(why, None if INLINE_THE_BODY in advised else INLINE_THE_BODY)
    rule = "A variable stays in scratch if it is indexed at run time, or if a call gets its address."
    return sentences(f"{seen}: {shares}.", None if "stays in scratch" in advised else rule)


def _body(head: Dissected) -> str | None:
    if head.calls_its_body and goal(head.kernel):
        return f"The compiler did not inline the loop body of {_name(head)}. {INLINE_THE_BODY}"
    return None


def _holders(side: Dissected, names: dict[str, str]) -> Counter[_Holder]:
    held: Counter[_Holder] = Counter()
    for function in side.functions:
        if function.deepest:
            name = names.get(function.name, function.name)
            held[_Holder(name, True)] += function.spill_bytes
            held[_Holder(name, False)] += function.variable_bytes
    return held


def _share(holder: _Holder, size: int, whole: int, head: Dissected) -> str:
    part, what = f"{size:,} B" if size < whole else "all of it", "spills" if holder.spills else "variables"
    function = next(one for one in head.functions if one.name == holder.function)
    if function.depth == 0:
        return f"{part} in its own {what}"
    return f"{part} in the {what} of {located(function.name, function.file, function.line)}"


def _spills(function: str, head: Dissected) -> str:
    peak = head.peak
    why = f"{peak.vgpr} VGPRs are live at {place(peak.file, peak.line)}." if peak and peak.file else None
    sites = [site for site in head.spills if site.function == function and site.depth]
    if not sites:
        return sentences(why, "No spill is in one of its loops, so each runs only once a call.")
    site = sites[0]
    loop = f"The loop at {place(site.file, site.line)}" if site.file else "One of its loops"
    cost = f"{loop} has {counted(site.stores, 'store')} and {counted(site.reloads, 'reload')} of them."
    return sentences(why, cost, "Keep fewer values live there: unroll less, or split the work.")


def _arrays_for(size: int, base: Dissected | None, head: Dissected) -> list[DeclaredArray]:
    """Those that fit into the variables, and are a fair part of `size`. New and resized ones go before the others."""
    room = sum(function.variable_bytes for function in head.functions) + PADDING
    fitting = [
        array
        for array in head.arrays
        if array.elements and (array.size or array.elements) <= room and (array.size or array.elements * 8) * 5 >= size
    ]
    had = {(array.name, array.elements) for array in base.arrays} if base else set()
    fitting.sort(key=lambda array: array.size or array.elements or 0, reverse=True)
    return [array for array in fitting if (array.name, array.elements) not in had] or fitting


def _declared(arrays: list[DeclaredArray]) -> str:
    """Only the first is quoted, since the others often share its line."""
    first, *others = arrays
    return listed([_array(first, f" as {code(first.declaration[:120])}"), *map(_array, others)])


def _array(array: DeclaredArray, quote: str = "") -> str:
    size = f"{array.size:,} B, " if array.size else f"{counted(array.elements, 'element')}, " if array.elements else ""
    return f"{code(array.name)} ({size}declared at {place(array.file, array.line)}{quote})"


def _waves(base: Dissected | None, head: Dissected) -> str | None:
    kernel, family = head.kernel, family_of(head.target)
    if kernel.occupancy is None or family is None:
        return f"The waves of {_name(head)} are not known on {head.target}."
    lost = max(OCCUPANCY.harm(base.kernel, kernel) or 0, 0) if base else 0
    runs = f"{_name(head)} runs {counted(kernel.occupancy, 'wave')} on each SIMD"
    runs += f", down from {kernel.occupancy + lost}" if lost else ""
    if kernel.occupancy >= family.max_waves:
        return f"{runs}, which is the most."
    limits = savings(kernel, kernel.occupancy + 1)
    if not limits:
        return f"{runs}. Fewer registers would not raise that: its launch bounds or attributes set it."
    goals = [f"{cuts(kernel, kernel.occupancy + 1)} would gain a wave"]
    if lost > 1 and (to_restore := cuts(kernel, kernel.occupancy + lost)):
        goals.append(f"{to_restore} would restore {kernel.occupancy + lost}")
    why = f"because {_peak(base, head)}" if VGPR in limits else f"limited by {listed(one.noun for one in limits)}"
    # Outside its loops, a callee may only be saving its caller's registers.
    spills = kernel.vgpr_spills or any(site.depth for site in head.spills)
    after = ", once nothing is spilled" if spills and VGPR in limits else ""
    return sentences(
        f"{runs}, {why}.",
        _values(head.peak) if VGPR in limits and head.peak else None,
        ", and ".join(goals) + f"{after}.",
    )


def _peak(base: Dissected | None, head: Dissected) -> str:
    allocated, peak = head.kernel.vgpr or 0, head.peak
    if peak is None or not _explains(peak, allocated):
        seen = f", although only {peak.vgpr} were seen live at once" if peak else ""
        return f"it is given {allocated} VGPRs{seen}"
    where = f" at {place(peak.file, peak.line)}" if peak.file else " at once"
    where += f" in {code(peak.function)}" if peak.function != head.functions[0].name else ""
    was = f", where the base had {base.peak.vgpr}" if base and base.peak and base.peak.vgpr != peak.vgpr else ""
    return f"{peak.vgpr} of its {allocated} VGPRs are live{where}{was}"


def _explains(peak: Peak, allocated: int) -> bool:
    return peak.vgpr * 3 >= allocated * 2


def _values(peak: Peak) -> str | None:
    """The largest variables, and any other origin that holds a good part of the peak. Without lines, loads do."""
    variables = [one for one in peak.values if one.variable and not one.are_operands]
    large = [one for one in peak.values if one.vgpr * 5 >= peak.vgpr and (one.variable or not one.last_line)]
    parts = [_large(one) for one in large if one.file or one.how in ("loaded", "held")]
    if small := [one for one in variables if one not in large]:
        names = listed((code(one.variable or "") for one in small), _MOST_NAMED)
        total = sum(one.vgpr for one in small)
        parts.append(f"{total} {'holds' if total == 1 else 'hold'} {names}")
    return f"Of these, {'; '.join(parts)}." if parts else None


def _large(values: LiveValues) -> str:
    if not values.variable:
        return f"{values.vgpr} were {values.origin}"
    holds = "are operands for" if values.are_operands else "hold"
    return f"{values.vgpr} {holds} {code(values.variable)} and were {values.origin}"


def _enclosures(head: Dissected) -> str | None:
    """Where fewer registers would gain a wave, or end the spills."""
    peak, enough = head.peak, goal(head.kernel)
    if not (peak and peak.within and (enough or head.spills)):
        return None
    said = list(where_the_peak_lies(peak))
    first, left = peak.within[0], peak.within[-1].outside
    if enough and left <= min(enough, peak.vgpr - LEAST_DROP) and _explains(peak, head.kernel.vgpr or 0):
        said.append(f"Another wave fits with {enough}.")
        if first.kind == "branch":
            it, its = ("them", "their conditions") if peak.within[1:] else ("it", "its condition")
            said.append(
                f"A branch costs its registers even where it is never taken. If most runs skip {it}, "
                f"move {it} to another kernel, or let the compiler know {its}."
            )
    return sentences(*said)


def where_the_peak_lies(peak: Peak) -> Iterator[str]:
    for at, one in enumerate(peak.within):
        where = f", at {place(one.outside_at.file, one.outside_at.line)}" if one.outside_at else ""
        if at:
            yield f"That is {_enclosure(one)}, and outside that too it is {one.outside}{where}."
        else:
            still = "still " if one.outside * 10 >= peak.vgpr * 9 else ""
            yield f"The peak lies {_enclosure(one)}. Outside that, it is {still}{counted(one.outside, 'VGPR')}{where}."


def _enclosure(one: Enclosure) -> str:
    lines = place(one.file, one.line) + (f"–{one.last_line}" if one.last_line > one.line else "")
    return f"{'under' if one.kind == 'branch' else 'in the loop'} {code(plain(one.heading, 100))} ({lines})"
