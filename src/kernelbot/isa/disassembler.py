"""Finds the toolchain's `llvm-objdump`, and has it list functions."""

import os
import re
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, islice
from pathlib import Path
from struct import Struct
from typing import IO, NamedTuple

from kernelbot.binary import elf
from kernelbot.isa.spellings import Dialect
from kernelbot.model.code import Obstacle

PATIENCE = 20.0
"""Seconds for one run, and as many again for each megabyte of code, which takes about one."""

_NAME = re.compile(r"llvm-objdump(?:-(\d+))?")
_VERSION_IN_PATH = re.compile(r"/llvm-(\d+)/")
_ROCM_FOLDERS = ("llvm/bin", "lib/llvm/bin")
_PIP_FOLDERS = "lib/python3*/*-packages/_rocm_sdk_core/lib/llvm/bin"
_PASSED_ON = ("PATH", "LD_LIBRARY_PATH")
_LABEL = re.compile(r" <f\d+>:(?=\n\t)")
_LAST_LINE = re.compile(r"(?:// ([0-9A-F]{12}): .*|\t\.\.\.)\n\Z")  # Dots stand for a run of zeros.
_LONGEST_INSTRUCTION = 12
_PIECE = 1 << 20
_UNKNOWN_TARGET = re.compile(rb"not a recognized processor|not yet supported|unable to get target|No available targets")

_HEADER = Struct("<7sBB7xHHI16xQIH4xHHH")
_SECTION = Struct("<IIQ8xQQIIQQ")
_SECTION_NAMES = b"\0.text\0.symtab\0.strtab\0"
_STRTAB, _GLOBAL_FUNCTION = 3, 0x12


class Machine(NamedTuple):
    """What the disassembler must be told of a code object."""

    processor: str
    dialect: Dialect
    abi_version: int
    flags: int


class NotListed(Exception):
    def __init__(self, obstacle: Obstacle, detail: str = "", hung: bool = False) -> None:
        self.obstacle, self.detail, self.hung = obstacle, detail, hung


def find_disassembler(compiler: Path | None, environment: Mapping[str, str]) -> Path | None:
    """The compiler's own knows every processor that the compiler does, so it comes first."""
    return next((found for folder in _folders(compiler, environment) if (found := _newest_in(folder))), None)


def listings(program: Path, environment: Mapping[str, str], machine: Machine, codes: Sequence[bytes]) -> Iterator[str]:
    """The listing of each function. Raises NotListed, at the latest after the last."""
    import tempfile  # These are slow to import, and most comparisons have nothing to read.

    size = sum(map(len, codes))
    command = [str(program), "--disassemble", f"--mcpu={machine.processor}", *machine.dialect.options]
    try:
        with tempfile.NamedTemporaryFile(prefix="kernelbot-", suffix=".o") as file, tempfile.TemporaryFile() as output:
            file.write(_object_file(machine, codes))
            file.flush()
            run_tool([*command, file.name], environment, output, PATIENCE * (1 + size / 1e6))
            for count, text in enumerate(islice(_between_labels(output), 1, None), 1):
                yield text
                if count == len(codes) and _reaches(text, size):
                    return
    except OSError as error:
        raise NotListed("disassembler-failed", f"could not be run: {error.strerror}") from error
    raise NotListed("disassembler-failed", "did not list the code")


def run_tool(
    command: list[str],
    environment: Mapping[str, str],
    output: IO[bytes],
    seconds: float,
    stdin: IO[bytes] | None = None,
) -> bytes:
    """Run one of LLVM's programs, which sees only the paths of `environment`. Returns its errors. Raises NotListed."""
    import subprocess

    passed = {name: environment[name] for name in _PASSED_ON if name in environment}
    with subprocess.Popen(
        command, stdin=stdin or subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE, env=passed, process_group=0
    ) as process:
        try:
            _, errors = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            raise NotListed("disassembler-failed", f"did not end within {seconds:.0f} s", hung=True) from None
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
    if _UNKNOWN_TARGET.search(errors):
        raise NotListed("unknown-target")
    if status := process.returncode:
        raise NotListed("disassembler-failed", "crashed" if status < 0 else f"ended with status {status}")
    return errors


def _folders(compiler: Path | None, environment: Mapping[str, str]) -> Iterator[Path]:
    if compiler:
        beside = Path(os.path.realpath(compiler)).parent
        yield beside
        yield from (beside.parent / folder for folder in _ROCM_FOLDERS)
        yield from _from_pip(compiler.parent)
    yield from (Path(environment.get("ROCM_PATH") or "/opt/rocm", folder) for folder in _ROCM_FOLDERS)
    # A relative entry would run a program out of the checkout.
    on_path = [Path(folder) for folder in environment.get("PATH", "").split(os.pathsep) if folder.startswith("/")]
    for folder in on_path:
        yield from _from_pip(folder)
    yield from on_path


def _from_pip(launchers: Path) -> list[Path]:
    """ROCm from pip has only launchers in `bin`, and none for this program."""
    return sorted(launchers.parent.glob(_PIP_FOLDERS))


def _newest_in(folder: Path) -> Path | None:
    """Debian's plain name is a link to one of its versions, and seldom to the newest."""
    versions = {}
    with suppress(OSError):
        for path in sorted(folder.glob("llvm-objdump*")):
            if (name := _NAME.fullmatch(path.name)) and path.is_file() and os.access(path, os.X_OK):
                stated = name if name[1] else _VERSION_IN_PATH.search(os.path.realpath(path))
                versions[path] = float(stated[1] if stated else "inf")
    return max(versions, key=versions.__getitem__, default=None)


def _reaches(listing: str, end: int) -> bool:
    last = _LAST_LINE.search(listing[-400:])
    return last is not None and (not last[1] or int(last[1], 16) + _LONGEST_INSTRUCTION >= end)


def _between_labels(output: IO[bytes]) -> Iterator[str]:
    """A listing is twenty times as large as its code, so it is held a piece at a time."""
    output.seek(0)
    rest = ""
    while piece := output.read(_PIECE):
        *whole, rest = _LABEL.split(rest + piece.decode("latin-1"))
        yield from whole
    yield rest


def _object_file(machine: Machine, codes: Sequence[bytes]) -> bytes:
    """The functions end to end, as `f0`, `f1` and so on.

    One run then serves many code objects, reads no code but this, and lists functions that had no symbol.
    """
    names = [b"f%d\0" % number for number in range(len(codes))]
    name_starts = accumulate(map(len, names), initial=len(_SECTION_NAMES))
    symbols = [
        elf.SYMBOL.pack(name_at, _GLOBAL_FUNCTION, 1, address, len(code))
        for name_at, address, code in zip(name_starts, accumulate(map(len, codes), initial=0), codes, strict=False)
    ]
    table, text, strings = bytes(elf.SYMBOL.size) + b"".join(symbols), b"".join(codes), _SECTION_NAMES + b"".join(names)
    table_at = _HEADER.size + 4 * _SECTION.size
    text_at = table_at + len(table)
    return b"".join([
        _HEADER.pack(
            elf.ELF64 + b"\1", elf.OS_AMDHSA, machine.abi_version, 1, elf.EM_AMDGPU, 1, _HEADER.size, machine.flags,
            _HEADER.size, _SECTION.size, 4, 3,
        ),
        bytes(_SECTION.size),
        _SECTION.pack(1, elf.PROGBITS, elf.ALLOCATED | elf.EXECUTABLE, text_at, len(text), 0, 0, 4, 0),
        _SECTION.pack(7, elf.SYMTAB, 0, table_at, len(table), 3, 1, 8, elf.SYMBOL.size),
        _SECTION.pack(15, _STRTAB, 0, text_at + len(text), len(strings), 0, 0, 1, 0),
        table, text, strings,
    ])  # fmt: skip
