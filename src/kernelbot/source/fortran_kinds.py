"""How many bytes an element of a Fortran array takes, such as one of `real(wp)`. A kind is its bytes, as in flang."""

import re
from collections.abc import Callable
from functools import cache

from kernelbot.source.files import Files
from kernelbot.source.fortran import BRACKETS
from kernelbot.source.fortran_names import FortranNames, Meaning, Scope, Unit
from kernelbot.source.text import split_at_commas

_NUMERIC_TYPE = re.compile(rf"(real|integer|logical|complex) *(?:\* *(\d{{1,2}})|({BRACKETS}))")
_DOUBLE = re.compile(r"double *(precision|complex)")
_INQUIRY = re.compile(r"(kind|selected_real_kind|selected_int_kind)\((.*)\)")
_LITERAL = re.compile(r"[-+]?[\d.]+(?:(?P<double>d)[-+]?\d+|(?:e[-+]?\d+)?_(?P<kind>\w+))")
_DEEPEST = 8

_INTRINSIC_MODULES = {
    **dict.fromkeys(("int8", "c_int8_t", "c_bool"), 1),
    **dict.fromkeys(("real16", "int16", "c_short", "c_int16_t"), 2),
    **dict.fromkeys(("real32", "int32", "c_float", "c_float_complex", "c_int", "c_int32_t"), 4),
    **dict.fromkeys(("real64", "int64", "c_double", "c_double_complex", "c_long", "c_long_long"), 8),
    **dict.fromkeys(("c_int64_t", "c_size_t", "c_intptr_t"), 8),
}
# Each kind, and the most that it gives of what the function is asked for. Compilers disagree beyond these.
_SELECTED: dict[str, dict[int, dict[str, int]]] = {
    "selected_real_kind": {2: {"p": 3, "r": 4}, 4: {"p": 6, "r": 37}, 8: {"p": 15, "r": 307}},
    "selected_int_kind": {1: {"r": 2}, 2: {"r": 4}, 4: {"r": 9}, 8: {"r": 18}},
}

Arithmetic = Callable[[Unit, Scope, str], int | None]
"""The value of plain arithmetic over parameters and macros."""


class FortranKinds:
    def __init__(self, files: Files, names: FortranNames, arithmetic: Arithmetic) -> None:
        self._files, self._names, self._arithmetic = files, names, arithmetic
        self._module_files = cache(self._read_module_files)

    def element_size(self, variable: Meaning) -> int | None:
        """None for a default kind, since a flag can change it."""
        for declared in variable.declarations:
            if double := _DOUBLE.match(declared.attributes):
                return 16 if double[1] == "complex" else 8
            if numeric := _NUMERIC_TYPE.match(declared.attributes):
                name, whole, brackets = numeric.groups()
                if whole:
                    return int(whole)
                kind = self._value(variable.unit, variable.scope, re.sub(r"^ *kind *=", "", brackets[1:-1]))
                return kind and kind * (2 if name == "complex" else 1)
        return None

    def _value(self, unit: Unit, scope: Scope, expression: str, depth: int = _DEEPEST) -> int | None:
        if not depth:
            return None
        text = expression.replace(" ", "")
        if inquiry := _INQUIRY.fullmatch(text):
            function, arguments = inquiry.groups()
            if function != "kind":
                return _selected(_SELECTED[function], arguments, lambda each: self._arithmetic(unit, scope, each))
            if literal := _LITERAL.fullmatch(arguments):
                return 8 if literal["double"] else self._value(unit, scope, literal["kind"], depth - 1)
            return None
        if text.isidentifier() and (meanings := self._names.meanings(unit, scope, text)):
            return _agreed({self._of_parameter(meaning, depth - 1) for meaning in meanings})
        return _INTRINSIC_MODULES.get(self._names.original(unit, scope, text)) or self._arithmetic(unit, scope, text)

    def _of_parameter(self, parameter: Meaning, depth: int) -> int | None:
        """Where the source leaves it to an `#if` or a flag, the module file tells what the compiler took."""
        unit, scope, name = parameter
        given = [one.entity.partition("=")[2] for one in parameter.declarations if "=" in one.entity]
        value = _agreed({self._value(unit, scope, each, depth) for each in given})
        if value or not name or scope.kind != "module":
            return value
        stated = re.compile(rf"^integer\(\d\),parameter[\w,]*::{re.escape(name)}=(\d{{1,2}})_\d$", re.MULTILINE)
        return _agreed({int(found) for text in self._module_files(scope.name) for found in stated.findall(text)})

    def _read_module_files(self, module: str) -> list[str]:
        """Flang writes them as Fortran, with each constant worked out."""
        return [self._files.read(file) for file in self._files.untracked if f"/{file}".endswith(f"/{module}.mod")]


def _selected(kinds: dict[int, dict[str, int]], arguments: str, value: Callable[[str], int | None]) -> int | None:
    asked = {}
    for position, argument in zip(next(iter(kinds.values())), split_at_commas(arguments), strict=False):
        keyword, _, expression = "".join(argument).rpartition("=")
        if (least := value(expression)) is None:
            return None
        asked[keyword or position] = least
    return next((kind for kind, most in kinds.items() if all(asked[key] <= most.get(key, 0) for key in asked)), None)


def _agreed(values: set[int | None]) -> int | None:
    return next(iter(values)) if len(values) == 1 else None
