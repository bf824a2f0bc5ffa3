"""`kernelbot publish`."""

import os
import sys
from pathlib import Path
from typing import get_args

import click

from kernelbot.model.errors import BadSettings
from kernelbot.pipeline.gate import settings_file_above
from kernelbot.settings import file
from kernelbot.settings.schema import SETTINGS_FILE, CommentMode


@click.command()
@click.argument("result", type=click.Path(readable=False, path_type=Path))
@click.option("--key", default="", metavar="KEY", help="Gives a job of a matrix its own comment and check.")
@click.option(
    "--comment",
    type=click.Choice(get_args(CommentMode)),
    help=f"When to comment. The default is the setting in {SETTINGS_FILE}, or always.",
)
@click.option("--status", is_flag=True, help="Also write a commit status of the check's name. Needs `statuses: write`.")
def publish(result: Path, key: str, comment: CommentMode | None, status: bool) -> None:
    """Post a result's comment and check on GitHub.

    RESULT is the JSON that `diff` or `compare` wrote. The token and the event come from the GITHUB_* variables of a
    workflow's job. Exits 0 once published, whatever the verdict. With a fork's read-only token no check can be
    written, and the exit code is the verdict's.
    """
    from kernelbot.github import step  # PyGithub is slow to import, and `kernelbot --help` loads every command.

    published = step.publish(os.environ, result, key, comment or _comment_setting(), status)
    if published.problem:
        raise published.problem
    click.echo(published.news.title, err=True)
    for name, url in (("Check", published.check_url), ("Comment", published.comment_url)):
        if url:
            click.echo(f"{name}: {url}", err=True)
    sys.exit(published.exit_code)


def _comment_setting() -> CommentMode:
    path = settings_file_above(Path.cwd())
    try:
        return file.load(path).comment if path else "always"
    except BadSettings as error:  # The check has to end all the same.
        click.echo(f"kernelbot: {error}", err=True)
        return "always"
