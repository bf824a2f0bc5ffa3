"""Shortens the names of kernels, and keeps what tells the overloads and instances of a function apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from itertools import accumulate, pairwise, zip_longest
from os.path import commonprefix

from kernelbot.model.names import readable, split

Parts = tuple[str, str, str]
"""A function's name, its template arguments and its parameters."""

Forks = dict[int, Collection[str]]
"""The places where a name parts from its siblings, each with the words that they have there."""

_TAG = re.compile(r" \[[\w $]+\]$")  # Such as the number of one of GCC's regions. It stays at the end.
_WORD = re.compile(r"([^<>(), ][^<>(),]*)")
_PACK = re.compile(r", (?!\d|true|false)([^<>(),]+)(?:, \1(?=[,>)])){2,}")
_RETURN_TYPE = re.compile(r"auto (?:\w+ )?(?=\w+<)")  # Of the function around a lambda.
_SMALLEST_GAP = 12  # To leave out less would save too little.


def short_names(symbols: Iterable[str], width: int = 60) -> dict[str, str]:
    """For each symbol a name of about `width` characters. They differ wherever the readable names do.

    A name takes up to twice the width, rather than lose what sets it apart from the others that are given.
    """
    whole = {symbol: readable(symbol) for symbol in symbols}
    short = _shortened(dict.fromkeys(whole.values()), width)
    return {symbol: short[name] for symbol, name in whole.items()}


def _shortened(names: Iterable[str], width: int) -> dict[str, str]:
    families: dict[str, dict[str, Parts]] = defaultdict(dict)
    for name in names:
        parts = split(name)
        families[parts[0]][name] = parts
    namesakes = Counter(function.rpartition("::")[2] for function in families)
    short: dict[str, str] = {}
    for function, members in families.items():
        details = _details(members)
        if namesakes[function.rpartition("::")[2]] == 1:
            function = _without_scopes(function, max(map(len, details.values())), width)
        tag = found[0] if (found := _TAG.search(function)) and len(found[0]) <= width // 2 else ""
        untagged = _family(function.removesuffix(tag), details, width - len(tag))
        short |= {name: text + tag for name, text in untagged.items()}
    return short | _numbered(short, 2 * width)


def _details(members: dict[str, Parts]) -> dict[str, str]:
    """Parameters show only where they tell two apart."""
    overloads = Counter(arguments for _, arguments, _ in members.values())
    return {
        name: arguments + (parameters if overloads[arguments] > 1 else "")
        for name, (_, arguments, parameters) in members.items()
    }


def _without_scopes(function: str, longest_detail: int, width: int) -> str:
    while longest_detail and len(function) + longest_detail > width and "::" in function:
        function = function.partition("::")[2]
    return function


def _family(function: str, details: dict[str, str], width: int) -> dict[str, str]:
    function = _elided(function, width if any(details.values()) else 2 * width)
    usual, most = max(3 * width // 2 - len(function), 0), 2 * width - len(function)
    long = [name for name, detail in details.items() if len(detail) > usual]
    if long:
        pieces = {name: _pieces(detail) for name, detail in details.items()}
        forks = _forks({name: its_pieces[1::2] for name, its_pieces in pieces.items()})
        details = details | {name: _excerpt(pieces[name], forks[name], usual, most) for name in long}
    return {name: function + detail for name, detail in details.items()}


def _pieces(detail: str) -> list[str]:
    """Brackets and commas, and the words between them, by turns. A pack of equal types becomes one word."""
    detail = _RETURN_TYPE.sub("", detail)
    return _WORD.split(_PACK.sub(lambda run: f", {run[1]} ×{run[0].count(',')}", detail))


def _forks(words: dict[str, list[str]]) -> dict[str, Forks]:
    """A name's words are held against those of the siblings that it has matched so far."""
    found: dict[str, Forks] = {name: {} for name in words}
    groups = [(list(words), 0)]
    while groups:
        names, start = groups.pop()
        columns = enumerate(zip_longest(*(words[name][start:] for name in names), fillvalue=""), start)
        if len(names) > 1 and (fork := next((column for column in columns if len(set(column[1])) > 1), None)):
            at, column = fork
            branches = defaultdict(list)
            for name, word in zip(names, column, strict=True):
                branches[word].append(name)
                if word:
                    found[name][at] = branches.keys()
            groups += [(branch, at + 1) for branch in branches.values()]
    return found


def _excerpt(pieces: list[str], forks: Forks, usual: int, most: int) -> str:
    """The subject and the forks within `most`, and as much of what follows the subject as fits in `usual`."""
    whole, marks = pieces[1::2], pieces[::2]
    if not whole:
        return marks[0][:most]
    # Launchers such as rocPRIM's `trampoline_kernel` name the algorithm in their first argument that is no default.
    subject = next((at for at, word in enumerate(whole) if not word.startswith("default_")), 0)
    needed = {subject, *forks}
    # A bare number deep in a name says little without the template that takes it.
    helpful = needed | {at - 1 for at in forks if at and marks[at] == "<" and whole[at].isdigit()}
    attempts = [(_bridged(helpful, whole), most), (helpful, 24), (needed, 24), (needed, 16), (needed, 10)]
    for shown, word_width in attempts:
        words = whole.copy()
        for at in shown:
            words[at] = _abridged(whole[at], forks.get(at, ()), word_width)
        if len(_showing(words, marks, shown)) <= most:
            break
    for at in range(subject, len(words)):
        if at not in shown and len(_showing(words, marks, shown | {at})) > usual:
            break
        shown.add(at)
    return _elided(_showing(words, marks, shown), most)


def _bridged(shown: set[int], words: list[str]) -> set[int]:
    """With the words of each gap that is too small to be worth its ellipsis."""
    edges = [-1, *sorted(shown), len(words)]
    gaps = (range(before + 1, after) for before, after in pairwise(edges))
    ends = [0, *accumulate(len(word) + len(", ") for word in words)]
    return shown.union(*(gap for gap in gaps if ends[gap.stop] - ends[gap.start] < _SMALLEST_GAP))


def _showing(words: list[str], marks: list[str], shown: set[int]) -> str:
    """`marks` are the brackets and commas before each word, and after the last."""
    parts = [marks[0]]
    for at in sorted(shown):
        follows = at == 0 or at - 1 in shown
        parts += [marks[at] if at else "", words[at]] if follows else ["…", words[at].removeprefix("::")]
    parts.append(marks[-1] if len(words) - 1 in shown else "…" + marks[-1][-1:])
    return re.sub("…+", "…", "".join(parts))


def _abridged(word: str, rivals: Collection[str], width: int) -> str:
    """Its start, or else the place where it parts from the most similar rival."""
    if len(word) <= width:
        return word
    shared = max((len(commonprefix([word, rival])) for rival in rivals if rival != word), default=0)  # noqa: RUF071
    start = 0 if shared < width - 1 else min(shared - 2, len(word) - width)
    end = start + width
    if end < len(word) and (joint := word.rfind("_", max(shared + 1, end - width // 2), end + 1)) > 0:
        end = joint
    return ("…" if start else "") + word[start:end] + ("…" if word[end:] else "")


def _elided(text: str, width: int) -> str:
    """Both ends tend to matter."""
    if len(text) <= width:
        return text
    tail = max(width - 1, 0) // 2
    return text[: max(width - 1 - tail, 0)] + "…" + text[len(text) - tail :]


def _numbered(short: dict[str, str], most: int) -> dict[str, str]:
    """The last resort, for names whose differences did not fit."""
    uses = Counter(short.values())
    alike = sorted(name for name in short if uses[short[name]] > 1)
    room = most - len(f" #{len(alike)}")
    counts: Counter[str] = Counter()
    numbered = {}
    for name in alike:
        stem = _elided(short[name], room)
        counts[stem] += 1
        numbered[name] = f"{stem} #{counts[stem]}"
    return numbered
