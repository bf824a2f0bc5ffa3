"""`kernelbot render`."""

from pathlib import Path

import click

from kernelbot.cli.output import output_options, refuse_to_overwrite, write_result
from kernelbot.model import documents
from kernelbot.model.result import Result


@click.command()
@click.argument("result", type=click.Path(readable=False, path_type=Path))
@output_options
def render(result: Path, format: str | None, output: Path | None) -> None:
    """Show a saved result in another format.

    RESULT is the JSON that `diff` or `compare` wrote. Exits 0 whatever its verdict.
    """
    refuse_to_overwrite(output, [result])
    write_result(documents.load(result, Result), format, output)
