"""Kernel names for people."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import zip_longest

from kernelbot.model import symbols

MAIN_PROGRAM = "main program"

# Module, submodules, host procedures and the procedure. A host with no name is the main program.
_FLANG = re.compile(r"_Q(?:[MSF][a-z0-9_$]*|B\d+)*P[a-z0-9_$]+")
_FLANG_SCOPE = re.compile(r"[MSFP]([a-z0-9_$]*)")
_FORTRAN_EXTERNAL = re.compile(r"[a-z][a-z0-9_]*_")
_GFORTRAN_MODULE = re.compile(r"__([a-z0-9_]+?)_MOD_([a-z0-9_]+)")
_LONGEST_MANGLED = 20_000

_TAG = re.compile(r" \[[\w $]+\]$")
_ANONYMOUS = "(anonymous namespace)::"
_BRACKET = re.compile(r"operator(?:\(\)|<=>|<<?=?|>>?=?|->)|[<>()]")
_QUALIFIER = re.compile(r"\b\w+::|(?<=[< ])\([\w:]+\)(?=-?\d)")
_NUMBER_SUFFIX = re.compile(r"\b(\d+)[ul]+\b")
_WORD = re.compile(r"[^<>(), ][^<>(),]*")


@lru_cache(maxsize=4096)
def readable(symbol: str) -> str:
    """The whole name, such as `m_flow::step`, without file id or line."""
    parts = symbols.parse(symbol)
    if parts.variant == symbols.GCC_VARIANT:
        return f"{procedure(symbol)} [region {parts.counter}]"
    twin = parts.form.removeprefix(symbols.CRAY_VARIANT).removesuffix("$form")
    return f"{procedure(symbol)} [{twin}]" if twin else procedure(symbol)


def procedure(symbol: str) -> str:
    """The readable name without the tag in brackets that tells GCC's regions, or Cray's twins, apart."""
    parts = symbols.parse(symbol)
    if not parts.is_region:
        return _demangled(parts.procedure)
    if parts.line is not None and parts.inode is None:  # Cray's Fortran puts the innermost scope first.
        return "::".join(reversed(parts.procedure.split("$")))
    return _procedure(parts.procedure)


def function(symbol: str) -> str:
    """The name of any function, without its template arguments and parameters, or what the optimizer appended."""
    return split(_procedure(symbol.partition(".")[0]))[0]


def _procedure(name: str) -> str:
    if name in ("_QQmain", "MAIN__"):
        return MAIN_PROGRAM
    if _FLANG.fullmatch(name):
        return "::".join(scope or MAIN_PROGRAM for scope in _FLANG_SCOPE.findall(name))
    if module := _GFORTRAN_MODULE.fullmatch(name):
        return "::".join(module.groups())
    return name[:-1] if _FORTRAN_EXTERNAL.fullmatch(name) else _demangled(name)


def _demangled(name: str) -> str:
    if not name.startswith("_Z") or len(name) > _LONGEST_MANGLED:
        return name
    import pycxxfilt  # Fortran and C never need it.

    try:
        return (pycxxfilt.itanium_demangle(name) or name).removeprefix("void ")
    except ValueError:
        return name


def short_names(symbols: Iterable[str], width: int = 60) -> dict[str, str]:
    """Names of at most `width` characters, which differ wherever the readable names do."""
    whole = {symbol: readable(symbol) for symbol in symbols}
    families: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
    for name in dict.fromkeys(whole.values()):
        function, arguments, parameters = split(name)
        families[function][name] = arguments, parameters
    short: dict[str, str] = {}
    for function, members in families.items():
        stem = _TAG.sub("", function)
        tag = function[len(stem) :] if len(function) - len(stem) <= width // 2 else ""
        short |= {name: text + tag for name, text in _shorten_family(stem, members, width - len(tag)).items()}
    short |= _numbered(short, width)
    return {symbol: short[name] for symbol, name in whole.items()}


def split(name: str) -> tuple[str, str, str]:
    """`f<int>(int*)` gives `f`, `<int>` and `(int*)`. An enclosing template or function keeps only its name."""
    name = name.replace(_ANONYMOUS, "")
    tag = found[0] if name.endswith("]") and (found := _TAG.search(name)) else ""
    name = name.removesuffix(tag)
    outside, groups, depth, start = "", [], 0, 0
    for bracket in _BRACKET.finditer(name):
        if bracket[0] in "<(":
            if not depth:
                outside, start = outside + name[start : bracket.start()], bracket.start()
            depth += 1
        elif bracket[0] in ">)" and depth:
            depth -= 1
            if not depth:
                groups.append(name[start : bracket.end()])
                start = bracket.end()
    if depth or not groups:
        return name + tag, "", ""
    function = (outside + name[start:]).removesuffix(" const")
    if "operator" not in function and "'" not in function:
        function = function.rpartition(" ")[2]  # A template's name comes with its return type.
    arguments, parameters = ("".join(group for group in groups if group[0] == kind) for kind in "<(")
    return function + tag, _tidy(arguments), _tidy(parameters)


def _tidy(text: str) -> str:
    return _NUMBER_SUFFIX.sub(r"\1", _QUALIFIER.sub("", text)).replace("unsigned ", "u").replace("><", ", ")


def _shorten_family(function: str, members: dict[str, tuple[str, str]], width: int) -> dict[str, str]:
    """Shorten the overloads and instances of one function. Parameters show only where they tell two apart."""
    overloads = Counter(arguments for arguments, _ in members.values())
    details = {name: both[0] if overloads[both[0]] == 1 else "".join(both) for name, both in members.items()}
    longest = max(map(len, details.values()))
    while len(function) + longest > width and longest and "::" in function:
        function = function.partition("::")[2]
    function = _elide(function, width - min(longest, width // 3))
    room = width - len(function)
    if longest <= room:
        return {name: function + detail for name, detail in details.items()}
    words = {name: _WORD.findall(detail) for name, detail in details.items()}
    uses = Counter(word for its_words in words.values() for word in set(its_words))
    short = {}
    for name, forks in _forks(words).items():
        rarest_first = sorted(forks, key=lambda index: uses[words[name][index]])
        # Launchers such as rocPRIM's `trampoline_kernel` name the algorithm in their first argument that is no default.
        subject = next((index for index, word in enumerate(words[name]) if not word.startswith("default_")), 0)
        wanted = list(dict.fromkeys([*rarest_first[:2], subject, *rarest_first]))
        short[name] = function + _excerpt(details[name], wanted, room)
    return short


def _forks(words: dict[str, list[str]]) -> dict[str, list[int]]:
    """For each name, the places where its words part from those of the siblings that it has matched so far."""
    found: dict[str, list[int]] = {name: [] for name in words}
    groups = [(list(words), 0)]
    while groups:
        names, start = groups.pop()
        columns = enumerate(zip_longest(*(words[name][start:] for name in names)), start)
        if len(names) > 1 and (fork := next((column for column in columns if len(set(column[1])) > 1), None)):
            branches = defaultdict(list)
            for name, word in zip(names, fork[1], strict=True):
                if word is not None:
                    found[name].append(fork[0])
                    branches[word].append(name)
            groups += [(branch, fork[0] + 1) for branch in branches.values()]
    return found


def _excerpt(detail: str, wanted: list[int], width: int) -> str:
    """The wanted words, as far as they fit, and then as much of the start as fits."""
    words, after = _WORD.findall(detail), _WORD.split(detail)[1:]
    if len(detail) <= width or not words:
        return detail[:width]
    room = width - len("<…>")
    if sum(len(words[index]) + 1 for index in wanted) > room:
        most = room // min(len(wanted), 2)
        words = [word if len(word) <= most else word[: max(most - 1, 0)] + "…" for word in words]

    def showing(indexes: set[int]) -> str:
        parts = [detail[0], "" if 0 in indexes else "…"]
        for index in sorted(indexes):
            complete = index + 1 in indexes or index + 1 == len(words)
            parts += [words[index], after[index] if complete else "…"]
        return "".join([*parts, "" if len(words) - 1 in indexes else detail[-1]]).replace("……", "…")

    shown: set[int] = set()
    for index in wanted:
        if len(showing(shown | {index})) <= width:
            shown.add(index)
    for index in range(len(words)):
        if len(showing(shown | {index})) > width:
            break
        shown.add(index)
    return showing(shown)[:width]


def _elide(text: str, width: int) -> str:
    """Both ends of a function's name tend to matter."""
    if len(text) <= width:
        return text
    tail = max(width - 1, 0) // 2
    return text[: max(width - 1 - tail, 0)] + "…" + text[len(text) - tail :]


def _numbered(short: dict[str, str], width: int) -> dict[str, str]:
    """The last resort, for names whose differences did not fit."""
    uses = Counter(short.values())
    alike = sorted(name for name in short if uses[short[name]] > 1)
    room = max(width - len(f"… #{len(alike)}"), 0)
    counts: Counter[str] = Counter()
    numbered = {}
    for name in alike:
        stem = short[name] if len(short[name]) <= room else short[name][:room].rstrip("…, ") + "…"
        counts[stem] += 1
        numbered[name] = f"{stem} #{counts[stem]}"
    return numbered
