"""Where a code object's symbols put each kernel's descriptor, machine code and execution mode."""

from struct import Struct
from typing import NamedTuple

from kernelbot.binary import elf
from kernelbot.binary.elf import Elf
from kernelbot.binary.problems import Corrupt
from kernelbot.model.snapshot import ExecutionMode

DESCRIPTOR = Struct("<16xq24xI12x")  # The distance to the code, and `rsrc1`. Version 2 has them in the same places.

OBJECT, FUNCTION, VERSION_2_KERNEL = 1, 2, 10
VERSION_2_HEADER = 256
_ENVIRONMENT, _MODE_IN_ENVIRONMENT = "_kernel_environment", 2
_MODE_BEFORE_LLVM_18 = "_exec_mode"
# 7 and 8 are forms of SPMD in AMD's compilers: the big-jump loop and the cross-team reduction.
_MODES: dict[int, ExecutionMode] = {1: "generic", 2: "spmd", 3: "generic-spmd", 6: "no-loop", 7: "spmd", 8: "spmd"}


class Places(NamedTuple):
    descriptors: dict[str, tuple[int, int]]  # The offset and the address.
    # The offset and the size. Names are long, so a function goes by its address wherever that tells it from others.
    functions: dict[int | str, tuple[int, int]]
    modes: dict[str, ExecutionMode | None]


def read(image: Elf, with_locals: bool = False) -> Places:
    found = descriptors, functions, modes = Places({}, {}, {})
    kinds = (elf.SYMTAB, elf.DYNSYM) if with_locals else (elf.DYNSYM, elf.SYMTAB)
    tables = image.of_kind(kinds[0]) or image.of_kind(kinds[1])
    if not tables:
        return found
    strings, linked, data = str(image.section(tables[0].link).data.view, "latin-1"), image.linked, image.span.view
    sections = {
        index: (each.data.start - image.span.start - each.address, each.address, each.address + each.data.size)
        for index, each in enumerate(image.sections)
        if each.kind == elf.PROGBITS
    }
    for name, info, section, address, size in tables[0].data.table(elf.SYMBOL):
        if section not in sections:
            continue
        shift, start, end = sections[section]
        kind = info & 15
        if kind == FUNCTION:
            # An empty function has the address of the next one.
            functions[address if linked and size else strings[name : strings.find("\0", name)]] = address + shift, size
        elif kind == OBJECT:
            if strings[(stop := strings.find("\0", name)) - 3 : stop] != ".kd":
                _note_mode(modes, strings[name:stop], data[address + shift : address + shift + size])
                continue
            descriptors[strings[name : stop - 3]] = address + shift, address
            size = DESCRIPTOR.size
        elif kind == VERSION_2_KERNEL:
            text, size = strings[name : strings.find("\0", name)], max(size, VERSION_2_HEADER)
            descriptors[text] = address + shift, address
            functions[text] = address + shift + VERSION_2_HEADER, size - VERSION_2_HEADER
        else:
            continue
        if address < start or address + size > end:
            raise Corrupt(f"a symbol of the code object at byte {image.span.position:,} lies outside its section")
    return found


def _note_mode(modes: dict[str, ExecutionMode | None], variable: str, value: memoryview) -> None:
    """Flang writes both variables, and the runtime reads the environment."""
    if variable.endswith(_ENVIRONMENT) and len(value) > _MODE_IN_ENVIRONMENT:
        modes[variable.removesuffix(_ENVIRONMENT)] = _MODES.get(value[_MODE_IN_ENVIRONMENT])
    elif variable.endswith(_MODE_BEFORE_LLVM_18) and value:
        modes.setdefault(variable.removesuffix(_MODE_BEFORE_LLVM_18), _MODES.get(value[0]))
