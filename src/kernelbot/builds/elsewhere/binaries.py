"""A build that was handed to kernelbot, and what its binaries tell of how they were made."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from kernelbot.binary import objects
from kernelbot.binary.checksums import CompiledFile, compiled_files
from kernelbot.binary.elf import Elf
from kernelbot.builds import stabilize
from kernelbot.builds.elsewhere.tools import BuildTools
from kernelbot.model.result import FlagState
from kernelbot.model.snapshot import Kernel, Snapshot, needs_the_flag


class Binaries:
    def __init__(self, path: Path, snapshot: Snapshot) -> None:
        """`snapshot` is the scan of `path`, which is a binary, a folder or a saved scan."""
        self.path = path.resolve()
        self.snapshot = snapshot
        self.on_disk = objects.scanned_at(path)
        self.tools = BuildTools()

    @cached_property
    def kernels(self) -> dict[str, list[Kernel]]:
        """By binary."""
        found = defaultdict(list)
        for kernel in self.snapshot.kernels:
            found[kernel.binary].append(kernel)
        return dict(found)

    @cached_property
    def compiled(self) -> set[CompiledFile]:
        return {file for binary in self.kernels for image in self.images(binary) for file in compiled_files(image)}

    def file(self, binary: str) -> Path:
        """A saved scan stands for all of its binaries."""
        return (self.on_disk.root / binary).resolve() if self.on_disk else self.path

    def images(self, binary: str) -> Iterator[Elf]:
        return self.on_disk.of(binary) if self.on_disk else iter(())

    def flag(self, option: str) -> tuple[FlagState, bool | None]:
        """Whether the option was in the links, and whether the project passes it itself.

        kernelbot's flags leave a mark in the image. The project's own show only in the command that its tool kept.
        """
        if not self.snapshot.kernels:
            return "unknown", None
        answers = {
            self._passes(binary, option) for binary, its in self.kernels.items() if any(map(needs_the_flag, its))
        }
        is_passed = False if False in answers else True if answers == {True} else None
        is_marked = any(binary.marks for binary in self.snapshot.binaries)
        if is_passed or (is_marked and stabilize.proved_state(self.snapshot, option) == "applied"):
            return "applied", is_passed
        return "off" if answers == {False} and not is_marked else "unknown", is_passed

    def _passes(self, binary: str, option: str) -> bool | None:
        command = self.tools.options(self.file(binary)) if self.on_disk else None
        if command is None or stabilize.mark(option) in command:
            return None
        if all(f"-{name}" in command for name in stabilize.option_names(option)):
            return True
        # A response file, a configuration file or a variable may hold it.
        return None if any(word.startswith(("@", "--config", "$")) for word in command.split()) else False
