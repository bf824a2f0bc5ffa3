"""`kernelbot scan`."""

from collections.abc import Sequence
from pathlib import Path

import click

from kernelbot.binary.scan import scan as read
from kernelbot.cli.output import chosen_format, output_options, progress, refuse_to_overwrite, write, write_inventory
from kernelbot.model import selection
from kernelbot.model.errors import KernelbotError, NoKernels
from kernelbot.model.snapshot import Kernel, Snapshot
from kernelbot.model.text import plain
from kernelbot.report import inventory as ranking
from kernelbot.report.inventory import HTML_ROWS, USUAL_ROWS, inventory
from kernelbot.report.records import as_json, kernels_csv


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(readable=False, path_type=Path))
@click.option(
    "--top",
    type=click.IntRange(0),
    metavar="N",
    help=f"List the worst N, or all with 0. By default {USUAL_ROWS} in a table, {HTML_ROWS:,} in HTML, "
    "and all in JSON and CSV.",
)
@click.option(
    "--sort",
    type=click.Choice(ranking.SORTS, case_sensitive=False),
    metavar="FIGURE",
    help=f"Rank by one of: {', '.join(ranking.SORTS)}. The default, worst, weighs lost waves, scratch and stack.",
)
@click.option("--target", "targets", multiple=True, metavar="GFX", help="Only this target, such as gfx90a. Repeatable.")
@click.option(
    "--name", metavar="TEXT", help="Only kernels whose name or symbol holds this text, in which * is any text."
)
@output_options
def scan(
    paths: Sequence[Path],
    top: int | None,
    sort: str | None,
    targets: Sequence[str],
    name: str | None,
    format: str | None,
    output: Path | None,
) -> None:
    """Rank the kernels of binaries, worst first.

    Each PATH is a binary, a folder or a saved scan. With --format json the output is a saved scan, which `diff` takes
    in place of the binaries.
    """
    refuse_to_overwrite(output, paths)
    format = chosen_format(format, output)
    with progress("Reading") as show:
        snapshot = read(paths, progress=show, fingerprints=format == "json")
    if not snapshot.kernels:
        raise NoKernels(paths)
    kernels = _selected(snapshot, targets, name)
    if format not in ("json", "csv"):
        write_inventory(inventory(kernels, sort or "worst", top, paths), format, output)
        return
    if sort or top:
        kernels = ranking.worst_records(kernels, sort or "worst", top or 0)
    write(as_json(ranking.part_of(snapshot, kernels)) if format == "json" else kernels_csv(kernels), output)


def _selected(snapshot: Snapshot, targets: Sequence[str], name: str | None) -> list[Kernel]:
    on_target = ranking.on_targets(snapshot.kernels, targets) if targets else snapshot.kernels
    if not on_target:
        present = plain(", ".join(sorted({kernel.target for kernel in snapshot.kernels})), 1000)
        raise KernelbotError(f"no kernel is built for {plain(', '.join(targets))}. Give --target one of: {present}.")
    named = selection.named(on_target, name) if name else on_target
    if not named:
        raise KernelbotError(f"no kernel's name holds `{plain(name or '')}`. Give --name a shorter part of the name.")
    return named
