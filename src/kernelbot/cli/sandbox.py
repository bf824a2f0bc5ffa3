"""`kernelbot sandbox`, which the action and the service run in a container or a child process."""

from pathlib import Path

import click

from kernelbot.cli.running import running
from kernelbot.pipeline.sandbox import protocol


@click.command(hidden=True)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def sandbox(folder: Path) -> None:
    """Carry out FOLDER/request.json, and write reply.json beside it. Not for use by hand."""
    with running() as progress:
        protocol.answer(folder, progress)
