"""`kernelbot render`."""

from pathlib import Path

import click

from kernelbot.cli.output import chosen_format, output_options, refuse_to_overwrite, width, write_as, write_result
from kernelbot.model import documents
from kernelbot.model.result import Result
from kernelbot.report import bisection


@click.command()
@click.argument("result", type=click.Path(readable=False, path_type=Path))
@output_options
def render(result: Path, format: str | None, output: Path | None) -> None:
    """Show a saved result in another format.

    RESULT is the JSON that `diff`, `compare` or `bisect` wrote. Exits 0 whatever its verdict.
    """
    refuse_to_overwrite(output, [result])
    document = documents.load_report(result)
    if isinstance(document, Result):
        write_result(document, format, output)
    else:
        format = chosen_format(format, output, bisection.FORMATS)
        write_as(format, bisection.rendered(document, format, width()), output)
