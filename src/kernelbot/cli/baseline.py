"""`kernelbot baseline`, which the action runs while the cache is still writable."""

import sys
from typing import Any

import click

from kernelbot.build import compare as building
from kernelbot.cli.compare import build_options, request_from, running, workflow_commands_stopped
from kernelbot.model.result import EXIT_CODES


@click.command(hidden=True)
@build_options
@click.option("--promote", is_flag=True, help="The base is on the default branch, so a head with its tree may serve.")
def baseline(promote: bool, **options: Any) -> None:
    """Build the base alone and store it in the cache."""
    request = request_from(**options)
    with workflow_commands_stopped(), running() as progress:
        if failure := building.baseline(request, progress, promote=promote):
            for line in (f"No baseline was stored: {failure.summary}.", *failure.log):
                progress.note(line)
    # With a handover, `compare` follows and reports the failure.
    sys.exit(EXIT_CODES["error"] if failure and not request.handover else 0)
