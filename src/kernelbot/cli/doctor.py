"""`kernelbot doctor`."""

import shutil
import sys
import textwrap
from pathlib import Path

import click

from kernelbot.cli.running import running
from kernelbot.model.result import EXIT_CODES
from kernelbot.model.text import plain
from kernelbot.onboard.doctor.build import Observation
from kernelbot.onboard.doctor.examine import examine

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}
_INDENT = 21


@click.command()
@click.option("--compiler", metavar="CMD", help="The GPU compiler to try. By default the one that the settings name.")
@click.option("--setup", metavar="CMD", help="Runs first, such as `module load rocm`.")
@click.option("--stabilize-option", metavar="OPTION", help="The LLVM option to try.")
@click.option("--no-run", is_flag=True, help="Do not build the project to try `run`.")
def doctor(no_run: bool, **overrides: object) -> None:
    """Check the settings, the compiler, the flag, the workflows and their container. Try `run`, if it is set.

    Run it in the project, on the machine that builds. Exits 2 if something would break a run.
    """
    states = []
    for observation in examine(Path.cwd(), overrides, None if no_run else running):
        _show(observation)
        states.append(observation.state)
    sys.exit(EXIT_CODES["error"] if "problem" in states else 0)


def _show(observation: Observation) -> None:
    subject, state, message, fix = observation
    width = max(shutil.get_terminal_size().columns - _INDENT, 30) if sys.stdout.isatty() else sys.maxsize
    paragraphs = [plain(message), *([f"Fix: {plain(fix)}"] if fix else [])]
    lines = (
        line
        for text in paragraphs
        for line in textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    )
    click.echo(click.style(f"{state:<9}", fg=_COLOURS[state]) + f"{subject:<12}" + f"\n{' ' * _INDENT}".join(lines))
