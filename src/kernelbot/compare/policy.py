"""Which rules apply to a kernel, and whether a pair breaks them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.compare import launches
from kernelbot.model.launch import Waves
from kernelbot.model.metrics import COUNTERS, METRICS, OCCUPANCY, SCRATCH, Metric
from kernelbot.model.names import readable
from kernelbot.model.occupancy import at_launch
from kernelbot.model.result import Pair, Status, Waiver, as_judged
from kernelbot.model.selection import Typed, spellings
from kernelbot.model.snapshot import Enumerators, Kernel, code_differs
from kernelbot.settings.schema import Allowances, Limits, Policy, Rule

_DEFAULT_ALLOWANCES: Allowances = {
    key: metric.allowance for key, metric in METRICS.items() if metric.allowance is not None
}
_WILDCARD = re.compile(r"[*?]|\[!?\]?[^\]]*\]")
_CLUE_LENGTH = 3
_AFTER_THE_FUNCTION = re.compile(r"[\s<(…`]|\.\.\.")

_typed = lru_cache(maxsize=4096)(Typed)

# What a kernel needs, and how it runs.
_shape = attrgetter(*(metric.key for metric in COUNTERS), "execution_mode", "wave_size", "max_workgroup")


class Terms(NamedTuple):
    """The policy for one kernel."""

    allow: Allowances
    budget: Limits
    ignore: bool
    limits_waves: bool = False  # The settings give `allow.occupancy`, so that a slight fall may fail.


def assess(pairs: list[Pair], policy: Policy, unread: Container[int] = ()) -> list[Pair]:
    """The pairs with their status, breaches and waiver, whatever an earlier judgement said.

    `unread` holds the positions of those whose machine code may differ, and was not read.
    """
    split = {(pair.kernel.image, pair.origin) for pair in pairs if pair.origin}
    assessed = []
    for at, (pair, view) in enumerate(zip(pairs, as_judged(pairs), strict=True)):
        if _is_unchanged(pair, at in unread):
            assessed.append(_judged(pair, "unchanged"))
        else:
            was_split = bool(pair.base and (pair.kernel.image, pair.base.symbol) in split)
            assessed.append(_assess(pair, view.base, policy, was_split))
    return assessed


def terms(policy: Policy, kernel: Kernel) -> Terms:
    allow, budget, ignore = _DEFAULT_ALLOWANCES | policy.allow, policy.budget, False
    limits_waves = OCCUPANCY.key in policy.allow
    for at in _index_of(policy.rules).candidates(kernel) if policy.rules else ():
        if _applies(rule := policy.rules[at], kernel):
            allow, budget = allow | rule.allow, budget | rule.budget
            ignore = ignore if rule.ignore is None else rule.ignore
            limits_waves |= OCCUPANCY.key in rule.allow
    return Terms(allow, budget, ignore, limits_waves)


def unmatched(rules: Sequence[Rule], kernels: Iterable[Kernel]) -> list[int]:
    """The positions of the rules that apply to none of the kernels."""
    index, left = _index_of(rules), set(range(len(rules)))
    # In this order each name is demangled once, however many targets have it.
    for kernel in sorted(kernels, key=lambda kernel: kernel.symbol):
        left -= {at for at in index.candidates(kernel) if at in left and _applies(rules[at], kernel)}
        if not left:
            break
    return sorted(left)


def over_budget(metric: Metric, kernel: Kernel, given: Terms) -> bool:
    budget, value = given.budget.get(metric.key), metric.of(kernel)
    return budget is not None and value is not None and metric.worsening(budget, value) > 0


def is_cleared(pair: Pair) -> bool:
    """It was timed, doing the same work, and is no slower."""
    return pair.time is not None and pair.time.clears


def is_cold(pair: Pair, policy: Policy) -> bool:
    return pair.share is not None and pair.share < policy.min_share


def blocks(pair: Pair) -> bool:
    return bool(pair.breaches) and pair.waiver in (None, "accepted")


def _applies(rule: Rule, kernel: Kernel) -> bool:
    return (
        _fits(rule.target, kernel.target, kernel.target.partition(":")[0])
        and _fits_path(rule.binary, kernel.binary)
        and (_fits_path(rule.file, kernel.file) or _fits_path(rule.file, kernel.entry_file))
        and (rule.kernel is None or _fits_name(rule.kernel, kernel))
    )


def _fits(pattern: str | None, *spellings: str) -> bool:
    return pattern is None or any(pattern == spelling or fnmatchcase(spelling, pattern) for spelling in spellings)


def _fits_path(pattern: str | None, path: str | None) -> bool:
    if pattern is None or path is None:
        return pattern is None
    pattern = _tidy_path(pattern)
    return _fits(pattern, path, path.rpartition("/")[2]) or fnmatchcase(path, f"{pattern}/*")


def _tidy_path(pattern: str) -> str:
    return pattern.removeprefix("./").rstrip("/")


def _fits_name(pattern: str, kernel: Kernel) -> bool:
    if _fits(pattern, *_spellings(kernel.symbol, kernel.enumerators)) or _typed(pattern).is_name_of(kernel):
        return True
    # Fortran does not tell case apart, and its compilers write names in lower case.
    return "_Q" in kernel.symbol and _fits(pattern.lower(), readable(kernel.symbol))


@lru_cache(maxsize=4096)
def _spellings(symbol: str, enumerators: Enumerators = ()) -> tuple[str, ...]:
    return tuple(dict.fromkeys(spellings(symbol, enumerators)))


class _Index:
    """Spares a kernel the rules that cannot match it.

    A *clue* is a few letters that a pattern demands of a field. Each rule is filed under the one that fewest share.
    """

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = rules
        self._clueless: list[int] = []
        self._filed: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        clues = [list(_clues(rule)) for rule in rules]
        uses = Counter(clue for its_clues in clues for clue in its_clues)
        for at, its_clues in enumerate(clues):
            if its_clues:
                field, letters = min(its_clues, key=uses.__getitem__)
                self._filed[field][letters].append(at)
            else:
                self._clueless.append(at)
        self._filed_for: Callable[[str, str], list[int]] = lru_cache(maxsize=4096)(self._look_up)

    def candidates(self, kernel: Kernel) -> list[int]:
        """Positions, in the order of the rules."""
        found = (at for field in self._filed for at in self._filed_for(field, _field(kernel, field)))
        return sorted([*self._clueless, *found])

    def _look_up(self, field: str, value: str) -> list[int]:
        filed = self._filed[field]
        text = _framed("\n".join(_spellings(value)) if field == "symbol" else value)
        # A C++ name can be far longer than the list of rules.
        present = filter(text.__contains__, filed) if len(filed) < len(text) else filed.keys() & _pieces(text)
        return [at for letters in present for at in filed[letters]]


_latest = _Index(())


def _index_of(rules: Sequence[Rule]) -> _Index:
    """Rules cannot be hashed, but one judgement asks about the very same ones for every kernel."""
    global _latest
    index = _latest
    if index.rules is not rules:
        index = _latest = _Index(rules)
    return index


def _clues(rule: Rule) -> Iterator[tuple[str, str]]:
    """Each with the field of a kernel that must hold it."""
    patterns = {
        "target": (rule.target or "").casefold(),
        "binary": _tidy_path(rule.binary or "").casefold(),
        "file": _tidy_path(rule.file or "").casefold(),
        "symbol": _demanded_of_a_name(rule.kernel or "*"),
    }
    for field, pattern in patterns.items():
        for literal in _WILDCARD.split(pattern):
            yield from ((field, letters) for letters in _pieces(literal))


def _field(kernel: Kernel, field: str) -> str:
    return f"{kernel.file or ''}\n{kernel.entry_file or ''}" if field == "file" else getattr(kernel, field)


def _demanded_of_a_name(pattern: str) -> str:
    """What follows a function's name can be spelt in many ways, and then the scopes before it may be left out."""
    function, *details = _AFTER_THE_FUNCTION.split(pattern, maxsplit=1)
    return function.partition("[")[0].casefold() if details else _framed(pattern)


def _framed(text: str) -> str:
    """With its ends marked, even a name of one letter gives a clue."""
    return f"\n{text}\n".casefold()


def _pieces(text: str) -> list[str]:
    return [text[start : start + _CLUE_LENGTH] for start in range(len(text) - _CLUE_LENGTH + 1)]


def _is_unchanged(pair: Pair, is_unread: bool) -> bool:
    """A figure that one side lacks has not changed."""
    base, head = pair.base, pair.head
    if base is None or head is None or pair.code_differs or launches.launch_differs(pair):
        return False
    # Old scans cannot tell new code from code that only lies elsewhere.
    if is_unread and code_differs(base, head) is None and len({base.fingerprint, head.fingerprint} - {None}) > 1:
        return False
    before, after = _shape(base), _shape(head)
    return before == after or all(len({*values} - {None}) < 2 for values in zip(before, after, strict=True))


def _assess(pair: Pair, baseline: Kernel | None, policy: Policy, was_split: bool) -> Pair:
    base, head = pair.base, pair.head
    if head is None:
        return _judged(pair, "removed")
    given = terms(policy, head)
    waves = _waves(pair, baseline, head, given) if baseline else None
    breaches = tuple(_breaches(baseline, head, given, waves))
    status: Status
    if base is None:
        status = "added"
    elif breaches:
        status = "regressed"
    # A variant is lighter than its origin because it does less.
    elif baseline and not was_split and _improved(base, head, given, waves):
        status = "improved"
    else:
        status = "changed"
    is_slight = bool(baseline and breaches == (OCCUPANCY.key,) and _is_slight(baseline, head, given, waves))
    waiver = "ignored" if given.ignore else _waiver(pair, breaches, given, policy, is_slight)
    return _judged(pair, status, breaches, waiver, waves)


def _waves(pair: Pair, base: Kernel, head: Kernel, given: Terms) -> Waves | None:
    """A launch that is known to lose counts first, and then what one that is unknown may lose."""
    known = launches.waves_at_launch(pair, base, head)
    if known and (launches.all_known(pair, base, head) or launches.fall(base, head, known) > 0):
        return known
    # An allowance in the settings is held against the compiler's figure, for want of a better one.
    return None if given.limits_waves else launches.waves_at_any_size(base, head)


def _is_slight(base: Kernel, head: Kernel, given: Terms, waves: Waves | None) -> bool:
    if given.limits_waves or _breaks_budget(OCCUPANCY, base, head, given):
        return False
    return bool(waves and waves.losing_sizes) or launches.fall(base, head, waves) < launches.LARGE_FALL


def _improved(base: Kernel, head: Kernel, given: Terms, waves: Waves | None) -> bool:
    """Whether undoing the change would break the policy, and the kernel still does its work in the same way."""
    if head.is_stub or len({base.wave_size, head.wave_size} - {None}) > 1:
        return False
    undone = waves and Waves(waves.head, waves.base, waves.head_launch, waves.base_launch)
    return any(key != SCRATCH.key or not head.dynamic_stack for key in _breaches(head, base, given, undone))


def _judged(
    pair: Pair, status: Status, breaches: tuple[str, ...] = (), waiver: Waiver | None = None, waves: Waves | None = None
) -> Pair:
    if (pair.status, pair.breaches, pair.waiver, pair.waves, pair.explained_by) == (
        status,
        breaches,
        waiver,
        waves,
        None,
    ):
        return pair
    return replace(pair, status=status, breaches=breaches, waiver=waiver, waves=waves, explained_by=None)


def _breaches(base: Kernel | None, head: Kernel, given: Terms, waves: Waves | None) -> Iterator[str]:
    for key, metric in METRICS.items():
        if key not in given.allow and key not in given.budget:
            continue
        harm, allowance = _harm(metric, base, head, waves) if base else None, given.allow.get(key, "any")
        if (harm is not None and allowance != "any" and harm > allowance) or _breaks_budget(metric, base, head, given):
            yield key


def _harm(metric: Metric, base: Kernel, head: Kernel, waves: Waves | None) -> int | None:
    if metric is not OCCUPANCY or waves is None:
        return metric.harm(base, head)
    lost = metric.harm(at_launch(base, waves.base_launch), at_launch(head, waves.head_launch)) or 0
    # Waves are rounded up, so from four on a compute unit to two is from one on a SIMD to one.
    return max(lost, 1) if launches.fall(base, head, waves) >= launches.LARGE_FALL else lost


def _breaks_budget(metric: Metric, base: Kernel | None, head: Kernel, given: Terms) -> bool:
    """What the base already had never fails, so a kernel over its budget may stay as it is."""
    return over_budget(metric, head, given) and (base is None or (metric.harm(base, head) or 0) > 0)


def _waiver(pair: Pair, breaches: tuple[str, ...], given: Terms, policy: Policy, is_slight: bool) -> Waiver | None:
    if not breaches:
        return None
    if set(breaches) <= set(pair.unstable):
        return "unstable"
    if is_slight:
        return "slight"
    if is_cleared(pair) and not any(over_budget(METRICS[key], pair.kernel, given) for key in breaches):
        return "timed"
    return "cold" if is_cold(pair, policy) else None
