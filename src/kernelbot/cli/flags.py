"""`kernelbot flags`."""

from pathlib import Path
from typing import get_args

import click

from kernelbot.builds import stabilize
from kernelbot.builds.elsewhere.flags import export_for
from kernelbot.model.text import plain
from kernelbot.pipeline import gate
from kernelbot.settings.file import override
from kernelbot.settings.schema import SETTINGS_FILE, StabilizeMode


@click.command()
@click.option("--compiler", metavar="COMMAND", help="The GPU compiler that the build uses, such as amdflang.")
@click.option("--stabilize", type=click.Choice(get_args(StabilizeMode)), help="With require, no compiler is needed.")
@click.option("--stabilize-option", metavar="OPTION", help="The LLVM option that the device links get.")
@click.option(
    "--config",
    type=click.Path(readable=False, path_type=Path),
    metavar="FILE",
    help=f"The settings. By default the repository's {SETTINGS_FILE}.",
)
@click.option("--link", is_flag=True, help="Print only the words for a link line.")
def flags(config: Path | None, link: bool, **overrides: str | None) -> None:
    """Print shell lines that give your own build the stabilizing flag.

    Run `eval "$(kernelbot flags)"` before the build. Flang and clang then take the flag under any build system, and
    `diff` can tell that it arrived. A compiler that does not know the flag gets none.
    """
    file = config or gate.settings_file_above(Path.cwd())
    option, note = export_for(override(gate.settings_in(file), overrides), file.parent if file else Path.cwd())
    click.echo(plain(note), err=True)
    click.echo(" ".join(stabilize.link_flags(option) if option else ()) if link else stabilize.exports(option))
