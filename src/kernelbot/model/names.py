"""Kernel names for people."""

import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import zip_longest

import pycxxfilt

from kernelbot.model import symbols

MAIN_PROGRAM = "main program"

# Module, submodules, host procedures and the procedure. A host with no name is the main program.
_FLANG = re.compile(r"_Q(?:[MSF][a-z0-9_$]*|B\d+)*P[a-z0-9_$]+")
_FLANG_SCOPE = re.compile(r"[MSFP]([a-z0-9_$]*)")
_FORTRAN_EXTERNAL = re.compile(r"[a-z][a-z0-9_]*_")
_GCC_REGION = re.compile(r"(.+?)[.$]_omp_fn[.$](\d+)")
_GFORTRAN_MODULE = re.compile(r"__([a-z0-9_]+?)_MOD_([a-z0-9_]+)")
_LONGEST_MANGLED = 20_000

_ANONYMOUS = "(anonymous namespace)::"
_BRACKET = re.compile(r"operator(?:\(\)|<=>|<<?=?|>>?=?|->)|[<>()]")
_QUALIFIER = re.compile(r"\b\w+::|(?<=[< ])\([\w:]+\)(?=-?\d)")
_NUMBER_SUFFIX = re.compile(r"\b(\d+)[ul]+\b")
_WORD = re.compile(r"[^<>(),]+")


@lru_cache(maxsize=4096)
def readable(symbol: str) -> str:
    """The whole name, such as `m_flow::step`, without file id or line."""
    parts = symbols.parse(symbol)
    if parts.line is None:
        region = _GCC_REGION.fullmatch(parts.procedure) if "_omp_fn" in symbol else None
        return f"{_procedure(region[1])} #{region[2]}" if region else _demangled(parts.procedure)
    if parts.inode is None:  # Cray puts the innermost scope first.
        scopes = parts.procedure.split("$")
        twin = parts.variant.removeprefix("_cce$").removesuffix("$form")
        return "::".join(reversed(scopes)) + (f" [{twin}]" if twin else "")
    return _procedure(parts.procedure)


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
    try:
        return (pycxxfilt.itanium_demangle(name) or name).removeprefix("void ")
    except ValueError:
        return name


def short_names(symbols: Iterable[str], width: int = 60) -> dict[str, str]:
    """Names of at most `width` characters, which differ wherever the readable names do."""
    whole = {symbol: readable(symbol) for symbol in symbols}
    families: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
    for name in dict.fromkeys(whole.values()):
        function, arguments, parameters = _split(name)
        families[function][name] = arguments, parameters
    short: dict[str, str] = {}
    for function, members in families.items():
        short |= _shorten_family(function, members, width)
    uses = Counter(short.values())
    return {
        symbol: short[name] if uses[short[name]] == 1 else _tag(short[name], name, width)
        for symbol, name in whole.items()
    }


def _split(name: str) -> tuple[str, str, str]:
    """`f<int>(int*)` gives `f`, `<int>` and `(int*)`. An enclosing template or function keeps only its name."""
    name = name.replace(_ANONYMOUS, "")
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
        return name, "", ""
    function = (outside + name[start:]).removesuffix(" const")
    if "operator" not in function and "'" not in function:
        function = function.rpartition(" ")[2]  # A template's name comes with its return type.
    arguments, parameters = ("".join(group for group in groups if group[0] == kind) for kind in "<(")
    return function, _tidy(arguments), _tidy(parameters)


def _tidy(text: str) -> str:
    return _NUMBER_SUFFIX.sub(r"\1", _QUALIFIER.sub("", text)).replace("unsigned ", "u").replace("><", ", ")


def _shorten_family(function: str, members: dict[str, tuple[str, str]], width: int) -> dict[str, str]:
    """Shorten the overloads and instances of one function. Parameters show only where they tell two apart."""
    overloads = Counter(arguments for arguments, _ in members.values())
    details = {
        name: arguments + parameters * (overloads[arguments] > 1) for name, (arguments, parameters) in members.items()
    }
    longest = max(map(len, details.values()))
    function = _fit_function(function, max(width - longest, width // 2))
    if len(function) + longest <= width:
        return {name: function + detail for name, detail in details.items()}
    differences = _differences({name: _WORD.findall(detail) for name, detail in details.items()})
    return {name: function + _fit_detail(details[name], differences[name], width - len(function)) for name in members}


def _fit_function(function: str, width: int) -> str:
    while len(function) > width and "::" in function:
        function = function.partition("::")[2]
    return _elide(function, width)


def _differences(words: dict[str, list[str]]) -> dict[str, list[str]]:
    """For each name, the word at every point where it parts from the siblings that it has matched so far."""
    found: dict[str, list[str]] = {name: [] for name in words}
    groups = [(list(words), 0)]
    while groups:
        names, start = groups.pop()
        columns = enumerate(zip_longest(*(words[name][start:] for name in names), fillvalue=""), start + 1)
        if len(names) > 1 and (fork := next((column for column in columns if len(set(column[1])) > 1), None)):
            branches = defaultdict(list)
            for name, word in zip(names, fork[1], strict=True):
                found[name].append(word.strip())
                branches[word].append(name)
            groups += [(branch, fork[0]) for branch in branches.values()]
    return found


def _fit_detail(detail: str, differences: list[str], width: int) -> str:
    """The differences come first in the claim on room, and the start of the detail gets what is left."""
    if len(detail) <= width:
        return detail
    opening, closing = ("<", ">") if detail.startswith("<") else ("(", ")")
    room = width - len("<……>")
    words = [word for word in differences if word]
    for each in range(max(map(len, words), default=0), 7, -1):
        if len(told := ", ".join(_elide(word, each) for word in words)) <= room:
            break
    else:
        told = _elide(", ".join(_elide(word, 8) for word in words), room)
    lead = detail[1 : 1 + max(room - len(told), 0)]
    lead = lead[: max(lead.rfind(","), lead.rfind("<"), 0)]
    if all(word in lead for word in words):
        return f"{opening}{detail[1 : width - 2]}…{closing}"
    return f"{opening}{lead}…{told}…{closing}"


def _elide(text: str, width: int) -> str:
    """Both ends of a name tend to matter."""
    if len(text) <= width:
        return text
    tail = max(width - 1, 0) // 2
    return text[: max(width - 1 - tail, 0)] + "…" + text[len(text) - tail :]


def _tag(short: str, whole: str, width: int) -> str:
    tag = f" #{zlib.crc32(whole.encode(errors='replace')):08x}"
    return _elide(short, width - len(tag)) + tag
