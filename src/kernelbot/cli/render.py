"""`kernelbot render`."""

from pathlib import Path

import click

from kernelbot.bisect import formats
from kernelbot.cli.output import chosen_format, output_options, refuse_to_overwrite, width, write_as, write_result
from kernelbot.model import documents
from kernelbot.model.errors import BadInput
from kernelbot.model.result import Result


@click.command()
@click.argument("result", type=click.Path(readable=False, path_type=Path))
@output_options
def render(result: Path, format: str | None, output: Path | None) -> None:
    """Show a saved result in another format.

    RESULT is the JSON that `diff`, `compare` or `bisect` wrote. Exits 0 whatever its verdict.
    """
    refuse_to_overwrite(output, [result])
    document = documents.decode_report(_read(result), str(result))
    if isinstance(document, Result):
        write_result(document, format, output)
    else:
        format = chosen_format(format, output, formats.FORMATS)
        write_as(format, formats.rendered(document, format, width()), output)


def _read(path: Path) -> bytes:
    try:
        documents.refuse_size(path.stat().st_size, str(path))
        with path.open("rb") as file:
            return file.read() if path.is_file() else file.read(documents.MAX_BYTES + 1)  # A pipe has no size.
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}. Check the path.") from error
