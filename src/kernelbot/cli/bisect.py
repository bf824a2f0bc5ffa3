"""`kernelbot bisect`."""

import sys
from pathlib import Path
from typing import Any

import click

from kernelbot.bisect import command
from kernelbot.bisect.formats import FORMATS, rendered
from kernelbot.cli.building import begin, build_options
from kernelbot.cli.output import chosen_format, output_options_for, width, write_as
from kernelbot.cli.running import running, workflow_commands_stopped
from kernelbot.model.result import EXIT_CODES


@click.command()
@click.option("--good", required=True, metavar="REF", help="A commit that passes. The others are compared with it.")
@click.option("--bad", default="HEAD", metavar="REF", help="A later commit that fails. By default HEAD.")
@click.option(
    "--name", metavar="TEXT", help="Only kernels whose name or symbol holds this text, in which * is any text."
)
@build_options
@output_options_for(FORMATS)
def bisect(good: str, bad: str, name: str | None, format: str | None, output: Path | None, **options: Any) -> None:
    """Find the first commit at which the policy fails.

    Commits are built in checkouts of kernelbot's own, and those that do not build are stepped over. After Ctrl-C, the
    same command goes on where it was. Exits 0 if it found the commit, 1 if it could only narrow the failure to a range,
    and 2 for an error or where nothing fails.
    """
    format = chosen_format(format, output, FORMATS)
    if name is not None and not name.strip():
        raise click.UsageError("--name is empty. Give a part of a kernel's name, or leave it out for all kernels.")
    request = begin(output, base=good, head=bad, **options)
    with workflow_commands_stopped():
        with running("Run the same command to go on from here." if request.cache else "") as progress:
            bisection = command.bisect(request, name, progress)
        write_as(format, rendered(bisection, format, width()), output)
    sys.exit(0 if bisection.commit else EXIT_CODES["fail" if bisection.saw_a_failure else "error"])
