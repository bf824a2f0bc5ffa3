"""`kernelbot init`."""

from pathlib import Path
from typing import get_args

import click

from kernelbot.action.inputs import ContainerChoice
from kernelbot.git.repository import Repository
from kernelbot.model.errors import KernelbotError
from kernelbot.model.settings import SETTINGS_FILE
from kernelbot.model.text import plain
from kernelbot.onboard import project, workflows


@click.command()
@click.option("--build", metavar="CMD", help="The build command. By default it is guessed from the project's files.")
@click.option("--binaries", metavar="GLOB", multiple=True, help="What the build makes. May be repeated.")
@click.option(
    "--container",
    type=click.Choice(get_args(ContainerChoice)),
    default="docker",
    show_default=True,
    help="What the workflow builds in. On a cluster with modules, none.",
)
@click.option("--force", is_flag=True, help="Replace files that exist.")
def init(build: str | None, binaries: tuple[str, ...], container: ContainerChoice, force: bool) -> None:
    """Write .kernelbot.toml and GitHub workflows for this project."""
    repository = Repository.at(Path.cwd())
    found = project.guess(repository.root, repository.index().files)
    found = found._replace(build=build or found.build, binaries=binaries or found.binaries)
    files = {SETTINGS_FILE: project.settings_text(found)}
    for name, text in workflows.for_project(_default_branch(repository), container).items():
        files[f".github/workflows/{name}"] = text
    outcomes = {name: _write(repository.root / name, text, force) for name, text in files.items()}
    for name, outcome in outcomes.items():
        click.echo(f"{outcome:<9} {name}")
    click.echo()
    if "Kept" in outcomes.values():
        click.echo("The files that were kept differ from what init would write. --force replaces them.")
    if outcomes[SETTINGS_FILE] != "Kept":
        _describe(found)
    click.echo("The workflow builds on a `self-hosted` runner. Run `kernelbot doctor` there.")
    click.echo("Then commit these files, and require the check `kernelbot`.")


def _default_branch(repository: Repository) -> str:
    if remote := repository.ask("symbolic-ref", "--short", "refs/remotes/origin/HEAD"):
        return remote.removeprefix("origin/")
    usual = (name for name in ("main", "master") if repository.has(f"refs/heads/{name}"))
    return next(usual, None) or repository.ask("symbolic-ref", "--short", "HEAD") or "main"


def _write(path: Path, text: str, force: bool) -> str:
    data = text.encode(errors="surrogateescape")
    try:
        existed = path.exists()
        if existed and path.read_bytes() == data:
            return "Unchanged"
        if existed and not force:
            return "Kept"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise KernelbotError(f"{path} cannot be written: {error.strerror}. Check it and its folder.") from error
    return "Replaced" if existed else "Wrote"


def _describe(found: project.Guess) -> None:
    for key, value in (("build", found.build), ("binaries", ", ".join(found.binaries))):
        click.echo(f"{key:<9} {plain(value) if value else f'could not be guessed: set it in {SETTINGS_FILE}'}")
    click.echo()
