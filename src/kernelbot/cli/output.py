"""Where a command's data goes, and in which format."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from kernelbot.model.errors import KernelbotError
from kernelbot.model.result import Result
from kernelbot.report.formats import FORMATS, rendered, rendered_scan
from kernelbot.report.links import NO_LINKS, Links

if TYPE_CHECKING:
    from kernelbot.report.inventory import Inventory

Command = TypeVar("Command", bound=Callable[..., object])

_LARGE_INPUT = 20_000_000
_EXTENSIONS = {
    ".md": "markdown",
    ".markdown": "markdown",
    ".json": "json",
    ".csv": "csv",
    ".html": "html",
    ".htm": "html",
}


def output_options_for(formats: Sequence[str]) -> Callable[[Command], Command]:
    """Adds `--format` and `-o`, as the parameters `format: str | None` and `output: Path | None`."""
    format = click.option(
        "--format",
        type=click.Choice(formats, case_sensitive=False),
        help="By default a table, or what the extension of the output file implies.",
    )
    output = click.option(
        "-o",
        "--output",
        type=click.Path(dir_okay=False, readable=False, writable=True, allow_dash=True, path_type=Path),
        callback=_checked_output,
        help="Write to this file instead of standard output.",
    )
    return lambda command: format(output(command))


def output_options(command: Command) -> Command:
    return output_options_for(FORMATS)(command)


def _checked_output(_context: click.Context, _option: click.Parameter, output: Path | None) -> Path | None:
    # Found now, and not after a build of hours.
    if output and not output.parent.is_dir():
        raise click.BadParameter(f"the folder {output.parent} does not exist. Create it first.")
    return None if output == Path("-") else output


def chosen_format(format: str | None, output: Path | None, formats: Sequence[str] = FORMATS) -> str:
    chosen = format or _EXTENSIONS.get(output.suffix.lower() if output else "", "table")
    if chosen not in formats:
        raise click.UsageError(f"This command writes no {chosen.upper()}. Give --format one of: {', '.join(formats)}.")
    return chosen


def width() -> int:
    return min(shutil.get_terminal_size((100, 0)).columns, 120)


def refuse_to_overwrite(output: Path | None, inputs: Iterable[Path | None]) -> None:
    if output and output.is_file() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise KernelbotError(f"{output} is also an input, and would be lost. Give -o another file.")


def discard(output: Path | None) -> None:
    """Remove what an earlier run wrote, so that it cannot pass for the result of one that is cut short."""
    if output and output.is_file() and not output.is_symlink():
        with suppress(OSError):  # Writing will fail too, and say why.
            output.unlink()


def write_result(result: Result, format: str | None, output: Path | None, links: Links = NO_LINKS) -> None:
    format = chosen_format(format, output)
    write_as(format, rendered(result, format, width(), links), output)


def write_as(format: str, pieces: Iterable[bytes], output: Path | None) -> None:
    """A table keeps its colours only on a terminal."""
    if format == "table":
        _write_styled(b"".join(pieces).decode(), output)
    else:
        write(pieces, output)


def write_inventory(report: "Inventory", format: str, output: Path | None) -> None:
    write_as(format, [rendered_scan(report, format)], output)


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Counts the bytes of a large input on standard error, if that is a terminal, and then clears the line."""
    shown = ""

    def show(done: int, total: int) -> None:
        nonlocal shown
        line = f"{label}: {100 * done // max(total, 1)}% of {total / 1e6:,.0f} MB"
        if line != shown and total >= _LARGE_INPUT and sys.stderr.isatty():
            click.echo(f"\r{line}", err=True, nl=False)
            shown = line

    try:
        yield show
    finally:
        if shown:
            click.echo(f"\r{' ' * len(shown)}\r", err=True, nl=False)


def _write_styled(text: str, output: Path | None) -> None:
    in_colour = output is None and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    write([(text if in_colour else click.unstyle(text)).encode()], output)


def write(chunks: Iterable[bytes], output: Path | None) -> None:
    try:
        if output is None:
            _print(chunks)
        elif output.is_symlink() or (output.exists() and not output.is_file()):  # Such as /dev/stdout, or a pipe.
            with output.open("wb") as file:
                file.writelines(chunks)
        else:
            _replace(output, chunks)
    except BrokenPipeError:
        pass  # A reader such as `head` has seen enough. The exit code still gives the verdict.
    except OSError as error:
        where = output or "Standard output"
        raise KernelbotError(f"{where} cannot be written: {error.strerror}. Give -o another file.") from error


def _print(chunks: Iterable[bytes]) -> None:
    try:
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
    except OSError:
        # Otherwise Python would try again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _replace(output: Path, chunks: Iterable[bytes]) -> None:
    """Nobody sees the file half written."""
    partial = output.with_name(f".kernelbot-{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(chunks)
        partial.replace(output)
    finally:
        partial.unlink(missing_ok=True)
