"""`kernelbot baseline`, which the action runs while the cache is still writable."""

import sys
from pathlib import Path
from typing import Any

import click

from kernelbot.cli.compare import build_options, request_from, running, workflow_commands_stopped
from kernelbot.cli.output import write
from kernelbot.model import documents
from kernelbot.model.result import EXIT_CODES
from kernelbot.pipeline import compare as building


@click.command(hidden=True)
@build_options
@click.option("--promote", is_flag=True, help="The base is on the default branch, so a head with its tree may serve.")
@click.option("--scan", type=click.Path(dir_okay=False, path_type=Path), help="Write the base here as a saved scan.")
def baseline(promote: bool, scan: Path | None, **options: Any) -> None:
    """Build the base alone and store it in the cache."""
    request = request_from(**options)
    with workflow_commands_stopped(), running() as progress:
        outcome = building.baseline(request, progress, promote=promote)
        if outcome and outcome.failure:
            for line in (f"No baseline was stored: {outcome.failure.summary}.", *outcome.failure.log):
                progress.note(line)
            # With a handover, `compare` follows and reports the failure.
            sys.exit(0 if request.handover else EXIT_CODES["error"])
    if outcome and scan:
        write([documents.encode(outcome.snapshot)], scan)
