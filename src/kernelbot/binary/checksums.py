"""The source files that a binary's line tables name, with the MD5 that DWARF 5 holds of each."""

import io
import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from kernelbot.binary.elf import Elf


class CompiledFile(NamedTuple):
    path: str  # Absolute, unless the build mapped its prefix away.
    md5: bytes | None  # Clang writes one, unless a `#line` names another file. Flang writes none.
    is_main: bool  # The compiler was run on it.


def compiled_files(image: Elf) -> list[CompiledFile]:
    """Only those that hold code or declarations: a header of nothing but macros is in no line table."""
    found: list[CompiledFile] = []
    if image.linked and image.named(b".debug_info"):
        with suppress(Exception):  # Vendors extend DWARF, and pyelftools fails on that in many ways.
            found += _files(image)
    return found


def _files(image: Elf) -> Iterator[CompiledFile]:
    from elftools.elf.elffile import ELFFile  # It is slow to import, and most binaries have no line tables.

    dwarf = ELFFile(io.BytesIO(image.span.view)).get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
    for unit in dwarf.iter_CUs():
        attributes = unit.get_top_DIE().attributes
        working = attributes["DW_AT_comp_dir"].value if "DW_AT_comp_dir" in attributes else b""
        main = _path(working, attributes["DW_AT_name"].value)
        yield CompiledFile(main, None, is_main=True)
        table = dwarf.line_program_for_CU(unit)
        if table is None or table["version"] < 5:
            continue
        for entry in table["file_names"]:
            folder = table["include_directory"][entry["DW_LNCT_directory_index"]]
            path = _path(working, folder, entry["DW_LNCT_path"])
            yield CompiledFile(path, bytes(entry.get("DW_LNCT_MD5", ())) or None, path == main)


def _path(*parts: bytes) -> str:
    return os.fsdecode(posixpath.normpath(posixpath.join(*parts)))
