"""`kernelbot diff`."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

import click

from kernelbot.cli.output import chosen_format, discard, output_options, progress, refuse_to_overwrite, write_result
from kernelbot.model.errors import BadInput, BadSettings
from kernelbot.model.result import EXIT_CODES
from kernelbot.pipeline import diff as pipeline
from kernelbot.pipeline import gate
from kernelbot.settings.schema import SETTINGS_FILE

_PATH = click.Path(readable=False, path_type=Path)

_Command = TypeVar("_Command", bound=Callable[..., None])


def runs_options(command: _Command) -> _Command:
    for side, whose in (("head", "head's"), ("base", "the base's")):
        text = f"The traces of {whose} runs, with a subfolder for each run, to compare the kernels' times."
        command = click.option(f"--{side}-runs", type=_PATH, metavar="DIR", help=text)(command)
    return command


def source_options(command: _Command) -> _Command:
    for side, whose in (("head", "head"), ("base", "the base")):
        text = f"The sources that {whose} was built from. By default the git checkout that it lies in."
        command = click.option(f"--{side}-source", type=click.Path(readable=False), metavar="DIR", help=text)(command)
    return command


def run_folders(base: Path | None, head: Path | None) -> pipeline.RunFolders | None:
    if bool(base) != bool(head):
        raise click.UsageError("Pass both --base-runs and --head-runs, or neither.")
    return (base, head) if base and head else None


@click.command()
@click.argument("base", type=click.Path(readable=False))
@click.argument("head", type=click.Path(readable=False))
@click.option("--config", type=_PATH, metavar="FILE", help=f"The policy. By default the repository's {SETTINGS_FILE}.")
@click.option("--profile", type=_PATH, metavar="PATH", help="A file or folder from rocprofv3, to rank by GPU time.")
@source_options
@runs_options
@output_options
def diff(
    base: str,
    head: str,
    config: Path | None,
    profile: Path | None,
    base_source: str | None,
    head_source: str | None,
    base_runs: Path | None,
    head_runs: Path | None,
    format: str | None,
    output: Path | None,
) -> None:
    """Compare the kernels of two builds.

    BASE and HEAD are each a binary, a folder or a saved scan. Where they lie in two git checkouts, the report names
    the files, edits and arrays behind a change. Exits 0 for pass or warn, 1 for fail, 2 for an error.
    """
    runs = run_folders(base_runs, head_runs)
    config = config or gate.settings_file_above(Path.cwd())
    refuse_to_overwrite(
        output, [Path(base), Path(head), config, profile, *_traces_at(output, [profile, *(runs or ())])]
    )
    try:
        settings = gate.settings_in(config)
    except BadSettings:
        discard(output)
        raise
    profile = profile or gate.profile_named_by(config, settings)
    refuse_to_overwrite(output, [profile, *_traces_at(output, [profile])])
    discard(output)

    sources = base_source, head_source
    result = pipeline.of_paths(base, head, gate.on_disk(settings, profile), config, progress, runs, sources)
    problems = pipeline.problems(result)
    if output or not problems or chosen_format(format, output) == "json":
        write_result(result, format, output)
    if problems:
        raise BadInput("\nkernelbot: ".join(problems))
    sys.exit(EXIT_CODES[result.verdict])


def _traces_at(output: Path | None, folders: Iterable[Path | None]) -> list[Path]:
    """The output, if it is a file that one of the folders would be read for."""
    if output is None or output.suffix not in (".db", ".csv") or not output.exists():
        return []
    return [output for folder in folders if folder and output.resolve().is_relative_to(folder.resolve())]
