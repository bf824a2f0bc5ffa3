"""Carries the values of registers and of the stack through a call tree, to the address of each access."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from heapq import heappop, heappush
from itertools import count, zip_longest
from typing import Any, NamedTuple

from kernelbot.isa import spellings
from kernelbot.isa.flow import Flow
from kernelbot.isa.lanes import values
from kernelbot.isa.lanes.operations import NAMES, Kind, Memory, Operation, operations
from kernelbot.isa.lanes.values import LOCAL, PRIVATE, SIGN, ZERO, Factors, Symbol, Value

State = dict[str | int, Value]
"""What is known of each register, by its name, and of each word of the stack, by its address."""

_ARGUMENTS = tuple(f"v{number}" for number in range(32))
_FIRST_SCALARS = 32
_FIRST_NAME = 64
_STACK_DESCRIPTOR = "s2"  # The word of it that no prologue changes.
_PATIENCE, _LEAST_PATIENCE = 24, 20_000  # Steps for each instruction of the tree, and for any tree.
_SHORT_HELPER = 64  # Instructions. A longer function that touches no memory is mathematics, and gives no index.
_DEEPEST = 24
_MOST_RESULTS = 4
_ELSE = ("s_andn2_saveexec", "s_and_not1_saveexec", "s_or_saveexec")


class Site(NamedTuple):
    """An instruction, as reached through some calls."""

    function: int
    position: int
    calls: tuple[int, ...] = ()


class Touch(NamedTuple):
    memory: Memory
    in_lds: bool
    address: Value | None


class Word(NamedTuple):
    """Where in memory a symbol was loaded from."""

    base: Factors
    offset: int


class TooLong(Exception):
    """The values did not settle in a time that is in proportion to the code."""


class _Node(NamedTuple):
    block: int
    successors: list[int]


class Function:
    def __init__(self, flow: Flow, callees: Mapping[int, int]) -> None:
        self.flow, self.callees = flow, callees
        self.texts = [line.partition("// ")[0].strip() for line in flow.lines]

    @cached_property
    def blocks(self) -> list[list[tuple[int, Operation]]]:
        return [[(at, each) for at in block for each in operations(self.texts[at])] for block in self.flow.blocks]

    @cached_property
    def is_mathematics(self) -> bool:
        """It reads at most tables."""
        kinds = (each for block in self.blocks for _, each in block if each.kind == "call" or each.memory)
        return len(self.texts) > _SHORT_HELPER and all(
            each.memory and each.memory.space in ("scalar", "scratch", "buffer") for each in kinds
        )

    @cached_property
    def results(self) -> set[str]:
        return {target for block in self.blocks for _, each in block for target in each.targets} & {*_ARGUMENTS}

    @cached_property
    def nodes(self) -> list[_Node]:
        """The ways that one lane can take, with each node before those that it leads to, but for loops.

        A wave runs both sides of an `if` in turn, and a lane only one. So the block between them stands twice: once for
        the lanes that skipped the first side, and once for those that will skip the second.
        """
        flow = self.flow
        nodes = [_Node(block, list(successors)) for block, successors in enumerate(flow.successors)]
        before = flow.predecessors
        for block, lines in enumerate(flow.blocks):
            end = self._skip(block)
            if end is None or not any(self.texts[at].startswith(_ELSE) for at in lines):
                continue
            worked = [other for other in before[block] if self._skip(other) != block]
            if 0 < len(worked) < len(before[block]):
                nodes[block].successors.remove(end)
                for other in worked:
                    nodes[other].successors[:] = [len(nodes) if to == block else to for to in nodes[other].successors]
                nodes.append(_Node(block, [end]))
        return _in_order(nodes)

    def _skip(self, block: int) -> int | None:
        """Where it goes on if no lane is active."""
        last, successors = self.texts[self.flow.blocks[block][-1]], self.flow.successors[block]
        if len(set(successors)) != 2 or not last.startswith("s_cbranch_exec"):
            return None
        return next(to for to in successors if (to == block + 1) == last.startswith("s_cbranch_execnz"))

    def returns(self, node: _Node) -> bool:
        last = self.texts[self.flow.blocks[node.block][-1]]
        return not node.successors and bool(spellings.SET_PC.match(last))


class Walk:
    """Of one kernel. Raises TooLong."""

    def __init__(self, functions: Sequence[Function], ids: Mapping[str, Value], stack_lanes: int | None) -> None:
        """`stack_lanes` is the size of a wave where the stack goes through buffer instructions."""
        self.touches: dict[Site, Touch | None] = {}  # None for one that goes to the stack.
        self.words: dict[Symbol, Word] = {}
        self._magnitudes: dict[Symbol, set[Symbol]] = {}  # For each, the number that it is of.
        self._divisors: set[Symbol] = set()  # The magnitudes that divide an index.
        self._functions, self._stack_lanes = functions, stack_lanes
        self._first_names, size = [], 0
        for function in functions:
            self._first_names.append(_FIRST_NAME + NAMES * size)
            size += len(function.texts)
        self._joined: dict[object, Symbol] = defaultdict(count(_FIRST_NAME + NAMES * size).__next__)
        self._patience = _PATIENCE * size + _LEAST_PATIENCE
        self._active: list[int] = []
        entry: State = {f"s{number}": values.pointer(LOCAL + 1 + number) for number in range(_FIRST_SCALARS)}
        self._stack_descriptor = entry[_STACK_DESCRIPTOR] if stack_lanes else None
        entry.update(ids.items())
        self._follow(0, entry, ())

    @property
    def steps(self) -> set[Symbol]:
        """Of loops. To count its rounds the code takes the sign off a step, as it does off the divisor of an index."""
        divisors = {number for name in self._divisors for number in self._magnitudes[name]}
        return {number for numbers in self._magnitudes.values() for number in numbers} - divisors

    def _follow(self, index: int, entry: State, calls: tuple[int, ...]) -> State | None:
        """The state in which a function returns, if it does."""
        function = self._functions[index]
        nodes = function.nodes
        entered = [0] * (len(nodes) + 1)
        for node in nodes:
            for successor in node.successors:
                entered[successor] += 1
        entered[0] += 1
        states, waiting, leaving = {0: entry}, [0] if nodes else [], len(nodes)
        queued = set(waiting)
        self._active.append(index)
        while waiting:
            queued.remove(at := heappop(waiting))
            state = states[at].copy()
            self._run(index, function.blocks[nodes[at].block], state, calls)
            for successor in [leaving] if function.returns(nodes[at]) else nodes[at].successors:
                if successor not in states or entered[successor] == 1:
                    states[successor] = state
                elif (joined := self._join(states[successor], state, (index, successor))) is not None:
                    states[successor] = joined
                else:
                    continue
                if successor != leaving and successor not in queued:
                    queued.add(successor)
                    heappush(waiting, successor)
        self._active.pop()
        return states.get(leaving)

    def _join(self, old: State, new: State, place: tuple[int, int]) -> State | None:
        """None if `old` covers both."""
        joined, get = None, new.get
        for key in [key for key, value in old.items() if get(key) is not value and get(key) != value]:
            other = get(key)
            value = other and values.join(self._joined[place, key], old[key], other)
            if value != old[key]:
                joined = old.copy() if joined is None else joined
                _put(joined, key, value)
        return joined

    def _run(self, index: int, block: list[tuple[int, Operation]], state: State, calls: tuple[int, ...]) -> None:
        self._patience -= len(block) + 1
        if self._patience < 0:
            raise TooLong
        get, forget, first = state.get, state.pop, self._first_names[index]
        results: Sequence[Value | None]
        for position, (kind, targets, sources, defaults, rule, memory) in block:
            operands: list[Any] = [*map(get, sources, defaults)]
            name = first + NAMES * position
            if kind == "move":
                results = operands
            elif memory:
                results = self._touch(Site(index, position, calls), name, memory, operands, len(targets), state)
            elif kind == "call":
                results = self._call(index, position, state, (*calls, name))
            elif kind == "select" or all(operands):
                results = self._compute(kind, rule, name, operands)
            else:
                results = ()
            for target, result in zip_longest(targets, results[: len(targets)]):
                if result:
                    state[target] = result
                else:
                    forget(target, None)

    def _compute(self, kind: Kind, rule: Any, name: Symbol, operands: list[Any]) -> Sequence[Value | None]:
        if kind == "select":
            return [values.select(name + at, *operands[at : at + 3]) for at in range(0, len(operands), 3)]
        if rule is None:
            return [values.opaque(name, *operands)] * _MOST_RESULTS
        result = rule(name, *operands)
        if kind == "magnitude":
            self._note_magnitude(name, operands)
        elif self._magnitudes and any(one.stepped for one in operands):
            self._divisors.update(factor for one in operands for factor in one.factors if factor in self._magnitudes)
        return result if isinstance(result, tuple) else (result,)

    def _note_magnitude(self, name: Symbol, operands: list[Value]) -> None:
        """It is written `abs(x)`, `x ^ sign` or `max(x, -x)`."""
        first, *others = operands
        if (
            not others
            or SIGN in operands
            or others[0] == values.times(first, -1)
            or first == values.times(others[0], -1)
        ):
            self._magnitudes[name] = {one.factors[0] for one in operands if len(one.factors) == 1 and not one.terms}

    def _call(self, index: int, position: int, state: State, calls: tuple[int, ...]) -> tuple[()]:
        """Only the results and the stack come back. What else the caller reads again, the callee has kept."""
        callee = self._functions[index].callees.get(position)
        after: State | None = None
        if callee is None or callee in self._active or len(calls) > _DEEPEST:
            lost = set(_ARGUMENTS)
        elif self._functions[callee].is_mathematics:
            lost = self._functions[callee].results
        else:
            lost, after = set(_ARGUMENTS), self._follow(callee, state.copy(), calls)
        stack = [key for key in state.keys() | after.keys() if isinstance(key, int)] if after else []
        changed: list[str | int] = [*lost, *stack]
        for key in changed:
            _put(state, key, after.get(key) if after else None)
        return ()

    def _touch(
        self, site: Site, name: Symbol, memory: Memory, operands: list[Value | None], words: int, state: State
    ) -> Sequence[Value | None]:
        """Notes the access, and gives what it loads."""
        low, high, second, descriptor = operands
        space = memory.space
        on_stack = space == "scratch"
        if space == "buffer" and descriptor and descriptor == self._stack_descriptor:
            on_stack, lanes = True, self._stack_lanes or 1
            second = Value(second.offset // lanes) if second and second.is_constant else None
        elif space == "buffer":
            second = second and high and values.add(name + 17, second, high)
        address = low and second and (low if second == ZERO else values.add(name + 16, low, second))
        in_lds = space == "lds"
        if space == "flat":
            in_lds = bool(high and LOCAL in high.roots)
            on_stack = not in_lds and bool((high and PRIVATE in high.roots) or (address and address.is_constant))
            if address and not (in_lds or on_stack or address.roots or address.terms):
                address = None  # It may lead to the stack, where each lane has a value of its own.
        if space != "scalar":
            self.touches[site] = None if on_stack else Touch(memory, in_lds, address)
        if on_stack:
            return _touch_stack(memory, address, words, state)
        if address is None or address.terms or memory.stores:
            return [None] * words
        for at in range(words):
            self.words[name + at] = Word(address.factors, address.offset + memory.offset + 4 * at)
        return [values.pointer(name + at, address.stepped) for at in range(words)]


def _touch_stack(memory: Memory, address: Value | None, words: int, state: State) -> Sequence[Value | None]:
    """A store at a computed place goes to an array, and so to no spill and no scalar."""
    if address is None or not address.is_constant:
        return [None] * words
    start = address.offset + memory.offset
    if not memory.is_plain:
        if memory.stores:
            state.pop(start & ~3, None)
        return [None] * words
    for at, register in enumerate(memory.data):
        _put(state, start + 4 * at, state.get(register))
    return [state.get(start + 4 * at) for at in range(words)]


def _put(state: State, key: str | int, value: Value | None) -> None:
    if value:
        state[key] = value
    else:
        state.pop(key, None)


def _in_order(nodes: list[_Node]) -> list[_Node]:
    """Reverse postorder. Later blocks are entered first, which puts the body of most loops before what follows it."""
    finished: list[int] = []
    path = [(0, iter(sorted(nodes[0].successors, reverse=True)))] if nodes else []
    seen = {0}
    while path:
        if (successor := next((to for to in path[-1][1] if to not in seen), None)) is None:
            finished.append(path.pop()[0])
        else:
            seen.add(successor)
            path.append((successor, iter(sorted(nodes[successor].successors, reverse=True))))
    places = {node: place for place, node in enumerate(reversed(finished))}
    return [_Node(nodes[node].block, [places[to] for to in nodes[node].successors]) for node in places]
