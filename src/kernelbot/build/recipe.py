"""How one side is built."""

from typing import Literal, NamedTuple

from kernelbot.model.settings import Settings

SideName = Literal["base", "head"]


class Recipe(NamedTuple):
    side: SideName
    commit: str
    tree: str
    settings: Settings  # The gate's, with this side's own commands.
    own_binaries: tuple[str, ...]  # Where this side's file says that its binaries are.
