"""Kernel names for people."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

from kernelbot.model import symbols
from kernelbot.model.bodies import BRACKET, Lambda, lambdas_in, last_parentheses, passed_functions, split_arguments
from kernelbot.model.snapshot import Enumerators, Kernel

MAIN_PROGRAM = "main program"

_ENUM_VALUE = re.compile(r"\((?<=[< ]\()(?P<type>[\w:]+)\)(?P<value>-?\d+)")

# Module, submodules, host procedures and the procedure. A host with no name is the main program.
_FLANG = re.compile(r"_Q(?:[MSF][a-z0-9_$]*|B\d+)*P[a-z0-9_$]+")
_FLANG_SCOPE = re.compile(r"[MSFP]([a-z0-9_$]*)")
_FORTRAN_EXTERNAL = re.compile(r"[a-z][a-z0-9_]*_")
_GFORTRAN_MODULE = re.compile(r"__([a-z0-9_]+?)_MOD_([a-z0-9_]+)")
_LONGEST_MANGLED = 20_000

_TAG = re.compile(r" \[[\w $]+\]$")
_ANONYMOUS = "(anonymous namespace)::"
_QUALIFIER = re.compile(r"\b\w+::|(?<=[< ])\([\w:]+\)(?=-?\d)")
_NUMBER_SUFFIX = re.compile(r"\b(\d+)[ul]+\b")
_ENDS_IN_A_PACK = re.compile(r"Dp[ROK]*T\d*_$")
_LITERAL = re.compile(r"-?\d+|true|false")


class Name(NamedTuple):
    """What the author calls a kernel. Where it only runs a lambda or a function, that gives the name."""

    function: str  # With its scopes. For a lambda, the function that holds it.
    arguments: str = ""  # Of its template, with the brackets.
    parameters: str = ""
    tags: tuple[str, ...] = ("",)  # Such as ` [lambda 2]`, which ends the name. The later ones say more.

    @property
    def tag(self) -> str:
        return self.tags[0]


def name_of(kernel: Kernel | str) -> Name:
    """A mere symbol has numbers for the enumerators among its arguments."""
    return spelt(kernel) if isinstance(kernel, str) else spelt(kernel.symbol, kernel.enumerators)


@lru_cache(maxsize=1 << 14)
def spelt(symbol: str, enumerators: Enumerators = ()) -> Name:
    whole = plainly(symbol)
    if lambdas := lambdas_of(symbol):
        own, via = lambdas[0], f" via {_launcher(whole)}"
        function, arguments, parameters = _parts(own.holder, enumerators)
        # A generic lambda around it is one more template.
        arguments = (arguments + _parts(f"f{own.arguments}", enumerators)[1]).replace("><", ", ")
        number, signature = _number(own), _tidy(own.path[-1].signature or "")
        tags = (f" [lambda{taken}{number}{by}]" for by in ("", via) for taken in ("", signature))
        return Name(function, arguments, parameters, tuple(tags))
    if body := body_of(symbol):
        launcher = _launcher(whole)
        return Name(*_parts(body, enumerators), (f" [via {launcher.partition('<')[0]}]", f" [via {launcher}]"))
    function, arguments, parameters = _parts(whole, enumerators)
    tag = found[0] if function.endswith("]") and (found := _TAG.search(function)) else ""
    return Name(function.removesuffix(tag), arguments, parameters, (tag,))


@lru_cache(maxsize=1 << 17)
def template_name(symbol: str) -> tuple[str, str] | None:
    """The function and tag of an instance's `Name`. A library's lambdas have kilobytes of arguments, which it skips."""
    if lambdas := lambdas_of(symbol):
        own = lambdas[0]
        function, arguments, _ = _split_untidied(own.holder)
        return (function, f" [lambda{_number(own)}]") if arguments or own.arguments else None
    name = spelt(symbol)
    return (name.function, name.tag) if name.arguments else None


def lambdas_of(symbol: str) -> list[Lambda]:
    """Those that a `__global__` function is handed. The first is its author's, and launchers wrap it in others."""
    is_region = symbols.parse(symbol).is_region
    return lambdas_in(_as_demangled(symbol)) if not is_region and ("Ul" in symbol or "$_" in symbol) else []


def functions_of(symbol: str) -> list[str]:
    """Those among the template arguments of a `__global__` function, as demangled."""
    return passed_functions(_as_demangled(symbol)) if "L_Z" in symbol else []


def body_of(symbol: str) -> str | None:
    """The function that a `__global__` one passes its parameters on to. Any other that it is handed is a helper."""
    passed = [] if symbols.parse(symbol).is_region else functions_of(symbol)
    if len(passed) != 1:
        return None
    given, taken = (split_arguments(last_parentheses(name)) for name in (plainly(symbol), passed[0]))
    is_variadic = bool(_ENDS_IN_A_PACK.search(symbols.parse(symbol).procedure))
    fits = len(taken) >= len(given) if is_variadic else taken[-len(given) :] == given
    return passed[0].removeprefix("void ") if fits else None


def enum_types(symbol: str) -> tuple[str, ...]:
    return tuple(value["type"] for value in _enum_values(symbol))


def enumerators_of(symbol: str, names_in: Callable[[str], Mapping[int, str]]) -> Enumerators:
    """A symbol keeps only the type and value of an enumerator, as in `(format)39`. `names_in` is given the type."""
    found = {value[0]: names_in(value["type"]).get(int(value["value"])) for value in _enum_values(symbol)}
    return tuple((value, name) for value, name in found.items() if name)


@lru_cache(maxsize=1 << 14)
def readable(symbol: str) -> str:
    """The whole name, such as `m_flow::step`, without file id or line."""
    parts = symbols.parse(symbol)
    if parts.variant == symbols.GCC_VARIANT:
        return f"{procedure(symbol)} [region {parts.counter}]"
    twin = parts.form.removeprefix(symbols.CRAY_VARIANT).removesuffix("$form")
    return f"{procedure(symbol)} [{twin}]" if twin else procedure(symbol)


def plainly(symbol: str) -> str:
    """The readable name without anonymous namespaces, whose parentheses enclose no parameters."""
    return readable(symbol).replace(_ANONYMOUS, "")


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
    function, arguments, parameters = _split_untidied(name)
    return function, _tidy(arguments), _tidy(parameters)


def _split_untidied(name: str) -> tuple[str, str, str]:
    name = name.replace(_ANONYMOUS, "")
    tag = found[0] if name.endswith("]") and (found := _TAG.search(name)) else ""
    name = name.removesuffix(tag)
    outside, groups, depth, start = "", [], 0, 0
    for bracket in BRACKET.finditer(name):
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
    return function + tag, arguments, parameters


def _number(own: Lambda) -> str:
    numbers = ".".join(str(closure.number + 1) for closure in own.path)
    return "" if numbers == "1" else f" {numbers}"


def _parts(name: str, enumerators: Enumerators) -> tuple[str, str, str]:
    """As `split` gives them, with only their names for the enumerators and functions among the arguments."""
    if enumerators:
        known = dict(enumerators)
        name = _ENUM_VALUE.sub(lambda value: known.get(value[0], value[0]), name)
    for passed in passed_functions(name):
        name = name.replace(f"&{passed}", f"&{''.join(split(passed)[:2])}")
    return split(name)


def _as_demangled(symbol: str) -> str:
    """Empty for what is no name of C++, or too long to be read as one."""
    return plainly(symbol) if "_Z" in symbol and readable(symbol) != symbol else ""


@lru_cache(maxsize=1 << 14)  # Each target repeats the symbols.
def _enum_values(symbol: str) -> tuple[re.Match[str], ...]:
    return tuple(_ENUM_VALUE.finditer(_as_demangled(symbol)))


def _launcher(whole: str) -> str:
    """Its own name, and the numbers among its arguments: `launch<256>`."""
    function, arguments, _ = split(whole)
    literals = ", ".join(filter(_LITERAL.fullmatch, split_arguments(arguments)))
    return function.rpartition("::")[2] + (f"<{literals}>" if literals else "")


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
