"""`kernelbot diff`."""

import sys
from pathlib import Path

import click

from kernelbot.cli.output import chosen_format, discard, output_options, progress, refuse_to_overwrite, write_result
from kernelbot.model.errors import BadInput, BadSettings
from kernelbot.model.result import EXIT_CODES
from kernelbot.pipeline import diff as pipeline
from kernelbot.pipeline.gating import gate
from kernelbot.settings import file
from kernelbot.settings.schema import SETTINGS_FILE, Settings

_PATH = click.Path(readable=False, path_type=Path)


@click.command()
@click.argument("base", type=click.Path(readable=False))
@click.argument("head", type=click.Path(readable=False))
@click.option("--config", type=_PATH, metavar="FILE", help=f"The policy. By default the repository's {SETTINGS_FILE}.")
@click.option("--profile", type=_PATH, metavar="PATH", help="A file or folder from rocprofv3, to rank by GPU time.")
@output_options
def diff(
    base: str, head: str, config: Path | None, profile: Path | None, format: str | None, output: Path | None
) -> None:
    """Compare the kernels of two builds.

    BASE and HEAD are each a binary, a folder or a saved scan. Exits 0 for pass or warn, 1 for fail, 2 for an error.
    """
    config = config or gate.settings_file_above(Path.cwd())
    refuse_to_overwrite(output, [Path(base), Path(head), config, profile])
    try:
        settings = file.load(config) if config else Settings()
    except BadSettings:
        discard(output)
        raise
    profile = profile or gate.profile_named_by(config, settings)
    refuse_to_overwrite(output, [profile])
    discard(output)

    result = pipeline.of_paths(base, head, gate.on_disk(settings, profile), config, progress)
    problems = pipeline.problems(result)
    if output or not problems or chosen_format(format, output) == "json":
        write_result(result, format, output)
    if problems:
        raise BadInput("\nkernelbot: ".join(problems))
    sys.exit(EXIT_CODES[result.verdict])
