"""The command line. Each command lives in the module of its name, and is imported only when it runs."""

import gc
import importlib
import sys

import click

from kernelbot import __version__
from kernelbot.model.errors import KernelbotError

COMMANDS = ("scan", "diff", "compare", "publish", "render", "init", "doctor", "serve", "worker", "poll")
_FOR_THE_ACTION = ("action", "baseline")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in (*COMMANDS, *_FOR_THE_ACTION):
            return None
        command: click.Command = getattr(importlib.import_module(f"kernelbot.cli.{cmd_name}"), cmd_name)
        return command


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
    try:
        kernelbot(prog_name="kernelbot")
    except KernelbotError as error:
        click.echo(f"kernelbot: {error}", err=True)
        sys.exit(2)
    finally:
        gc.freeze()  # Spares the exit a last collection.
