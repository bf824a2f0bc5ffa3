"""Which variables the registers hold at one instruction.

Compilers leave next to no variables' registers in the debug information of optimized device code: flang none, and clang
none of more than 32 bits. So a value is named after the statement that made it. If that statement goes on to compute
with it, it is only an operand of the variable.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernelbot.explain.functions import PlacedFunction
from kernelbot.explain.sources import SourceTree
from kernelbot.isa.liveness import Value
from kernelbot.model.explanation import LiveValues, Making, Place
from kernelbot.source.structure import Statement

_MINOR_SHARE = 0.05
_MOST_APART = 8


class _Register(NamedTuple):
    how: Making
    place: Place | None = None
    variable: str | None = None
    is_operand: bool = False


def live_values(points: Sequence[tuple[PlacedFunction, int]], sources: SourceTree) -> tuple[LiveValues, ...]:
    """The most first. `points` are an instruction, and the calls that lead to its function, from the innermost."""
    function, at = points[0]
    registers, among = [], function.body.pressure.live[at]
    for depth, (function, at) in enumerate(points):
        for value in function.body.values(at, among):
            register = _register(value, function, at, sources)
            registers.append(register if register.variable or not depth else _Register("held"))
        among = function.body.pressure.held
    registers += [_Register("held")] * among.bit_count()  # In a recursion.
    values = [*_by_variable([one for one in registers if one.variable])]
    values += _by_origin([one for one in registers if not one.variable])
    return tuple(sorted(values, key=lambda one: (-one.vgpr, one.are_operands, one.file or "", one.line or 0)))


def _register(value: Value, function: PlacedFunction, at: int, sources: SourceTree) -> _Register:
    how, maker = value.origin
    unnamed = _Register(how, None if maker is None else next(iter(function.places[maker]), None))
    # A constant stands on whatever line is near. One that starts a sum is known by what adds to it.
    witness = value.updater if how == "set" else maker
    if witness is None or witness in function.shared:
        return unnamed
    frames = _below_common_calls(function.places[witness], function.places[at])
    actions = [sources.action(frame) for frame in frames]
    level, statement = next(((level, one) for level, one in enumerate(actions) if one and one.assigns), (0, None))
    if statement is None or (how == "set" and not statement.updates):
        return unnamed
    place = frames[level]
    is_operand = _is_operand(value, function, place.file, statement)
    passed = _passed(statement, actions[level - 1]) if level and not is_operand else None
    if passed:
        return _Register(how, frames[level - 1], passed)
    return _Register("computed" if how == "set" else how, place, ", ".join(statement.assigns), is_operand)


def _is_operand(value: Value, function: PlacedFunction, file: str, statement: Statement) -> bool:
    """A load that is only stored again is the variable, and so is a sum that goes on in its register."""
    readers = [
        function.body.flow.instructions[reader]
        for reader in value.readers
        if reader not in function.shared
        if any(
            one.file == file and statement.line <= one.line <= statement.last_line for one in function.places[reader]
        )
    ]
    if value.origin.how == "loaded":
        return any(reader.writes for reader in readers)
    return bool(readers) and not (statement.updates and value.updater is not None)


def _below_common_calls(made: Sequence[Place], wanted: Sequence[Place]) -> list[Place]:
    """From the outermost. A function that has returned is done with its own names, so its caller's come first."""
    frames, others = list(made[::-1]), wanted[::-1]
    common = next((at for at, (one, other) in enumerate(zip(frames, others, strict=False)) if one != other), None)
    return frames[min(len(frames), len(others)) - 1 if common is None else common :] if others else frames


def _passed(statement: Statement, call: Statement | None) -> str | None:
    """The caller's name for the argument that a statement assigns."""
    if call is None or statement.argument is None or statement.argument >= len(call.passes):
        return None
    _, sign, component = statement.assigns[0].partition("%")
    return (actual := call.passes[statement.argument]) and actual + sign + component


def _by_variable(registers: list[_Register]) -> Iterator[LiveValues]:
    groups: dict[tuple[str, str, bool], list[_Register]] = defaultdict(list)
    for one in registers:
        assert one.variable
        assert one.place
        groups[one.variable, one.place.file, one.is_operand].append(one)
    for (variable, file, are_operands), its in groups.items():
        [(how, _)] = Counter(one.how for one in its).most_common(1)
        first, *others = sorted({one.place.line for one in its if one.place})
        yield LiveValues(len(its), how, file, first, max(others, default=None), variable, are_operands)


def _by_origin(registers: list[_Register]) -> Iterator[LiveValues]:
    """Code that was unrolled by hand or by a template gets each value on a line of its own. Those count as one."""
    scattered: dict[tuple[Making, str], dict[int, int]] = defaultdict(dict)
    for (how, place, _, _), count in Counter(registers).items():
        if place and count < len(registers) * _MINOR_SHARE:
            scattered[how, place.file][place.line] = count
        else:
            yield LiveValues(count, how, place.file if place else None, place.line if place else None)
    for (how, file), counts in scattered.items():
        if len(counts) > _MOST_APART:
            yield LiveValues(sum(counts.values()), how, file, min(counts), max(counts))
        else:
            yield from (LiveValues(count, how, file, line) for line, count in counts.items())
