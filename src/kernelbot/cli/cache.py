"""`kernelbot cache`."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

import click

from kernelbot.builds import cache_usage, log_folder
from kernelbot.builds.cache import default_folder
from kernelbot.builds.cache_usage import CacheKind, CacheUsage
from kernelbot.model.errors import KernelbotError
from kernelbot.model.text import counted, plain


@click.command()
@click.argument("kinds", metavar="[KIND]...", nargs=-1, type=click.Choice(get_args(CacheKind)))
@click.option("--clear", is_flag=True, help="Remove them. A later run builds again what it needs.")
@click.option("--cache-dir", metavar="DIR", help="By default $XDG_CACHE_HOME/kernelbot.")
def cache(kinds: Sequence[CacheKind], clear: bool, cache_dir: str | None) -> None:
    """List or clear what kernelbot keeps between runs.

    KIND is baselines, heads, commits, code, trees, objects, checkouts or logs. By default it is all of them.
    """
    folder = Path(cache_dir) if cache_dir else default_folder()
    if cache_dir and not folder.is_dir():
        raise KernelbotError(f"{folder} is not a folder. Give --cache-dir the one that the runs were given.")
    chosen = [usage for usage in cache_usage.cache_usage(folder) if usage.kind in kinds or not kinds]
    for line in _cleared(chosen) if clear else _listed(chosen, folder):
        click.echo(plain(line))


def _listed(chosen: Sequence[CacheUsage], folder: Path) -> Iterator[str]:
    row = "{:<9}  {:>7}  {:>10}  {:>10}  {}".format
    yield row("Kind", "Entries", "Size", "Bound", "What")
    for usage in chosen:
        bound = _amount(usage.bound) if usage.bound else ""
        yield row(usage.kind, f"{len(usage.entries):,}", _amount(usage.size), bound, usage.about)
    for checkout in (entry for usage in chosen if usage.kind == "checkouts" for entry in usage.entries):
        used = time.strftime(", used %Y-%m-%d %H:%M", time.localtime(checkout.used)) if checkout.used else ""
        yield from (
            "",
            f"Checkout of {checkout.about}",
            f"  {checkout.path.resolve()} ({_amount(checkout.size)}{used})",
        )
    yield from ("", f"Cache: {folder}", f"Logs:  {log_folder.default_folder()}")


def _cleared(chosen: Sequence[CacheUsage]) -> Iterator[str]:
    if not any(usage.entries for usage in chosen):
        yield "There was nothing to remove."
    for usage in chosen:
        removed = cache_usage.clear(usage)
        if removed.entries:
            yield f"Removed {usage.kind}: {counted(len(removed.entries), 'entry', 'entries')}, {_amount(removed.size)}."
        if left := len(usage.entries) - len(removed.entries):
            yield f"Left {usage.kind}: {counted(left, 'entry', 'entries')} in use."


def _amount(size: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size >> shift:
            return f"{size / (1 << shift):,.1f} {unit}"
    return f"{size} B"
