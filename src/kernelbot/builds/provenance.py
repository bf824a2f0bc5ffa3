"""Finds out whether a build compiled the user's own files in place of its checkout's.

Both sides would then be built from the same sources, and any change would pass.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from string import Template

from kernelbot.builds import logs
from kernelbot.builds.shell.commands import StepResult
from kernelbot.git.workspace import Checkout
from kernelbot.model import symbols
from kernelbot.model.errors import BadInput
from kernelbot.model.record import CompilerRecord
from kernelbot.model.snapshot import Snapshot, needs_the_flag
from kernelbot.source.files import INODE_MASK, is_source

# A directive, a `do concurrent`, or a macro that may stand for one.
_OFFLOAD = re.compile(rb"omp|concurrent|#\s*:?\s*(include|def)", re.IGNORECASE)


def check(
    snapshot: Snapshot, record: CompilerRecord, checkout: Checkout, user: Path, build: str, step: StepResult
) -> None:
    """Raises BadInput. `user` is the user's own checkout, and `build` the command that `step` ran."""
    strays = _by_record(record, checkout, user) or _by_file_id(snapshot, checkout, user)
    if not (strays or record.compilations):
        strays = _by_mention(snapshot, user, Template(build).safe_substitute(step.environment), step.log)
    if strays:
        raise BadInput(
            f"the build read {min(strays)}, which is outside the checkout that was made for it, so both sides would "
            "come from the same files. Find the variable, link or compiler cache that leads there, and use paths "
            "relative to the top of the checkout."
        )


def paths_under(folder: Path, texts: Iterable[str]) -> Iterator[Path]:
    pattern = re.compile(rf"{re.escape(str(folder))}(?:/[\w./+-]*)?(?![\w.+-])")
    return (Path(path) for text in texts for path in pattern.findall(text))


def _by_record(record: CompilerRecord, checkout: Checkout, user: Path) -> set[Path]:
    """What the commit lacks is no stray: a library or a compiler may be installed in the user's checkout."""
    read = {Path(os.path.realpath(path)) for path in record.files if not path.startswith(f"{checkout.root}/")}
    # A module from the user's own build would hide the one that this build makes.
    own_modules = {Path(module).name for job in record.compilations for module in job.modules}
    hiding = {path for path in read if path.name in own_modules and path.is_relative_to(user)}
    return hiding | (read & {user / file for file in checkout.files})


def _by_mention(snapshot: Snapshot, user: Path, command: str, log: Path) -> set[Path]:
    """For a compiler that keeps no record: the kernels' files that the log or the command names there."""
    sources = {user / kernel.file for kernel in snapshot.kernels if kernel.file}
    mentioned = {path for line in logs.evidence(log) if str(user) in line for path in paths_under(user, [line])}
    named = set(paths_under(user, [command]))
    return {source for source in sources if source in mentioned or named.intersection((source, *source.parents))}


def _by_file_id(snapshot: Snapshot, checkout: Checkout, user: Path) -> set[Path]:
    """An OpenMP kernel's symbol holds the device and inode of the file that was compiled."""
    last_lines: dict[tuple[int, int], int] = {}
    for part in (symbols.parse(kernel.symbol) for kernel in filter(needs_the_flag, snapshot.kernels)):
        if part.device is not None and part.inode is not None:
            file_id = part.device & INODE_MASK, part.inode & INODE_MASK
            last_lines[file_id] = max(last_lines.get(file_id, 0), part.line or 0)
    strays = set()
    for path in (user / file for file in checkout.files if last_lines and is_source(file)):
        with suppress(OSError):
            status = path.lstat()
            line = last_lines.get((status.st_dev & INODE_MASK, status.st_ino & INODE_MASK))
            if line and _offloads(path, line):
                strays.add(path)
    return strays


def _offloads(source: Path, last_line: int) -> bool:
    """Inodes are reused, so a prebuilt library can name any file by chance."""
    text = source.read_bytes()
    return text.count(b"\n") >= last_line and bool(_OFFLOAD.search(text))
