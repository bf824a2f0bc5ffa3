"""`kernelbot action`: the steps of action.yml. Each imports only what it needs, since all three start in every run."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from kernelbot.builds.shell.environment import without_secrets
from kernelbot.builds.shell.job import interrupt_once
from kernelbot.model.errors import KernelbotError, message_of

_FOLDER = click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))


@click.group(hidden=True)
@click.pass_context
def action(context: click.Context) -> None:
    """The steps of the GitHub Action. Not for use by hand."""
    # A step is mostly imports, which give the collector much to search, again at exit, and nothing to free.
    gc.disable()
    context.call_on_close(gc.freeze)
    interrupt_once()
    context.with_resource(_errors_as_annotations())


@action.command()
def prepare() -> None:
    from kernelbot.action.prepare import prepare

    prepare(os.environ)


@action.command()
@_FOLDER
def build(folder: Path) -> None:
    from kernelbot.action.handoff import Handoff

    handoff = Handoff(folder)
    named = handoff.brief().inputs.prepare_secret
    clean = {name: value for name, value in without_secrets(os.environ).items() if name not in named}
    # A build can read the environment that its ancestors started with, so unsetting a variable would not do.
    if os.environ.keys() - clean.keys():
        os.execve(sys.executable, sys.orig_argv, clean)
    if handoff.brief().inputs.uses_own_builds:
        from kernelbot.action.own_builds import step

        step(handoff, os.environ)
    else:
        from kernelbot.action.build import build

        build(handoff, os.environ)


@action.command()
@_FOLDER
def report(folder: Path) -> None:
    from kernelbot.action.handoff import Handoff
    from kernelbot.action.report import report

    sys.exit(report(Handoff(folder), os.environ))


@contextmanager
def _errors_as_annotations() -> Iterator[None]:
    try:
        yield
    except (KernelbotError, OSError) as error:
        from kernelbot.github import job

        job.log("error", message_of(error), title="kernelbot")
        sys.exit(2)
