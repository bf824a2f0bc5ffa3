"""Where kernels stand in the source, from the DWARF of their code objects."""

import io
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from kernelbot.binary import metadata, reading
from kernelbot.binary.elf import Elf

Location = tuple[str, int]


def locations(path: Path) -> dict[str, Location]:
    """Each kernel's file, as an absolute path where the compiler gave one, and its line. Empty without -g."""
    found: dict[str, Location] = {}
    for image in reading.code_objects(path):
        # A location is a courtesy. Vendors extend DWARF, and pyelftools fails on that in many ways.
        with suppress(Exception):
            # pyelftools is slow, and each further target mostly repeats the same kernels.
            if image.named(b".debug_info") and (wanted := {r.name for r in metadata.read(image)[1]} - found.keys()):
                found.update(_declarations(image, wanted))
    return found


def working_folders(image: Elf) -> list[str]:
    """Where the compilers of a code object ran, as far as its debug information can be read."""
    folders = set()
    with suppress(Exception):
        for unit in _dwarf(_opened(image)).iter_CUs():
            if folder := unit.get_top_DIE().attributes.get("DW_AT_comp_dir"):
                folders.add(posixpath.normpath(folder.value).decode(errors="replace"))
    return sorted(folders)


def _opened(image: Elf) -> Any:
    return ELFFile(io.BytesIO(image.span.view))


def _dwarf(file: Any) -> Any:
    return file.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)


def _declarations(image: Elf, wanted: set[str]) -> Iterator[tuple[str, Location]]:
    file = _opened(image)
    symbols = file.get_section_by_name(".dynsym").iter_symbols()
    entries = {symbol["st_value"]: symbol.name for symbol in symbols if symbol.name in wanted}
    for unit in _dwarf(file).iter_CUs():
        for entry in unit.iter_DIEs():
            start = entry.attributes.get("DW_AT_low_pc") if entry.tag == "DW_TAG_subprogram" else None
            if start and (name := entries.pop(start.value, None)):
                in_file, on_line = _holder(entry, "DW_AT_decl_file"), _holder(entry, "DW_AT_decl_line")
                if in_file and on_line:
                    file_name = _file_names(in_file.cu)[in_file.attributes["DW_AT_decl_file"].value]
                    yield name, (file_name, on_line.attributes["DW_AT_decl_line"].value)
            if not entries:
                return


def _holder(entry: Any, attribute: str) -> Any:
    """A definition leaves out what equals its declaration's."""
    if attribute in entry.attributes:
        return entry
    for link in ("DW_AT_abstract_origin", "DW_AT_specification"):
        if link in entry.attributes:
            return _holder(entry.get_DIE_from_attribute(link), attribute)
    return None


@lru_cache(maxsize=1)
def _file_names(unit: Any) -> list[str]:
    """By their numbers in a unit's line table."""
    program = unit.dwarfinfo.line_program_for_CU(unit)
    folders, unused = list(program["include_directory"]), []
    if program["version"] < 5:  # These count from 1, and folder 0 is the working one.
        folders, unused = [b"", *folders], [""]
    working = unit.get_top_DIE().attributes.get("DW_AT_comp_dir")
    root = working.value if working else b""
    paths = (posixpath.join(root, folders[file.dir_index], file.name) for file in program["file_entry"])
    return [*unused, *(posixpath.normpath(path).decode(errors="replace") for path in paths)]
