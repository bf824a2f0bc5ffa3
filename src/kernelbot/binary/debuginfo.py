"""Where kernels stand in the source, and what their enumerators are called, from the DWARF of their code objects."""

import io
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile
from msgspec.structs import replace

from kernelbot.binary import metadata, reading
from kernelbot.binary.elf import Elf
from kernelbot.model import names
from kernelbot.model.bodies import Lambda, lambda_called
from kernelbot.model.snapshot import Kernel

_MOST_SEARCHED = 50_000  # Entries, which take pyelftools a second. Clang writes a unit's enums first.
_INLINED = "DW_TAG_inlined_subroutine"

Location = tuple[str, int]


class Declaration(NamedTuple):
    function: Location  # An absolute path where the compiler gave one, and a line.
    body: Location | None  # Of the lambda that it runs, if that was inlined into it.


def declarations(path: Path) -> dict[str, Declaration]:
    """By symbol. Empty without -g."""
    found: dict[str, Declaration] = {}
    for image in reading.code_objects(path):
        # A location is a courtesy. Vendors extend DWARF, and pyelftools fails on that in many ways.
        with suppress(Exception):
            # pyelftools is slow, and each further target mostly repeats the same kernels.
            if image.named(b".debug_info") and (wanted := {r.name for r in metadata.read(image)[1]} - found.keys()):
                found.update(_declarations(image, wanted))
    return found


def with_enumerators(image: Elf, kernels: list[Kernel], enums: dict[str, dict[int, str]]) -> list[Kernel]:
    """`enums` keeps the types that were sought, so that a binary's other code objects need not be read for them."""
    types = {kernel.symbol: its for kernel in kernels if (its := names.enum_types(kernel.symbol))}
    wanted = set[str]().union(*types.values()) - enums.keys()
    enums.update({name: {} for name in wanted})
    with suppress(Exception):
        for unit in _dwarf(_opened(image)).iter_CUs() if wanted else ():
            for entry in takewhile(lambda _: wanted, islice(unit.iter_DIEs(), _MOST_SEARCHED)):
                if entry.tag == "DW_TAG_enumeration_type" and (name := _qualified(entry)) in wanted:
                    enums[name] = _enumerators(entry)
                    wanted.remove(name)
    found = {symbol: names.enumerators_of(symbol, enums.__getitem__) for symbol in types}
    return [replace(one, enumerators=found[one.symbol]) if one.symbol in found else one for one in kernels]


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


def _declarations(image: Elf, wanted: set[str]) -> Iterator[tuple[str, Declaration]]:
    file = _opened(image)
    symbols = file.get_section_by_name(".dynsym").iter_symbols()
    entries = {symbol["st_value"]: symbol.name for symbol in symbols if symbol.name in wanted}
    for unit in _dwarf(file).iter_CUs():
        for entry in unit.iter_DIEs():
            start = entry.attributes.get("DW_AT_low_pc") if entry.tag == "DW_TAG_subprogram" else None
            if start and (name := entries.pop(start.value, None)) and (location := _location(entry)):
                body = next((_inlined_lambda(entry, one) for one in names.lambdas_of(name)), None)
                yield name, Declaration(location, body)
            if not entries:
                return


def _location(entry: Any) -> Location | None:
    in_file, on_line = _holder(entry, "DW_AT_decl_file"), _holder(entry, "DW_AT_decl_line")
    if not (in_file and on_line):
        return None
    file = _file_names(in_file.cu)[in_file.attributes["DW_AT_decl_file"].value]
    return file, on_line.attributes["DW_AT_decl_line"].value


def _inlined_lambda(function: Any, wanted: Lambda) -> Location | None:
    scopes = [function]
    for scope in scopes:  # It grows on the way.
        named = _holder(scope, "DW_AT_linkage_name")
        symbol = named.attributes["DW_AT_linkage_name"].value.decode(errors="replace") if named else ""
        if symbol.startswith("_ZZ") and lambda_called(names.plainly(symbol)) == wanted:
            return _location(scope)
        scopes += (child for child in scope.iter_children() if child.has_children or child.tag == _INLINED)
    return None


def _enumerators(enum: Any) -> dict[int, str]:
    """Of several with one value, the first is the proper name."""
    members = [child for child in enum.iter_children() if child.tag == "DW_TAG_enumerator"]
    return {member.attributes["DW_AT_const_value"].value: _name(member) for member in reversed(members)}


def _qualified(entry: Any) -> str:
    """As a demangled name has it, without anonymous namespaces."""
    scopes = []
    while entry.tag != "DW_TAG_compile_unit":
        scopes.append(_name(entry))
        entry = entry.get_parent()
    return "::".join(filter(None, reversed(scopes)))


def _name(entry: Any) -> str:
    name = entry.attributes.get("DW_AT_name")
    return name.value.decode(errors="replace") if name else ""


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
