"""What the action's steps hand on to each other, in a folder of the runner's that no container sees."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from kernelbot.action.commits import Commits
from kernelbot.action.inputs import Inputs
from kernelbot.github.target import RESULT_FILE
from kernelbot.model.errors import message_of


class Brief(Struct, frozen=True):
    inputs: Inputs
    source: str  # The action's own folder.
    variables: tuple[str, ...]  # The names that the workflow's `env:` sets.
    commits: Commits | None = None


@dataclass(frozen=True)
class Handoff:
    folder: Path

    @property
    def repository(self) -> Path:
        return self.folder / "repository"

    @property
    def result(self) -> Path:
        return self.folder / RESULT_FILE

    @property
    def scan(self) -> Path:
        """The baseline that a push stored."""
        return self.folder / "scan.json"

    @property
    def flags(self) -> Path:
        """It holds the stabilizing option that is to be exported, or nothing."""
        return self.folder / "flags"

    def save(self, brief: Brief) -> None:
        (self.folder / "brief.json").write_bytes(msgspec.json.encode(brief))

    def brief(self) -> Brief:
        return msgspec.json.decode((self.folder / "brief.json").read_bytes(), type=Brief)

    def leave_credentials(self, credentials: Mapping[str, str]) -> None:
        (self.folder / "credentials.json").write_bytes(msgspec.json.encode(credentials))

    def take_credentials(self) -> dict[str, str]:
        """Without a container, the build could read their file."""
        file = self.folder / "credentials.json"
        credentials = msgspec.json.decode(file.read_bytes(), type=dict[str, str])
        file.unlink()
        return credentials

    def problem(self) -> str | None:
        """The error that stopped an earlier step."""
        note = self.folder / "problem"
        return note.read_text(encoding="utf-8") if note.exists() else None

    def why_no_result(self) -> str:
        cut_short = "The job was cancelled, ran out of time or was killed before the comparison ended. Run it again."
        return self.problem() or cut_short

    @contextmanager
    def noting_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            (self.folder / "problem").write_text(message_of(error), encoding="utf-8", errors="replace")
            raise


def set_outputs(environ: Mapping[str, str], **outputs: object) -> None:
    with Path(environ["GITHUB_OUTPUT"]).open("a", encoding="utf-8") as file:
        file.writelines(f"{name}={value}\n" for name, value in outputs.items())
