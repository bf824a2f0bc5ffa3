"""`kernelbot cache`."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

import click

from kernelbot.builds import cache_usage, log_folder
from kernelbot.builds.cache import default_folder
from kernelbot.builds.cache_usage import Holding, Kind
from kernelbot.model.errors import KernelbotError
from kernelbot.model.text import counted, plain


@click.command()
@click.argument("kinds", metavar="[KIND]...", nargs=-1, type=click.Choice(get_args(Kind)))
@click.option("--clear", is_flag=True, help="Remove them. A later run builds again what it needs.")
@click.option("--cache-dir", metavar="DIR", help="By default $XDG_CACHE_HOME/kernelbot.")
def cache(kinds: Sequence[Kind], clear: bool, cache_dir: str | None) -> None:
    """List or clear what kernelbot keeps between runs.

    KIND is baselines, heads, commits, code, checkouts or logs. By default it is all of them.
    """
    folder = Path(cache_dir) if cache_dir else default_folder()
    if cache_dir and not folder.is_dir():
        raise KernelbotError(f"{folder} is not a folder. Give --cache-dir the one that the runs were given.")
    chosen = [holding for holding in cache_usage.holdings(folder) if holding.kind in kinds or not kinds]
    for line in _cleared(chosen) if clear else _listed(chosen, folder):
        click.echo(plain(line))


def _listed(chosen: Sequence[Holding], folder: Path) -> Iterator[str]:
    row = "{:<9}  {:>7}  {:>10}  {:>10}  {}".format
    yield row("Kind", "Entries", "Size", "Bound", "What")
    for holding in chosen:
        bound = _amount(holding.bound) if holding.bound else ""
        yield row(holding.kind, f"{len(holding.items):,}", _amount(holding.size), bound, holding.about)
    for checkout in (item for holding in chosen if holding.kind == "checkouts" for item in holding.items):
        used = time.strftime(", used %Y-%m-%d %H:%M", time.localtime(checkout.used)) if checkout.used else ""
        yield from (
            "",
            f"Checkout of {checkout.about}",
            f"  {checkout.path.resolve()} ({_amount(checkout.size)}{used})",
        )
    yield from ("", f"Cache: {folder}", f"Logs:  {log_folder.default_folder()}")


def _cleared(chosen: Sequence[Holding]) -> Iterator[str]:
    if not any(holding.items for holding in chosen):
        yield "There was nothing to remove."
    for holding in chosen:
        removed = cache_usage.clear(holding)
        if removed.items:
            yield f"Removed {holding.kind}: {counted(len(removed.items), 'entry', 'entries')}, {_amount(removed.size)}."
        if left := len(holding.items) - len(removed.items):
            yield f"Left {holding.kind}: {counted(left, 'entry', 'entries')} in use."


def _amount(size: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size >> shift:
            return f"{size / (1 << shift):,.1f} {unit}"
    return f"{size} B"
