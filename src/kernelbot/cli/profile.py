"""`kernelbot profile`."""

from collections.abc import Sequence
from pathlib import Path

import click

from kernelbot.cli.output import refuse_to_overwrite, write
from kernelbot.model.text import counted, plain
from kernelbot.timing import profiles


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(readable=False, path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, readable=False, writable=True, allow_dash=True, path_type=Path),
    help="Write to this file instead of standard output.",
)
def profile(paths: Sequence[Path], output: Path | None) -> None:
    """Reduce rocprofv3's output to a small file to commit.

    Each PATH is a database, a kernel_trace.csv or a kernel_stats.csv from `rocprofv3 --kernel-trace`, or a folder that
    holds one for each rank. The output is CSV, with each kernel's time over all ranks. Name it as `profile` in the
    settings.
    """
    output = None if output == Path("-") else output
    files = profiles.files_at(paths)
    refuse_to_overwrite(output, files)
    durations = profiles.durations(files, ", ".join(map(str, paths)))
    write([profiles.written(durations)], output)
    if output:
        summary = f"{counted(len(durations), 'kernel')} from {counted(len(files), 'file')}"
        click.echo(f"Wrote {plain(str(output))}: {summary}.", err=True)
