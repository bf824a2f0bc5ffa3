"""Writes the files of `kernelbot init`, and never over a user's work."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kernelbot.model.errors import KernelbotError

Outcome = Literal["Wrote", "Replaced", "Updated", "Unchanged", "Kept"]


@dataclass(frozen=True)
class Writer:
    root: Path
    may_replace: Callable[[str, str], bool]  # From a file's name and its text.

    def would_keep(self, name: str) -> bool:
        existing = self.read(name)
        return existing is not None and not self.may_replace(name, existing)

    def write(self, name: str, text: str, update: Callable[[str, str], str]) -> Outcome:
        """`update` makes the one change that a file gets although it is kept."""
        existing = self.read(name)
        if existing == text:
            return "Unchanged"
        if existing is None or self.may_replace(name, existing):
            self._write(name, text)
            return "Wrote" if existing is None else "Replaced"
        if (updated := update(name, existing)) == existing:
            return "Kept"
        self._write(name, updated)
        return "Updated"

    def read(self, name: str) -> str | None:
        path = self.root / name
        try:
            return path.read_bytes().decode(errors="surrogateescape") if path.exists() else None
        except OSError as error:
            raise KernelbotError(f"{path} cannot be read: {error.strerror}. Check it and its folder.") from error

    def _write(self, name: str, text: str) -> None:
        path = self.root / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode(errors="surrogateescape"))
        except OSError as error:
            raise KernelbotError(f"{path} cannot be written: {error.strerror}. Check it and its folder.") from error
