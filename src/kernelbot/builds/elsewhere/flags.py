"""Which stabilizing option a project's own build is to get."""

from pathlib import Path
from typing import NamedTuple

from kernelbot.builds.probe import probe
from kernelbot.model.errors import BadSettings
from kernelbot.settings.schema import Settings


class Export(NamedTuple):
    option: str | None
    note: str  # For whoever reads the job's log.


def export_for(settings: Settings, folder: Path) -> Export:
    """An option that the linker lacks fails the link, so a tiny one is tried first. `setup` runs in `folder`."""
    option, is_required = settings.stabilize_option, settings.stabilize == "require"
    if settings.stabilize == "off":
        return Export(None, "`stabilize` is `off`, so the build gets no flag.")
    toolchain = probe(settings, folder)
    if toolchain.takes_option is False:
        refusal = f"{toolchain.compiler} does not take {option}"
        if is_required:
            raise BadSettings(
                f"{refusal}, and `stabilize` is `require`. Use a compiler that does, or set it to `auto`."
            )
        return Export(None, f"{refusal}, so the build gets no flag.")
    if not (toolchain.identity or is_required):
        problem = toolchain.problem or "Nothing names the build's compiler"
        raise BadSettings(
            f"{problem.removesuffix('.')}. A compiler that does not know {option} would fail at the link, so set "
            "`compiler` to one that runs here. With `stabilize` set to `require`, the flag is given untried."
        )
    return Export(option, f"The device links get {option}.")
