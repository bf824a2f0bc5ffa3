"""Where in the source each instruction of a code object comes from, through inlined functions."""

import io
import posixpath
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile

from kernelbot.binary.debuginfo import file_names, holder
from kernelbot.binary.elf import Elf
from kernelbot.binary.problems import Unreadable

# After DW_LNE_end_sequence: the opcodes that set a file, a line or a flag, and then DW_LNE_set_address.
_SEQUENCE = re.compile(rb"(?:\A|(?<=\x00\x01\x01)).{0,24}?\x00\x09\x02(.{8})", re.DOTALL)

_Range = tuple[int, int]


class Frame(NamedTuple):
    file: str  # Absolute, where the compiler gave that.
    line: int
    callee: str | None = None  # The symbol or name of the function that is inlined here.


class Lines(NamedTuple):
    """Of one function."""

    name: str  # Empty unless the debug information has it.
    working_folder: str
    frames: list[tuple[Frame, ...]]  # For each instruction its own line, and then the calls that it is inlined at.


class _Inlined(NamedTuple):
    ranges: list[_Range]
    call: Frame


def lines_of(image: Elf, functions: Sequence[Sequence[int]]) -> list[Lines | None]:
    """For functions that are each given as the addresses of their instructions. Raises Unreadable."""
    found: list[Lines | None] = [None] * len(functions)
    if not (image.linked and image.named(b".debug_line")):
        return found
    try:
        file: Any = ELFFile(io.BytesIO(image.span.view))
        for unit in file.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False).iter_CUs():
            ranges = _ranges(unit.get_top_DIE())
            inside = [at for at, addresses in enumerate(functions) if addresses and _covers(ranges, addresses[0])]
            for at, lines in zip(inside, _lines_in(unit, [functions[at] for at in inside]), strict=False):
                found[at] = lines
    except Exception as error:  # Vendors extend DWARF, and pyelftools fails on that in many ways.
        raise Unreadable("has debug information that cannot be read") from error
    return found


def _lines_in(unit: Any, functions: Sequence[Sequence[int]]) -> Iterator[Lines]:
    files, top = file_names(unit), unit.get_top_DIE()
    starts, rows = _rows(unit, files, functions)
    entries = _subprograms(top, {addresses[0] for addresses in functions})
    folder = _text(top.attributes["DW_AT_comp_dir"].value) if "DW_AT_comp_dir" in top.attributes else ""
    for addresses in functions:
        entry = entries.get(addresses[0])
        calls: list[tuple[Frame, ...]] = [()] * len(addresses)
        for ranges, call in _inlined(entry, files) if entry else ():
            for start, end in ranges:
                for at in range(bisect_right(addresses, start - 1), bisect_right(addresses, end - 1)):
                    calls[at] = (call, *calls[at])
        frames: list[tuple[Frame, ...]] = []
        for address, inlined_at in zip(addresses, calls, strict=True):
            row = rows[bisect_right(starts, address) - 1]
            # Line 0 is for what serves several lines. It counts with what came before.
            frames.append((row, *inlined_at) if row and row.line else frames[-1] if frames else ())
        yield Lines(_name(entry) if entry else "", posixpath.normpath(folder), frames)


def _rows(unit: Any, files: Sequence[str], functions: Sequence[Sequence[int]]) -> tuple[list[int], list[Frame | None]]:
    """The addresses at which the line changes. None is a gap."""
    rows: dict[int, Frame | None] = {-1: None}
    for entry in _entries(unit.dwarfinfo.line_program_for_CU(unit), [addresses[0] for addresses in functions]):
        if (state := entry.state) and state.end_sequence:
            rows.setdefault(state.address, None)
        elif state:
            rows[state.address] = Frame(files[state.file], state.line)
    starts = sorted(rows)
    return starts, [rows[start] for start in starts]


def _entries(program: Any, functions: Sequence[int]) -> Iterator[Any]:
    """pyelftools takes seconds for the whole program of a file with many templates, so it gets only what is needed.

    A program is a row of independent sequences. Each gives its start address once, near its beginning.
    """
    program.stream.seek(program.program_start_offset)
    whole = program.stream.read(program.program_end_offset - program.program_start_offset)
    found = list(_SEQUENCE.finditer(whole))
    offsets = [*(program.program_start_offset + each.start() for each in found), program.program_end_offset]
    sequences = sorted((int.from_bytes(each[1], "little"), at) for at, each in enumerate(found))
    for _, at in {sequences[bisect_right(sequences, (start, len(found))) - 1] for start in functions}:
        part = copy(program)
        part.program_start_offset, part.program_end_offset = offsets[at], offsets[at + 1]
        yield from part.get_entries()


def _subprograms(top: Any, wanted: set[int]) -> dict[int, Any]:
    found = {}
    for entry in top.cu.iter_DIEs():
        start = entry.attributes.get("DW_AT_low_pc") if entry.tag == "DW_TAG_subprogram" else None
        if start and start.value in wanted:
            found[start.value] = entry
            if len(found) == len(wanted):
                break
    return found


def _inlined(entry: Any, files: Sequence[str]) -> Iterator[_Inlined]:
    """The outer calls come before those inside them."""
    for child in entry.iter_children():
        if child.tag == "DW_TAG_inlined_subroutine" and "DW_AT_call_file" in child.attributes:
            line = child.attributes["DW_AT_call_line"].value if "DW_AT_call_line" in child.attributes else 0
            yield _Inlined(_ranges(child), Frame(files[child.attributes["DW_AT_call_file"].value], line, _name(child)))
        if child.tag in ("DW_TAG_inlined_subroutine", "DW_TAG_lexical_block"):
            yield from _inlined(child, files)


def _ranges(entry: Any) -> list[_Range]:
    attributes = entry.attributes
    if "DW_AT_high_pc" in attributes:
        start, end = attributes["DW_AT_low_pc"].value, attributes["DW_AT_high_pc"]
        return [(start, end.value if end.form.startswith("DW_FORM_addr") else start + end.value)]
    if "DW_AT_ranges" not in attributes:
        return []
    first = entry.cu.get_top_DIE().attributes.get("DW_AT_low_pc")
    base, found = first.value if first else 0, []
    for each in entry.dwarfinfo.range_lists().get_range_list_at_offset(attributes["DW_AT_ranges"].value, entry.cu):
        if hasattr(each, "base_address"):
            base = each.base_address
        else:
            origin = 0 if each.is_absolute else base
            found.append((origin + each.begin_offset, origin + each.end_offset))
    return found


def _covers(ranges: list[_Range], address: int) -> bool:
    return any(start <= address < end for start, end in ranges)


def _name(entry: Any) -> str:
    for attribute in ("DW_AT_linkage_name", "DW_AT_name"):
        if named := holder(entry, attribute):
            return _text(named.attributes[attribute].value)
    return ""


def _text(value: bytes) -> str:
    return value.decode(errors="replace")
