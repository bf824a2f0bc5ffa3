"""Writes the files of `kernelbot init`, and loses none of a user's work."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Literal

from kernelbot.git.repository import Repository
from kernelbot.model.errors import KernelbotError

FileOutcome = Literal["Wrote", "Replaced", "Updated", "Unchanged", "Kept"]


@dataclass(frozen=True)
class Writer:
    repository: Repository
    is_disposable: Callable[[str, str], bool]  # From a file's name and its text: it holds none of the user's work.
    tries: bool = False
    force: bool = False
    backups: list[str] = field(default_factory=list)

    def would_keep(self, name: str) -> bool:
        existing = self.read(name)
        return existing is not None and not (self.force or (self.tries and self.is_disposable(name, existing)))

    def write(self, name: str, text: str, update: Callable[[str, str], str]) -> FileOutcome:
        """`update` makes the one change that a file gets although it is kept."""
        existing = self.read(name)
        if existing == text:
            return "Unchanged"
        if existing is None:
            self._write(name, text)
            return "Wrote"
        if not self.would_keep(name):
            self._back_up(name, existing, text)
            self._write(name, text)
            return "Replaced"
        if (updated := update(name, existing)) == existing:
            return "Kept"
        self._write(name, updated)
        return "Updated"

    def read(self, name: str) -> str | None:
        path = self.repository.root / name
        try:
            return path.read_bytes().decode(errors="surrogateescape") if path.exists() else None
        except OSError as error:
            raise KernelbotError(f"{path} cannot be read: {error.strerror}. Check it and its folder.") from error

    def _back_up(self, name: str, existing: str, replacement: str) -> None:
        """Only lines that would otherwise be nowhere need a copy."""
        ask = self.repository.ask
        is_committed = ask("rev-parse", "--verify", "--quiet", f"HEAD:{name}") == (ask("hash-object", "--", name) or "")
        if is_committed or set(existing.splitlines()) <= set(replacement.splitlines()):
            return
        if not self.is_disposable(name, existing):
            names = (f"{name}.orig{number or ''}" for number in count())
            self.backups.append(next(each for each in names if self.read(each) in (None, existing)))
            self._write(self.backups[-1], existing)

    def _write(self, name: str, text: str) -> None:
        path = self.repository.root / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode(errors="surrogateescape"))
        except OSError as error:
            raise KernelbotError(f"{path} cannot be written: {error.strerror}. Check it and its folder.") from error
