"""A template is one thing: its instances form a family, of which reports speak once."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from kernelbot.model import names, symbols
from kernelbot.model.bodies import split_arguments
from kernelbot.model.harm import by_harm
from kernelbot.model.metrics import OCCUPANCY
from kernelbot.model.result import Pair
from kernelbot.model.snapshot import Kernel
from kernelbot.model.text import code, plain

_NAME_LENGTH = re.compile(r"[NL]*(\d{1,9})")  # In a mangled name, before each scope.
_NUMBER = re.compile(r"-?\d{1,20}")
_MOST_VALUES = 3
_WIDEST = 60

_Arguments = tuple[str, ...]


class Template(NamedTuple):
    name: str  # Such as `mul_mat<…>`.
    file: str | None
    line: int | None  # It tells apart the regions of one function, and overloads.
    stem: str  # How the symbols of its instances begin.


class Family(NamedTuple):
    """An instance counts once, by the target on which it fared worst."""

    template: Template
    positions: tuple[int, ...]  # Of all its pairs, the worst first.
    worse: list[Pair]
    lighter: list[Pair]
    others: list[Pair]

    @property
    def size(self) -> int:
        return len(self.worse) + len(self.lighter) + len(self.others)

    @property
    def tally(self) -> str:
        """`160 instances: 28 lose waves and 25 are lighter`."""
        only_waves = all(pair.breaches == (OCCUPANCY.key,) and not is_slower(pair) for pair in self.worse)
        worse, lighter = len(self.worse), len(self.lighter)
        harm = ("loses waves", "lose waves") if only_waves else ("is worse", "are worse")
        counts = [f"{'all' if worse == self.size else f'{worse:,}'} {harm[worse > 1]}"] if worse else []
        if 0 < (slight := sum(pair.waiver == "slight" for pair in self.worse)) < worse:
            counts[0] += f" ({slight:,} only slightly)"
        new = sum(pair.status == "added" and not pair.origin for pair in self.others)
        counts += [f"{n:,} {'are' if n > 1 else 'is'} {word}" for n, word in ((lighter, "lighter"), (new, "new")) if n]
        listed = " and ".join(filter(None, [", ".join(counts[:-1]), *counts[-1:]]))
        return f"{self.size:,} instances" + (listed and f": {listed}")

    @property
    def sentence(self) -> str:
        """Prose, in which backticks enclose code."""
        return " ".join(filter(None, [f"{self.tally}.", _what_the_worse_share(self), _how_they_ran(self)]))

    @property
    def summary(self) -> str:
        return f"{code(self.template.name)}, {self.sentence}"


def template_of(kernel: Kernel) -> Template | None:
    """None for a kernel that is no instance."""
    name = names.template_name(kernel.symbol) if "_Z" in kernel.symbol else None
    if not name:
        return None
    label = f"{plain(name[0], 2 * _WIDEST)}<…>{plain(name[1], _WIDEST)}"
    return Template(label, kernel.file, kernel.line, _stem(kernel.symbol))


class Families:
    """Finds the families among some pairs as they are asked for, since a large library takes long to demangle."""

    def __init__(self, pairs: Sequence[Pair], *, of_removed: bool = False) -> None:
        """The instances are head's, or else those that it no longer has."""
        self._pairs, self._of_removed = pairs, of_removed
        self._members, self._of_template = cache(self._find_members), cache(self._find_family)
        self._templates: dict[tuple[str, str | None, int | None], Template | None] = {}

    def of(self, at: int) -> Family | None:
        """Of the pair at a position. A family has two instances or more."""
        template = self._template(at) if self._is_included(self._pairs[at]) else None
        return self._of_template(template) if template else None

    @cached_property
    def _by_stem(self) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for at, pair in enumerate(self._pairs):
            if self._is_included(pair):
                positions[_stem(pair.kernel.symbol)].append(at)
        return positions

    def _is_included(self, pair: Pair) -> bool:
        return (pair.head is None) is self._of_removed

    def _template(self, at: int) -> Template | None:
        """Worked out once for all of a kernel's targets."""
        kernel = self._pairs[at].kernel
        if (key := (kernel.symbol, kernel.file, kernel.line)) not in self._templates:
            self._templates[key] = template_of(kernel)
        return self._templates[key]

    def _find_members(self, stem: str) -> dict[Template, list[int]]:
        members = defaultdict(list)
        for at in self._by_stem[stem]:
            if template := self._template(at):
                members[template].append(at)
        return members

    def _find_family(self, template: Template) -> Family | None:
        family = _family(template, self._pairs, self._members(template.stem)[template])
        return family if family.size > 1 else None


def families(pairs: Sequence[Pair], positions: Iterable[int]) -> dict[int, Family]:
    """The family of each pair at `positions` that has one, and of its relatives."""
    distinct = {family.template: family for family in map(Families(pairs).of, positions) if family}
    return {at: family for family in distinct.values() for at in family.positions}


def _is_worse(pair: Pair) -> bool:
    return (bool(pair.breaches) and pair.waiver not in ("ignored", "unstable")) or is_slower(pair)


def is_slower(pair: Pair) -> bool:
    return bool(pair.time and pair.time.lost)


def _family(template: Template, pairs: Sequence[Pair], positions: list[int]) -> Family:
    # Most of a library's instances are unchanged, and there is nothing to rank them by.
    moved = [at for at in positions if pairs[at].status != "unchanged" or pairs[at].time or pairs[at].share]
    ranked = sorted(moved, key=lambda at: (_fate(pairs[at]), by_harm(pairs[at])))
    ranked += sorted(set(positions).difference(moved))
    instances: dict[str, Pair] = {}
    for at in ranked:
        instances.setdefault(pairs[at].kernel.symbol, pairs[at])
    worse, lighter, others = ([pair for pair in instances.values() if _fate(pair) == fate] for fate in range(3))
    return Family(template, tuple(ranked), worse, lighter, others)


def _fate(pair: Pair) -> int:
    return 0 if _is_worse(pair) else 1 if pair.status == "improved" else 2


def _arguments(pair: Pair) -> _Arguments:
    return split_arguments(names.name_of(pair.kernel).arguments)


@lru_cache(maxsize=1 << 16)
def _stem(symbol: str) -> str:
    """The symbol up to its first template arguments. It spares demangling a whole library."""
    mangled, end = symbols.parse(symbol).procedure, len("_Z")
    while length := _NAME_LENGTH.match(mangled, end):
        end = length.end() + int(length[1])
    return mangled[:end]


def _how_they_ran(family: Family) -> str | None:
    times = [pair.time for pair in family.worse if pair.time]
    if not times or not all(time.clears for time in times):
        return None
    return f"Of the worse ones {len(times):,} ran, and {'are' if times[1:] else 'is'} no slower."


class _Trait(NamedTuple):
    """What all the worse instances have as one of their arguments."""

    words: str
    sharers: frozenset[_Arguments]  # The other instances that have it too.
    is_one_value: bool


def _what_the_worse_share(family: Family) -> str | None:
    """Up to two traits, each of which rules out at least half of the other instances that were left."""
    worse = [_arguments(pair) for pair in family.worse]
    # One that has no base, or no body, could not have got worse.
    spared = (pair for pair in family.lighter + family.others if (pair.base or pair.origin) and not pair.kernel.is_stub)
    left = frozenset(_arguments(pair) for pair in spared)
    traits, chosen = list(_traits(worse, left)) if len(worse) > 1 else [], list[str]()
    while left and len(chosen) < 2:
        telling = [trait for trait in traits if 2 * len(trait.sharers & left) <= len(left)]
        if not telling:
            break
        best = min(telling, key=lambda trait: (not trait.is_one_value, len(trait.sharers & left)))
        chosen.append(best.words)
        left &= best.sharers
    if not chosen:
        return None
    shared = " and ".join(chosen)
    if not left:
        return f"The worse ones are those with {shared}."
    return f"The worse ones all have {shared}, as {len(left):,} {'others do' if len(left) > 1 else 'other does'}."


def _traits(worse: list[_Arguments], others: frozenset[_Arguments]) -> Iterator[_Trait]:
    for at, column in enumerate(zip(*worse, strict=False)):
        values, where = sorted(set(column), key=lambda value: (len(value), value)), f"as template argument {at + 1}"
        theirs = {one: one[at] for one in others if at < len(one)}
        # Any few instances have a few values among them, so each must recur.
        if len(values) <= min(_MOST_VALUES, len(worse) // 2):
            words = " or ".join(code(plain(value, _WIDEST)) for value in values)
            sharers = frozenset(one for one, value in theirs.items() if value in values)
            yield _Trait(f"{words} {where}", sharers, is_one_value=len(values) == 1)
        if len(values) > 1 and all(map(_NUMBER.fullmatch, (*values, *theirs.values()))):
            least, most = min(map(int, values)), max(map(int, values))
            above = frozenset(one for one, value in theirs.items() if int(value) >= least)
            below = frozenset(one for one, value in theirs.items() if int(value) <= most)
            yield _Trait(f"{least} or more {where}", above, is_one_value=False)
            yield _Trait(f"{most} or less {where}", below, is_one_value=False)
