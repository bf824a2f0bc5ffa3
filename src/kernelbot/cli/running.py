"""What surrounds a command that builds: its progress, its signals and the runner's commands."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click
from rich.console import Console
from rich.live import Live
from rich.text import Text

from kernelbot.builds.progress import Progress
from kernelbot.builds.shell import job
from kernelbot.model.result import INTERRUPTED
from kernelbot.model.text import plain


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
def running(resuming: str = "") -> Iterator[Progress]:
    """Shows progress, and lets SIGTERM and SIGHUP clean up as Ctrl-C does."""
    job.interrupt_once()
    progress = _StandardError()
    try:
        if sys.stderr.isatty():
            progress.live.start()
        yield progress
    except KeyboardInterrupt:
        progress.note(f"Interrupted. The builds were ended. {resuming}".strip())
        sys.exit(INTERRUPTED)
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
