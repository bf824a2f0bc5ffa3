"""Shortens the names of kernels, and keeps what tells the overloads and instances of a function apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from itertools import accumulate, pairwise, zip_longest
from os.path import commonprefix

from xxhash import xxh3_64_hexdigest

from kernelbot.model.names import Name, name_of, readable
from kernelbot.model.snapshot import Kernel

Forks = dict[int, Collection[str]]
"""The places where a name parts from its siblings, each with the words that they have there."""

_WORD = re.compile(r"([^<>(), ][^<>(),]*)")
_PACK = re.compile(r", (?!\d|true|false)([^<>(),]+)(?:, \1(?=[,>)])){2,}")
_SMALLEST_GAP = 12  # To leave out less would save too little.
_SHORTEST_DIGEST = 4


def short_names(kernels: Iterable[Kernel | str], width: int = 60) -> dict[str, str]:
    """By symbol, a name of about `width` characters. They differ wherever the readable names do.

    A name takes up to twice the width, rather than lose what sets it apart from the others that are given.
    """
    by_symbol = {kernel if isinstance(kernel, str) else kernel.symbol: kernel for kernel in kernels}
    whole = {symbol: (readable(symbol), name_of(kernel)) for symbol, kernel in by_symbol.items()}
    short = _shortened(dict(whole.values()), width)
    return {symbol: short[name] for symbol, (name, _) in whole.items()}


def short_name(kernel: Kernel | str) -> str:
    [name] = short_names([kernel]).values()
    return name


def packed(detail: str) -> str:
    """A pack of equal types becomes one word."""
    return _PACK.sub(lambda run: f", {run[1]} ×{run[0].count(',')}", detail)


def digest(whole: str) -> str:
    """Its start follows a `#` in a name that would otherwise be another's."""
    return xxh3_64_hexdigest(whole.encode(errors="replace"))


def _shortened(names: dict[str, Name], width: int) -> dict[str, str]:
    families: dict[tuple[str, str], dict[str, Name]] = defaultdict(dict)
    for whole, tag in _tags(names).items():
        families[names[whole].function, tag][whole] = names[whole]
    namesakes = Counter(function.rpartition("::")[2] for function in {function for function, _ in families})
    short: dict[str, str] = {}
    for (function, tag), members in families.items():
        details, tag = _details(members), _elided(tag, 2 * width // 3)
        if namesakes[function.rpartition("::")[2]] == 1:
            function = _without_scopes(function, max(map(len, details.values())), width - len(tag))
        short |= {whole: text + tag for whole, text in _family(function, details, width - len(tag)).items()}
    return short | _with_digests(short, 2 * width)


def _tags(names: dict[str, Name]) -> dict[str, str]:
    """The briefest that tell apart as many as can be, of those that have nothing else to show."""
    alike = defaultdict(list)
    for whole, name in names.items():
        alike[name.function, name.arguments, name.parameters, name.tag].append(whole)
    tags: dict[str, str] = {}
    for wholes in alike.values():
        choices = zip(*(names[whole].tags for whole in wholes), strict=False)
        tags.update(zip(wholes, max(choices, key=lambda choice: len(set(choice))), strict=True))
    return tags


def _details(members: dict[str, Name]) -> dict[str, str]:
    """Parameters show only where they tell two apart."""
    overloads = Counter(arguments for arguments, _ in {(name.arguments, name.parameters) for name in members.values()})
    return {
        whole: name.arguments + (name.parameters if overloads[name.arguments] > 1 else "")
        for whole, name in members.items()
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
    """Brackets and commas, and the words between them, by turns."""
    return _WORD.split(packed(detail))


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


def _with_digests(short: dict[str, str], most: int) -> dict[str, str]:
    """The last resort, for names whose differences did not fit. A number would mean another kernel in each list."""
    uses = Counter(short.values())
    digests = {whole: digest(whole) for whole in short if uses[short[whole]] > 1}
    for length in range(_SHORTEST_DIGEST, len(digest("")) + 1):
        marks = {whole: f" #{its[:length]}" for whole, its in digests.items()}
        marked = {whole: _elided(short[whole], most - len(mark)) + mark for whole, mark in marks.items()}
        if len(set(marked.values())) == len(marked):
            break
    return marked
