"""`kernelbot compare`."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, get_args

import click
from rich.console import Console
from rich.live import Live
from rich.text import Text

from kernelbot.build import cache
from kernelbot.build.progress import Progress
from kernelbot.build.shell import signals
from kernelbot.cli.output import Command, discard, output_options, refuse_to_overwrite, write_result
from kernelbot.model.result import EXIT_CODES
from kernelbot.model.settings import DEFAULT_STABILIZE_OPTION, SETTINGS_FILE, StabilizeMode
from kernelbot.model.text import plain
from kernelbot.pipeline import compare as building
from kernelbot.pipeline.plan import Request

_INTERRUPTED = 130

_OPTIONS = (
    click.option("--base", required=True, metavar="REF", help="Compare with the merge base of this branch or commit."),
    click.option("--head", metavar="REF", help="By default the working tree, with its uncommitted edits."),
    click.option("--build", metavar="CMD", help="The build command, run by bash at the top of each checkout."),
    click.option("--binaries", metavar="GLOB", multiple=True, help="What the build makes. May be repeated."),
    click.option("--setup", metavar="CMD", help="Runs first in the build's shell, such as `module load rocm`."),
    click.option("--prepare", metavar="CMD", help="Runs before the build and outside the launcher."),
    click.option("--compiler", metavar="CMD", help="The GPU compiler that the build uses, such as amdflang."),
    click.option("--paths", metavar="GLOB", multiple=True, help="Build only if one of these changed. May be repeated."),
    click.option("--stabilize", metavar="|".join(get_args(StabilizeMode)), help="Use the flag. By default auto."),
    click.option("--stabilize-option", metavar="OPTION", help=f"By default {DEFAULT_STABILIZE_OPTION}."),
    click.option("--confirm/--no-confirm", default=None, help="Build both sides again if a kernel regressed."),
    click.option("--profile", metavar="CSV", help="Kernel statistics from rocprofv3, to rank by GPU time."),
    click.option("--launcher", metavar="CMD", help="Wraps each build, such as `srun -A project`."),
    click.option("--parallel/--no-parallel", default=None, help="Build both sides at once."),
    click.option("--work-dir", metavar="DIR", help="Where the checkouts go. By default the temporary folder."),
    click.option("--timeout", metavar="TIME", help="The limit for each build, such as 90m. By default 6h."),
    click.option(
        "--config", metavar="FILE", help=f"Settings for both sides, instead of each commit's {SETTINGS_FILE}."
    ),
    click.option("--cache-dir", metavar="DIR", help="By default $XDG_CACHE_HOME/kernelbot."),
    click.option("--no-cache", is_flag=True, help="Neither read nor write the cache."),
    click.option("--logs", metavar="DIR", help="Keep base.log and head.log here. By default under $XDG_STATE_HOME."),
    click.option("--exact-base", is_flag=True, hidden=True),
    click.option("--gate", hidden=True),
    click.option("--handover", hidden=True),
    click.option("--store-base", is_flag=True, hidden=True),
)


def build_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@click.command()
@build_options
@output_options
def compare(format: str | None, output: Path | None, **options: Any) -> None:
    """Build a change and its base, and compare their kernels.

    Both are built in checkouts of kernelbot's own. Flags override .kernelbot.toml.
    Exits 0 for pass or warn, 1 for fail, 2 for an error.
    """
    request = request_from(**options)
    refuse_to_overwrite(output, [request.config, _path(options["profile"])])
    discard(output)
    with workflow_commands_stopped():
        with running() as progress:
            result = building.compare(request, progress)
        write_result(result, format, output)
    sys.exit(EXIT_CODES[result.verdict])


def request_from(
    base: str,
    head: str | None,
    config: str | None,
    cache_dir: str | None,
    no_cache: bool,
    logs: str | None,
    exact_base: bool,
    gate: str | None,
    handover: str | None,
    store_base: bool,
    **overrides: object,
) -> Request:
    return Request(
        repository=Path.cwd(),
        base=base,
        head=head or None,
        overrides=overrides,
        config=_path(config),
        exact_base=exact_base,
        gate=gate or None,
        cache=None if no_cache else _path(cache_dir) or cache.default_folder(),
        handover=_path(handover),
        store_base=store_base or not handover,
        logs=_path(logs),
    )


def _path(text: str | None) -> Path | None:
    return Path(text) if text else None


class _StandardError(Progress):
    """A line for each step, and on a terminal a live line for each running build."""

    def __init__(self) -> None:
        self._running: dict[str, str] = {}
        self.live = Live(console=Console(stderr=True), transient=True, auto_refresh=False)

    def note(self, message: str) -> None:
        with suppress(OSError):  # A build of hours outlasts a closed terminal under `nohup`.
            if self.live.is_started:
                self.live.console.print(Text(plain(message)), soft_wrap=True)
            else:  # On a closed pipe, rich would exit with the code of `fail`.
                click.echo(plain(message), err=True)

    def status(self, side: str, text: str | None) -> None:
        if text is None:
            self._running.pop(side, None)
        else:
            self._running[side] = f"{side}  {plain(text, 200)}"
        lines = "\n".join(sorted(self._running.copy().values()))
        with suppress(OSError):
            self.live.update(Text(lines, style="dim", no_wrap=True, overflow="ellipsis"), refresh=self.live.is_started)


@contextmanager
def running() -> Iterator[Progress]:
    """Shows progress, and lets SIGTERM and SIGHUP clean up as Ctrl-C does."""
    signals.interrupt_once()
    progress = _StandardError()
    try:
        if sys.stderr.isatty():
            progress.live.start()
        yield progress
    except KeyboardInterrupt:
        progress.note("Interrupted. The builds were ended and their checkouts removed.")
        sys.exit(_INTERRUPTED)
    finally:
        with suppress(OSError):
            progress.live.stop()


@contextmanager
def workflow_commands_stopped() -> Iterator[None]:
    """A result quotes the build's log, and GitHub's runner obeys commands that it finds in a step's output."""
    if not os.environ.get("GITHUB_ACTIONS"):
        yield
        return
    token = secrets.token_hex(16)
    click.echo(f"::stop-commands::{token}", err=True)
    try:
        yield
    finally:
        click.echo(f"::{token}::", err=True)
