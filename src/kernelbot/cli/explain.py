"""`kernelbot explain`."""

import gc
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from kernelbot.cli.building import begin, build_options
from kernelbot.cli.diff import run_folders, runs_options, source_options
from kernelbot.cli.output import chosen_format, discard, output_options_for, refuse_to_overwrite, width, write_as
from kernelbot.cli.running import running, workflow_commands_stopped
from kernelbot.explain.builds import explain_change, explain_one, explain_two
from kernelbot.explain.choosing import Query
from kernelbot.explain.formats import FORMATS, rendered
from kernelbot.model.explanation import Explanation
from kernelbot.pipeline.diff import RunFolders
from kernelbot.pipeline.given import Given


@click.command()
@click.argument("name")
@click.argument("builds", metavar="[[BASE] HEAD]", nargs=-1, type=click.Path(readable=False, path_type=Path))
@click.option("--line", type=click.IntRange(1), metavar="N", help="Of several regions, the one nearest to this line.")
@click.option("--target", "targets", multiple=True, metavar="GFX", help="Only this target, such as gfx90a. Repeatable.")
@click.option("--top", type=click.IntRange(1), default=3, metavar="N", help="Explain the worst N. By default 3.")
@click.option("--base", metavar="REF", help="Build, and compare with the merge base of this branch or commit.")
@click.option("--head", metavar="REF", help="By default the working tree, with its uncommitted edits.")
@source_options
@runs_options
@build_options
@output_options_for(FORMATS)
def explain(
    name: str,
    builds: Sequence[Path],
    line: int | None,
    targets: Sequence[str],
    top: int,
    base_source: str | None,
    head_source: str | None,
    base_runs: Path | None,
    head_runs: Path | None,
    format: str | None,
    output: Path | None,
    **options: Any,
) -> None:
    """Say why a kernel costs what it does, and what to change.

    NAME is any part of the kernel's name or symbol, in which * is any text. Give one binary or folder to explain a
    build, or two to explain what changed. With --base and the flags of `compare`, kernelbot makes both builds itself,
    with the line tables that set the machine code against the source. Where there are runs, it plots their times.
    """
    query, format = Query(name, line, targets, top), chosen_format(format, output, FORMATS)
    if not name.strip():
        raise click.UsageError("NAME is empty. Give a part of the kernel's name, or '*' for the worst kernels.")
    if not builds and not options["base"]:
        raise click.UsageError("Give a binary after NAME, or two, or --base REF to build from the sources.")
    runs = run_folders(base_runs, head_runs)
    if runs and len(builds) != 2:
        raise click.UsageError("--base-runs and --head-runs go with two binaries. With --base, set --run.")
    if (base_source or head_source) and len(builds) != 2:
        raise click.UsageError("--base-source and --head-source go with two binaries.")
    with workflow_commands_stopped():
        if builds:
            _refuse_build_flags(options)
            explanation = _of_binaries(builds, (base_source, head_source), query, runs, output)
        else:
            request = begin(output, **options)
            with running() as progress:
                explanation = explain_change(request, query, progress)
        write_as(format, [rendered(explanation, format, width())], output)


def _refuse_build_flags(options: dict[str, Any]) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        if option.name in options and context.get_parameter_source(option.name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"{option.opts[0]} is for building from the sources. Leave it out, or the binaries.")


def _of_binaries(
    builds: Sequence[Path], sources: Sequence[str | None], query: Query, runs: RunFolders | None, output: Path | None
) -> Explanation:
    if len(builds) > 2:
        raise click.UsageError("Give one build or two. Several binaries of one build go as their folder.")
    gc.disable()  # As for a scan.
    refuse_to_overwrite(output, builds)
    discard(output)
    if len(builds) == 1:
        return explain_one(builds[0], query)
    base, head = map(Given, map(str, builds), sources)
    return explain_two(base, head, query, runs)
