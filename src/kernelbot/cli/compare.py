"""`kernelbot compare`."""

import sys
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from kernelbot.builds.log_folder import log_folder
from kernelbot.cli.building import begin, build_options
from kernelbot.cli.output import output_options, write_result
from kernelbot.cli.running import running, workflow_commands_stopped
from kernelbot.model.result import EXIT_CODES
from kernelbot.pipeline import compare as pipeline
from kernelbot.report import links


@click.command()
@click.option("--base", required=True, metavar="REF", help="Compare with the merge base of this branch or commit.")
@click.option("--head", metavar="REF", help="By default the working tree, with its uncommitted edits.")
@build_options
@output_options
def compare(format: str | None, output: Path | None, **options: Any) -> None:
    """Build a change and its base, and compare their kernels.

    Both are built in checkouts of kernelbot's own. Flags override .kernelbot.toml.
    Exits 0 for pass or warn, 1 for fail, 2 for an error.
    """
    request = begin(output, **options)
    logs = log_folder(request.logs, afresh=False)
    with workflow_commands_stopped():
        with running() as progress:
            result = pipeline.compare(replace(request, logs=logs), progress)
        write_result(result, format, output, links.to_logs(logs, output))
    sys.exit(EXIT_CODES[result.verdict])
