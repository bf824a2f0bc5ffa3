"""The kernels of a branch as it stands: those of its latest snapshot, and those that are gone."""

from typing import NamedTuple

from sqlalchemy.orm import Session

from kernelbot.model.shortening import short_names
from kernelbot.model.snapshot import Kernel
from kernelbot.model.text import plain
from kernelbot.service.history import timeline
from kernelbot.service.history.timeline import Removal
from kernelbot.service.web.branch import Branch
from kernelbot.service.web.naming import Names, names_of


class Latest(NamedTuple):
    kernels: dict[int, Kernel]  # By track.
    removed: list[Removal]  # The latest first.
    names: Names

    @classmethod
    def of(cls, session: Session, repository_id: int, branch: Branch) -> "Latest":
        kernels = timeline.contents(session, branch.line[-1]).kernels()
        removed = timeline.removed(session, repository_id, branch.key, kernels.keys())
        # A commit may have been recorded since the branch was read.
        known = {entry.commit for entry in branch.line}
        removed = [each for each in removed if each.commit in known]
        return cls(kernels, removed, names_of([*kernels.values(), *(each.kernel for each in removed)]))

    def name(self, kernel: Kernel) -> str:
        """Also for a kernel of the past, whose symbol may be no other's."""
        return self.names.short.get(kernel.symbol) or plain(short_names([kernel.symbol])[kernel.symbol])
