"""The constants that one function of x86-64 code passes to its calls.

A value is traced backwards from its use, along every path. It is known only if all paths agree.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from iced_x86 import (
    Decoder,
    FlowControl,
    Instruction,
    InstructionInfoFactory,
    MemorySizeExt,
    Mnemonic,
    OpAccess,
    OpKind,
    Register,
    RegisterExt,
)

if TYPE_CHECKING:
    from iced_x86._iced_x86_py import Register as RegisterId  # Only its stubs have the type.

_ARGUMENTS = (Register.RDI, Register.RSI, Register.RDX, Register.RCX, Register.R8, Register.R9)

_MOST_STEPS = 5000  # For one value.
_MOST_NESTED = 8
_MOST_BEFORE_TEST = 1000
_MOST_CASES = 1024
_LONGEST_SWITCH = 24  # The instructions from its check to its jump.
_KEPT_BY_CALLS = {Register.RBX, Register.RBP, Register.RSP, Register.R12, Register.R13, Register.R14, Register.R15}
_CALLS = {FlowControl.CALL, FlowControl.INDIRECT_CALL}
_JUMPS = {FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH}
_GO_ON = {FlowControl.NEXT, FlowControl.CONDITIONAL_BRANCH, *_CALLS}
_WRITES = {OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
_IMMEDIATES = {OpKind.IMMEDIATE32, OpKind.IMMEDIATE64, OpKind.IMMEDIATE8TO32, OpKind.IMMEDIATE8TO64}
_IMMEDIATES |= {OpKind.IMMEDIATE8, OpKind.IMMEDIATE32TO64}
_VECTOR_MOVES = {Mnemonic.MOVAPS, Mnemonic.MOVUPS, Mnemonic.MOVDQA, Mnemonic.MOVDQU, Mnemonic.MOVAPD, Mnemonic.MOVUPD}
_VECTOR_MOVES |= {Mnemonic.VMOVAPS, Mnemonic.VMOVUPS, Mnemonic.VMOVDQA, Mnemonic.VMOVDQU}
_MOVES = {Mnemonic.MOV, *_VECTOR_MOVES}
_EXCLUSIVE_ORS = {Mnemonic.XOR, Mnemonic.XORPS, Mnemonic.XORPD, Mnemonic.PXOR, Mnemonic.VXORPS, Mnemonic.VPXOR}
_ARITHMETIC: dict[object, Callable[[int, int], int]] = {
    Mnemonic.ADD: int.__add__,
    Mnemonic.SUB: int.__sub__,
    Mnemonic.OR: int.__or__,
}

# Made-up values of the stack and frame pointers, far from any address.
_STACKS = {Register.RSP: 1 << 62, Register.RBP: 1 << 61}
_LARGEST_FRAME = 1 << 31

Load = Callable[[int, int], int | None]
"""The value of so many bytes at an address, if the program cannot change them."""


class Reference(NamedTuple):
    address: int  # The one that an instruction names, or 0.
    end: int  # Of the instruction.
    leaves: bool  # It calls, or jumps out of the function.


class _Slot(NamedTuple):
    """Memory at a distance from what a register holds."""

    base: RegisterId
    offset: int
    size: int

    def moved(self, base: RegisterId, distance: int) -> _Slot:
        return _Slot(base, self.offset + distance, self.size)


class _Constant(NamedTuple):
    value: int


_Place: TypeAlias = "RegisterId | _Slot"
_Step: TypeAlias = "_Place | _Constant | None"


class _Effect(NamedTuple):
    """What all instructions of one form write."""

    operands: tuple[int, ...]
    registers: frozenset[RegisterId]  # Those that it does not name.


_effects: dict[object, _Effect] = {}
_WHOLE = {each: RegisterExt.full_register(each) for name, each in vars(Register).items() if name.isupper()}


class Function:
    """Its instructions go by their positions."""

    def __init__(self, code: bytes, address: int, load: Load) -> None:
        self.instructions = list(Decoder(64, code, ip=address))
        self.positions = {instruction.ip: at for at, instruction in enumerate(self.instructions)}
        self.traced: set[int] = set()  # The ends of the instructions that a known value was traced to.
        self._load = load
        self._met: set[int] = set()  # The same for the value in hand, which may yet prove unknown.
        self._steps = 0

    def calls_ending_at(self, ends: Iterable[int]) -> Iterator[int]:
        """With tail calls. Bytes that only look like a call are left out."""
        last = len(self.instructions) - 1
        for end in ends:
            at = last if end == self.instructions[last].next_ip else self.positions.get(end, 0) - 1
            if at >= 0 and self.instructions[at].flow_control != FlowControl.NEXT:
                yield at

    def named_by(self, at: int) -> Reference:
        instruction = self.instructions[at]
        if instruction.is_ip_rel_memory_operand:
            address = instruction.ip_rel_memory_address
        elif instruction.mnemonic == Mnemonic.MOV and instruction.op1_kind in _IMMEDIATES:
            address = instruction.immediate(1)
        else:
            address = instruction.near_branch_target
        is_call = instruction.flow_control != FlowControl.NEXT and address not in self.positions
        return Reference(address, instruction.next_ip, is_call)

    def argument(self, call: int, number: int, size: int = 8) -> int | None:
        """By the System V convention. A structure of 9 to 16 bytes counts as two arguments."""
        if number < len(_ARGUMENTS):
            value = self._trace(call, _ARGUMENTS[number])
            return None if value is None else _cut(value, size)
        is_tail_call = self.instructions[call].flow_control not in _CALLS
        return self._trace(call, _Slot(Register.RSP, 8 * (number - len(_ARGUMENTS) + is_tail_call), size))

    def members(self, call: int, number: int, *fields: tuple[int, int]) -> Iterator[int | None]:
        """Of the structure that an argument points to. Each is given as its offset and size."""
        address = self.argument(call, number)
        for offset, size in fields:
            value = None if address is None else self.memory(call, address + offset, size)
            yield self._trace(call, _Slot(_ARGUMENTS[number], offset, size)) if value is None else value

    def memory(self, call: int, address: int, size: int) -> int | None:
        """At an address that was traced, on the stack or among the constants."""
        for base, start in _STACKS.items():
            if abs(address - start) < _LARGEST_FRAME:
                return self._trace(call, _Slot(base, address - start, size))
        return self._load(address, size)

    def successors(self, at: int) -> Iterator[int]:
        yield from (self.positions[target] for target in self._targets(at) if target in self.positions)
        if self.instructions[at].flow_control in _GO_ON and at + 1 < len(self.instructions):
            yield at + 1

    def after_success(self, call: int) -> set[int]:
        """Where the code goes on if a call returns zero. A `switch` may come between the call and its test."""
        found, waiting, seen = set[int](), [(call + 1, False)], set[tuple[int, bool]]()
        while waiting and len(seen) < _MOST_BEFORE_TEST:
            at, is_tested = step = waiting.pop()
            if step in seen or at >= len(self.instructions):
                continue
            seen.add(step)
            each = self.instructions[at]
            if is_tested and each.mnemonic in (Mnemonic.JE, Mnemonic.JNE):
                found.add(at + 1 if each.mnemonic == Mnemonic.JNE else self.positions.get(each.near_branch_target, -1))
            elif each.flow_control not in _CALLS and (is_tested or not _writes(each, Register.RAX)):
                is_test = each.mnemonic in (Mnemonic.TEST, Mnemonic.CMP)
                is_tested = each.op0_register == Register.EAX if is_test else is_tested
                waiting += ((following, is_tested) for following in self.successors(at))
        return found - {-1}

    def _targets(self, at: int) -> list[int]:
        instruction = self.instructions[at]
        if instruction.flow_control == FlowControl.INDIRECT_BRANCH:
            return self._cases(at)
        return [instruction.near_branch_target] if instruction.flow_control in _JUMPS else []

    def _cases(self, at: int) -> list[int]:
        """Of a `switch` that checks its range and then jumps through a table of distances, or of addresses."""
        jump, before = self.instructions[at], self.instructions[max(at - _LONGEST_SWITCH, 0) : at][::-1]
        checks = (each for each in before if each.mnemonic == Mnemonic.CMP)
        check = next(checks, None)
        if check is None or check.op1_kind not in _IMMEDIATES or (count := check.immediate(1) + 1) > _MOST_CASES:
            return []
        if jump.op0_kind == OpKind.MEMORY:
            is_table = jump.memory_base == Register.NONE and jump.memory_index_scale == 8
            return [self._load(jump.memory_displacement + 8 * case, 8) or 0 for case in range(count if is_table else 0)]
        base = next((each.memory_base for each in before if each.mnemonic == Mnemonic.MOVSXD), None)
        lea = next((each for each in before if each.mnemonic == Mnemonic.LEA and each.op0_register == base), None)
        if lea is None or not lea.is_ip_rel_memory_operand:
            return []
        table = lea.ip_rel_memory_address
        return [table + _signed(self._load(table + 4 * case, 4) or 0, 4) for case in range(count)]

    @cached_property
    def _predecessors(self) -> dict[int, list[int]]:
        """Only of the instructions that are not simply reached from the one before."""
        branches = [at for at, each in enumerate(self.instructions) if each.flow_control != FlowControl.NEXT]
        ends = (at for at in branches if self.instructions[at].flow_control not in _GO_ON)
        found: dict[int, list[int]] = {0: [], **{at + 1: [] for at in ends}}
        for at in branches:
            for target in self._targets(at):
                if (position := self.positions.get(target)) is not None:
                    found.setdefault(position, [position - 1]).append(at)
        return found

    @cached_property
    def _has_frame_pointer(self) -> bool:
        moves = (each for each in self.instructions[:16] if each.mnemonic == Mnemonic.MOV)
        return any((each.op0_register, each.op1_register) == (Register.RBP, Register.RSP) for each in moves)

    def _trace(self, before: int, place: _Place) -> int | None:
        self._steps, self._met = 0, set()
        if (value := self._value(before, place)) is not None:
            self.traced |= self._met
        return value

    def _value(self, before: int, place: _Place, depth: int = 0) -> int | None:
        if depth > _MOST_NESTED or self._steps > _MOST_STEPS:
            return None
        if not isinstance(place, _Slot) and place in _STACKS and (place == Register.RSP or self._has_frame_pointer):
            return _STACKS[place]
        waiting: list[tuple[int, _Place]] = [(before, place)]
        found, seen = set[int](), set[tuple[int, object]]()
        while waiting:
            after, place = waiting.pop()
            earlier = self._predecessors.get(after, (after - 1,))
            self._steps += 1
            # Nothing leads to the padding after a jump.
            if self._steps > _MOST_STEPS or not (earlier or self.instructions[after].mnemonic == Mnemonic.NOP):
                return None
            for at in earlier:
                if (at, place) not in seen:
                    seen.add((at, place))
                    if isinstance(place, _Slot):
                        step = self._slot(at, place, depth)
                    else:
                        step = self._register(at, place, depth)
                    if step is None:
                        return None
                    if isinstance(step, _Constant):
                        found.add(step.value)
                    else:
                        waiting.append((at, step))
        return found.pop() if len(found) == 1 else None

    def _register(self, at: int, register: RegisterId, depth: int) -> _Step:
        """Where the value was before this instruction, or what it is."""
        instruction = self.instructions[at]
        if instruction.flow_control in _CALLS:
            return register if register in _KEPT_BY_CALLS else None
        if not _writes(instruction, register):
            return register
        mnemonic, size = instruction.mnemonic, RegisterExt.size(instruction.op0_register)
        if size < 4 or _WHOLE[instruction.op0_register] != register:
            return None
        value = None
        if mnemonic in _MOVES:
            value = self._operand(at, 1, size, depth)
        elif mnemonic == Mnemonic.LEA:
            value = self._address(at, depth)
        elif mnemonic in _EXCLUSIVE_ORS:
            sources = {instruction.op_register(instruction.op_count - number) for number in (1, 2)}
            value = 0 if len(sources) == 1 else None
        elif operation := _ARITHMETIC.get(mnemonic):
            right = self._operand(at, 1, size, depth)
            left = None if right is None else self._value(at, register, depth + 1)
            value = None if left is None or right is None else operation(left, right)
        return None if value is None else _Constant(_cut(value, size))

    def _slot(self, at: int, slot: _Slot, depth: int) -> _Step:
        instruction = self.instructions[at]
        mnemonic = instruction.mnemonic
        if instruction.flow_control in _CALLS:
            return None
        if mnemonic == Mnemonic.PUSH and slot.base == Register.RSP:
            return self._stored(at, 0, slot, 0, 8, depth) if slot.offset < 8 else slot.moved(Register.RSP, -8)
        if instruction.memory_base == slot.base and _stores(instruction):
            offset, size = _signed(instruction.memory_displacement), MemorySizeExt.size(instruction.memory_size)
            if instruction.memory_index != Register.NONE or not -size < offset - slot.offset < slot.size:
                return slot
            return self._stored(at, 1, slot, offset, size, depth) if mnemonic in _MOVES else None
        if not _writes(instruction, slot.base):
            return slot
        if mnemonic == Mnemonic.LEA and instruction.memory_index == Register.NONE:
            return slot.moved(instruction.memory_base, _signed(instruction.memory_displacement))
        if mnemonic == Mnemonic.MOV and instruction.op1_kind == OpKind.REGISTER:
            return slot.moved(instruction.op1_register, 0)
        if mnemonic in (Mnemonic.ADD, Mnemonic.SUB) and instruction.op1_kind in _IMMEDIATES:
            return slot.moved(slot.base, _ARITHMETIC[mnemonic](0, _signed(instruction.immediate(1))))
        return None

    def _stored(self, at: int, operand: int, slot: _Slot, offset: int, size: int, depth: int) -> _Step:
        """The slot's part of what an instruction writes at `offset`."""
        is_whole = offset <= slot.offset and slot.offset + slot.size <= offset + size
        value = self._operand(at, operand, size, depth) if is_whole else None
        return None if value is None else _Constant(_cut(value >> 8 * (slot.offset - offset), slot.size))

    def _operand(self, at: int, operand: int, size: int, depth: int) -> int | None:
        instruction = self.instructions[at]
        kind = instruction.op_kind(operand)
        if kind == OpKind.REGISTER:
            return self._value(at, _WHOLE[instruction.op_register(operand)], depth + 1)
        if kind in _IMMEDIATES:
            self._met.add(instruction.next_ip)
            return instruction.immediate(operand)
        if kind != OpKind.MEMORY or instruction.memory_index != Register.NONE:
            return None
        if instruction.is_ip_rel_memory_operand:
            self._met.add(instruction.next_ip)
            return self._load(instruction.ip_rel_memory_address, size)
        if instruction.memory_base in _STACKS:
            slot = _Slot(instruction.memory_base, _signed(instruction.memory_displacement), size)
            return self._value(at, slot, depth + 1)
        return None

    def _address(self, at: int, depth: int) -> int | None:
        instruction = self.instructions[at]
        if instruction.is_ip_rel_memory_operand:
            self._met.add(instruction.next_ip)
            return instruction.ip_rel_memory_address
        if instruction.memory_index != Register.NONE:
            return None
        base = self._value(at, _WHOLE[instruction.memory_base], depth + 1)
        return None if base is None else base + _signed(instruction.memory_displacement)


def _effect(instruction: Instruction) -> _Effect:
    if (effect := _effects.get(instruction.code)) is None:
        info = InstructionInfoFactory().info(instruction)
        operands = range(instruction.op_count)
        named = {_WHOLE[instruction.op_register(at)] for at in operands if info.op_access(at) in _WRITES}
        written = {_WHOLE[used.register] for used in info.used_registers() if used.access in _WRITES}
        effect = _Effect(tuple(at for at in operands if info.op_access(at) in _WRITES), frozenset(written - named))
        _effects[instruction.code] = effect
    return effect


def _writes(instruction: Instruction, register: RegisterId) -> bool:
    operands, unnamed = _effect(instruction)
    return register in unnamed or register in map(_WHOLE.get, map(instruction.op_register, operands))


def _stores(instruction: Instruction) -> bool:
    return OpKind.MEMORY in map(instruction.op_kind, _effect(instruction).operands)


def _cut(value: int, size: int) -> int:
    return value & ((1 << 8 * size) - 1)


def _signed(value: int, size: int = 8) -> int:
    return value - (1 << 8 * size) if value >> (8 * size - 1) else value
