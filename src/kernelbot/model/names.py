"""Kernel names for people."""

import re
from functools import lru_cache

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


def _tidy(text: str) -> str:
    return _NUMBER_SUFFIX.sub(r"\1", _QUALIFIER.sub("", text)).replace("unsigned ", "u").replace("><", ", ")
