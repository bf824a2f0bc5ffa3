"""Which kernels a name stands for, and which of them are explained."""

import difflib
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from kernelbot.model import names, symbols
from kernelbot.model.errors import KernelbotError
from kernelbot.model.harm import by_harm
from kernelbot.model.metrics import counters
from kernelbot.model.processors import family_of
from kernelbot.model.result import Finding, Pair, Result, as_judged
from kernelbot.model.selection import Typed, named
from kernelbot.model.snapshot import Kernel
from kernelbot.model.text import code, plain
from kernelbot.model.timing import Time
from kernelbot.report import inventory

_NEAREST = 5


class Query(NamedTuple):
    name: str
    line: int | None
    targets: Sequence[str]
    top: int


class Subject(NamedTuple):
    """A kernel that may be explained."""

    base: Kernel | None
    head: Kernel
    findings: tuple[Finding, ...] = ()  # Those that name it.
    is_new: bool = False
    has_moved: bool = True
    time: Time | None = None
    pair: Pair | None = None  # As it was judged. None for one build.


class Choice(NamedTuple):
    subjects: list[Subject]
    others: tuple[Kernel, ...]


def of_one_build(kernels: list[Kernel], query: Query) -> Choice:
    matching = sorted(_matching(kernels, query), key=inventory.weight("worst"), reverse=True)
    return _choose([Subject(None, kernel, has_moved=not kernel.is_stub) for kernel in matching], query)


def of_a_change(result: Result, query: Query) -> Choice:
    pairs = as_judged(result.pairs)
    heads = [pair.head for pair in pairs if pair.head]
    removed = [pair.kernel for pair in pairs if not pair.head]
    if named(removed, query.name) and not named(heads, query.name):
        raise KernelbotError(f"only the base has a kernel named {_typed(query.name)}. Explain the base's binary alone.")
    matching = set(map(id, _matching(heads, query)))
    findings: dict[int, list[Finding]] = {at: [] for at, pair in enumerate(pairs) if id(pair.head) in matching}
    for finding in result.findings:
        for at in findings.keys() & finding.pairs:
            findings[at].append(finding)

    def gravity(at: int) -> tuple[float, ...]:
        is_named = any(finding.severity != "advice" for finding in findings[at])
        lost = time.lost if (time := pairs[at].time) else 0
        return -lost, not pairs[at].breaches, not is_named, not _has_moved(pairs[at]), *by_harm(pairs[at])

    def subject(at: int) -> Subject:
        pair = pairs[at]
        is_new = not (pair.base or result.base.failure)
        return Subject(pair.base, pair.kernel, tuple(findings[at]), is_new, _has_moved(pair), pair.time, pair)

    return _choose(list(map(subject, sorted(findings, key=gravity))), query)


def _has_moved(pair: Pair) -> bool:
    return pair.status != "unchanged" or bool(pair.time and pair.time.status in ("slower", "faster"))


def _matching(kernels: list[Kernel], query: Query) -> list[Kernel]:
    typed, found = Typed(query.name), named(kernels, query.name)
    if typed.has_details:  # `scale(float*)` is not `scale(float*, int)`, and `tile<8>` is not `half_tile<8>`.
        found = list(filter(typed.is_name_of, found)) or found
    if not found:
        nearest = ", ".join(map(_typed, _nearest(kernels, query.name)))
        raise KernelbotError(f"no kernel's name holds {_typed(query.name)}. The nearest names are {nearest}.")
    on_target = inventory.on_targets(found, query.targets) if query.targets else found
    if not on_target:
        present = plain(", ".join(sorted({kernel.target for kernel in found})), 1000)
        raise KernelbotError(f"{_typed(query.name)} is not built for that target. Give --target one of: {present}.")
    lines = {line for kernel in on_target if (line := _line(kernel))}
    if query.line is None or not lines:
        return on_target
    # An attempt at a fix moves the lines, and the same command should still work after it.
    line = min(lines, key=lambda line: (abs(line - (query.line or 0)), -line))
    return [kernel for kernel in on_target if _line(kernel) == line]


def _line(kernel: Kernel) -> int | None:
    return symbols.parse(kernel.symbol).line or kernel.line


def _nearest(kernels: Iterable[Kernel], typed: str) -> list[str]:
    def likeness(name: str) -> float:
        spellings = name.lower(), name.lower().rpartition("::")[2]
        return max(difflib.SequenceMatcher(None, typed.lower()[:200], each).ratio() for each in spellings)

    functions = {_function(symbol) for symbol in {kernel.symbol for kernel in kernels}}
    return sorted(sorted(functions), key=likeness, reverse=True)[:_NEAREST]


def _function(symbol: str) -> str:
    return names.name_of(symbol).function[:200]


def _choose(worst_first: list[Subject], query: Query) -> Choice:
    """Each kernel on its worst target comes before any on a second. What is like an explained one is only listed."""
    typed = query.name.strip().lower()
    exact = [one for one in worst_first if f"::{_function(one.head.symbol).lower()}".endswith(f"::{typed}")]
    wanted = [one for one in exact if one.has_moved] or [one for one in worst_first if one.has_moved]
    distinct = _first_of_each(wanted or exact or worst_first, _figures)
    leading = _first_of_each(distinct, lambda one: one.head.symbol)
    chosen = _first_of_each([*leading, *distinct], id)[: query.top]
    taken = set(map(id, chosen))
    return Choice(chosen, tuple(one.head for one in worst_first if id(one) not in taken))


def _figures(subject: Subject) -> Hashable:
    head = subject.head
    return head.symbol, family_of(head.target), counters(head), subject.base and counters(subject.base)


def _first_of_each(subjects: list[Subject], key: Callable[[Subject], Hashable]) -> list[Subject]:
    first: dict[Hashable, Subject] = {}
    for subject in subjects:
        first.setdefault(key(subject), subject)
    return list(first.values())


def _typed(name: str) -> str:
    return code(plain(name, 200))
