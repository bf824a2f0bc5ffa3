"""The drivers of flang and clang edit their own command lines by a variable, under any build system or wrapper."""

import shlex
from collections.abc import Iterable, Sequence

_VARIABLES = ("FCC_OVERRIDE_OPTIONS", "CCC_OVERRIDE_OPTIONS")


def prepending(flags: Sequence[str]) -> list[str]:
    """The edits that put flags first on the command line, so that the project's own values win."""
    return [f"^{flag}" for flag in reversed(["-Qunused-arguments", *flags])]


# Flang lets any level beat a bare `-g`, wherever it stands, so that is spelt as the level that it means.
LINE_TABLES = ("s/^-g$/-g2/", "x-g0", *prepending(["-gline-tables-only"]))


def exports(edits: Iterable[str]) -> str:
    """Shell lines that add the edits to whatever the user's environment and `setup` have set."""
    quoted = shlex.quote(" ".join(edits))
    # A leading `#` silences the driver.
    return "\n".join(f'{name}=${{{name}-}}; export {name}="#${{{name}#\\#}} "{quoted}' for name in _VARIABLES)
