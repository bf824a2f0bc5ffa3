"""How one side is built."""

from typing import Literal, NamedTuple

from kernelbot.model.settings import Settings

SideName = Literal["base", "head"]

Treatment = Literal["flagged", "withheld", "off"]
"""What is done with the stabilizing option. It is withheld from both sides when either's compiler refuses it."""

Take = Literal["first", "completing", "refreshing", "confirming"]
"""Why a side is measured. Only the first take may come from the cache.

A cached base is built again to complete it where it lacks kernels that head has, and to refresh it where kernels moved
that the change does not reach. `confirm` builds both sides again.
"""


class Recipe(NamedTuple):
    side: SideName
    commit: str
    tree: str
    settings: Settings  # The gate's, with this side's own commands.
    own_binaries: tuple[str, ...]  # Where this side's file says that its binaries are.
    treatment: Treatment = "flagged"
    take: Take = "first"
    line_tables: bool = False  # For `explain`. Such a build never gates.

    @property
    def manner(self) -> str:
        flag = "with the stabilizing flag" if self.treatment == "flagged" else "without the stabilizing flag"
        return f"{flag}, and with line tables" if self.line_tables else flag
