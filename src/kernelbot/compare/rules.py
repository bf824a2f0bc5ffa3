"""Which rules apply to a kernel, and the terms that they leave it under."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from kernelbot.model import names
from kernelbot.model.metrics import METRICS
from kernelbot.model.settings import Allowances, Limits, Policy, Rule
from kernelbot.model.snapshot import Kernel

_DEFAULT_ALLOWANCES: Allowances = {
    key: metric.allowance for key, metric in METRICS.items() if metric.allowance is not None
}
_WILDCARD = re.compile(r"[*?]|\[!?\]?[^\]]*\]")
_CLUE_LENGTH = 3


class Terms(NamedTuple):
    """The policy for one kernel."""

    allow: Allowances
    budget: Limits
    ignore: bool


def terms(policy: Policy, kernel: Kernel) -> Terms:
    allow, budget, ignore = _DEFAULT_ALLOWANCES | policy.allow, policy.budget, False
    for at in _index_of(policy.rules).candidates(kernel) if policy.rules else ():
        if _applies(rule := policy.rules[at], kernel):
            allow, budget = allow | rule.allow, budget | rule.budget
            ignore = ignore if rule.ignore is None else rule.ignore
    return Terms(allow, budget, ignore)


def unmatched(rules: Sequence[Rule], kernels: Iterable[Kernel]) -> list[int]:
    """The positions of the rules that apply to none of the kernels."""
    index, left = _index_of(rules), set(range(len(rules)))
    # In this order each name is demangled once, however many targets have it.
    for kernel in sorted(kernels, key=lambda kernel: kernel.symbol):
        left -= {at for at in index.candidates(kernel) if at in left and _applies(rules[at], kernel)}
        if not left:
            break
    return sorted(left)


def _applies(rule: Rule, kernel: Kernel) -> bool:
    return (
        _fits(rule.target, kernel.target, kernel.target.partition(":")[0])
        and _fits_path(rule.binary, kernel.binary)
        and _fits_path(rule.file, kernel.file)
        and (rule.kernel is None or _fits_name(rule.kernel, kernel.symbol))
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


def _fits_name(pattern: str, symbol: str) -> bool:
    spellings = _spellings(symbol)
    # Fortran does not tell case apart, and its compilers write names in lower case.
    return _fits(pattern, *spellings) or ("_Q" in symbol and _fits(pattern.lower(), spellings[0]))


@lru_cache(maxsize=4096)
def _spellings(symbol: str) -> tuple[str, ...]:
    whole = names.readable(symbol)
    function, arguments, _ = names.split(whole)
    return whole, function, function + arguments, symbol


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
        found = (at for field in self._filed for at in self._filed_for(field, getattr(kernel, field) or ""))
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
        "symbol": _framed(rule.kernel or "*"),
    }
    for field, pattern in patterns.items():
        for literal in _WILDCARD.split(pattern):
            yield from ((field, letters) for letters in _pieces(literal))


def _framed(text: str) -> str:
    """With its ends marked, even a name of one letter gives a clue."""
    return f"\n{text}\n".casefold()


def _pieces(text: str) -> list[str]:
    return [text[start : start + _CLUE_LENGTH] for start in range(len(text) - _CLUE_LENGTH + 1)]
