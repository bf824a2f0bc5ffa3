"""The command line. Each command lives in the module of its name, and is imported only when it runs."""

import gc
import importlib
import os
import sys
from contextlib import suppress

import click

from kernelbot import __version__
from kernelbot.model.errors import KernelbotError, message_of
from kernelbot.model.result import EXIT_CODES, INTERRUPTED

COMMANDS = (
    *("scan", "diff", "compare", "explain", "bisect", "render", "publish"),
    *("init", "doctor", "cache", "profile", "flags"),
    *("serve", "worker", "poll"),
)
_INTERNAL = ("action", "sandbox")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in (*COMMANDS, *_INTERNAL):
            return None
        command: click.Command = getattr(importlib.import_module(f"kernelbot.cli.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError as error:  # Left to click, it would exit 1.
            raise KernelbotError("The output was closed before it was written.") from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="kernelbot")
@click.pass_context
def kernelbot(context: click.Context) -> None:
    """Stop AMD GPU kernel regressions at the pull request.

    Exit codes: 0 for pass or warn, 1 for fail, 2 for an error or bad usage.
    """
    # These end within seconds, and on a large library the collector would take a fifth of them.
    if context.invoked_subcommand in ("scan", "diff", "render"):
        gc.disable()


def main() -> None:
    """Exit code 1 means a regression and nothing else, so neither click nor Python gets to choose it."""
    try:
        sys.exit(kernelbot(prog_name="kernelbot", standalone_mode=False))
    except click.Abort:
        sys.exit(INTERRUPTED)
    except Exception as error:
        with suppress(OSError):
            _show(error)
        sys.exit(EXIT_CODES["error"])
    finally:
        gc.freeze()  # Spares the exit a last collection.


def _show(error: Exception) -> None:
    if isinstance(error, click.ClickException):
        error.show()
        return
    if os.environ.get("KERNELBOT_TRACEBACK"):
        sys.excepthook(type(error), error, error.__traceback__)
    click.echo(f"kernelbot: {message_of(error)}", err=True)
