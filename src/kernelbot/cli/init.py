"""`kernelbot init`."""

import re
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import click

from kernelbot.action.inputs import ContainerChoice
from kernelbot.cli.running import running
from kernelbot.git.repository import Repository
from kernelbot.model.errors import BadSettings
from kernelbot.model.result import EXIT_CODES
from kernelbot.model.text import plain
from kernelbot.onboard import advice, trial
from kernelbot.onboard.compilers import NAME, USUAL, BuildHost
from kernelbot.onboard.project import Project
from kernelbot.onboard.proposal import ACTION, InitOptions, Proposal
from kernelbot.onboard.trial import TrialBuild
from kernelbot.onboard.writing import Writer
from kernelbot.settings.schema import SETTINGS_FILE


def _like(pattern: str, example: str) -> Callable[[click.Context, click.Parameter, str | None], str | None]:
    def checked(_context: click.Context, _parameter: click.Parameter, value: str | None) -> str | None:
        if value and not re.fullmatch(pattern, value.strip(), re.ASCII):
            raise click.BadParameter(f"`{plain(value)}` is not like {example}.")
        return value and value.strip()

    return checked


@click.command()
@click.option("--try", "tries", is_flag=True, help="Build once in a scratch checkout, and find the binaries there.")
@click.option("--build", metavar="CMD", help="The build command. By default a build folder's, or a draft.")
@click.option(
    "--build-folder",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="A finished GPU build of CMake, Meson or autotools to learn from. By default one is looked for.",
)
@click.option("--binaries", metavar="GLOB", multiple=True, help="What the build makes. May be repeated.")
@click.option("--setup", metavar="CMD", help="Runs first in the build's shell, such as `module load rocm`.")
@click.option("--run", metavar="CMD", help="A short case for the runner's GPU, with which both builds are timed.")
@click.option(
    "--target",
    metavar="GFX",
    callback=_like(rf"({NAME.pattern}|gfx[\d-]+-generic)(:\w+[+-])*", "gfx90a or gfx942:xnack+"),
    help=f"The GPU to build for. By default the build folder's, the project's, this machine's, or {USUAL}.",
)
@click.option(
    "--container",
    type=click.Choice(get_args(ContainerChoice)),
    help="What the workflow builds in. By default docker, or with --try what suits this machine.",
)
@click.option(
    "--action",
    metavar="OWNER/REPO@REF",
    callback=_like(ACTION.pattern, "OWNER/REPO@REF, such as my-lab/kernelbot@v1"),
    help="What the workflows run. By default what they run now, or where kernelbot was installed from.",
)
@click.option("--force", is_flag=True, help="Replace the workflows, and the settings that init proposes.")
def init(tries: bool, force: bool, **given: Any) -> None:
    """Write .kernelbot.toml and GitHub workflows for this project.

    It learns the build from a build folder that holds AMD GPU kernels. Without one it drafts the plain build, and asks
    if the project has GPU options, presets or scripts. Of several builds, the one in the current folder wins.
    Exits 2, and writes nothing, if --try gives no kernels, or needs an answer and has no terminal.
    """
    repository, options = Repository.at(Path.cwd()), InitOptions(**given)
    first = proposal = Proposal(Project(repository), BuildHost(repository.root, options.setup), options)
    writer = Writer(repository, first.is_untried_guess, tries, force)
    existing = writer.read(SETTINGS_FILE)
    own = existing if tries and writer.would_keep(SETTINGS_FILE) else None
    if own is not None:
        proposal = proposal.following(own)
    elif force and existing and not first.is_untried_guess(SETTINGS_FILE, existing):
        proposal = proposal.over(existing)
    if is_new := not writer.would_keep(SETTINGS_FILE):
        proposal = _decided(proposal, must=tries)
    tried = _try(proposal, own) if tries else None

    update = partial(proposal.updated, trial=tried)
    outcomes = {name: writer.write(name, text, update) for name, text in proposal.files(tried).items()}
    for name, outcome in outcomes.items():
        click.echo(f"{outcome:<9} {name}")
    for name in writer.backups:
        click.echo(f"{'Saved':<9} {name}, since git does not have what was replaced")
    if tried or outcomes[SETTINGS_FILE] != "Kept":
        _describe(proposal, tried)
    if is_new and proposal.is_undecided:
        _say([*advice.on_choices(proposal), f"Until then {SETTINGS_FILE} has the first, which may give no kernels."])
    else:
        _say(advice.on_writing(proposal, tried, outcomes))
    _say(advice.on_the_action(proposal, tried=tries), colour="yellow")
    if proposal.action:
        _say([advice.NEXT])


def _decided(proposal: Proposal, *, must: bool) -> Proposal:
    for text in advice.on_working_builds(proposal):
        click.echo(f"{_wrapped(plain(text))}\n")
    if proposal.is_undecided and sys.stdin.isatty() and sys.stdout.isatty():
        return _ask(proposal)
    if proposal.is_undecided and must:
        _say([*advice.on_choices(proposal), "Nothing was built or written."], err=True)
        sys.exit(EXIT_CODES["error"])
    return proposal


def _ask(proposal: Proposal) -> Proposal:
    choices = {str(number): draft for number, draft in enumerate(proposal.choices, 1)}
    click.echo("Which of these builds for your AMD GPU?\n")
    for number, draft in choices.items():
        click.secho(f"{number:>3}  {plain(draft.title)}", bold=True)
        click.secho(_wrapped(plain(draft.build or ""), indent="     "), dim=True)
    while (answer := click.prompt("\nA number, or a command of your own").strip()) not in choices:
        if re.search(r"[^\W\d]{2}", answer) and answer.lower() not in ("yes", "no"):
            break
        click.echo(f"Type one number from 1 to {len(choices)}, or a whole command.")
    click.echo()
    if answer in choices:
        return replace(proposal, chosen=choices[answer])
    return replace(proposal, options=proposal.options._replace(build=answer))


def _try(proposal: Proposal, own_settings: str | None) -> TrialBuild:
    if not proposal.draft.build:
        raise BadSettings(advice.NO_BUILD)
    if not proposal.project.repository.has("HEAD"):
        raise BadSettings("This repository has no commit to check out. Commit the project first.")
    settings = (own_settings or proposal.settings_to_try()).encode(errors="surrogateescape")
    with running() as progress:
        progress.note(
            f"Trying {f'the build in {SETTINGS_FILE}' if own_settings else 'this build'}: {proposal.draft.build}"
        )
        tried = trial.run(proposal.project.repository.root, settings, proposal.options.binaries, progress)
    if not tried.succeeded:
        _say([*advice.on_failure(proposal, tried, kept=bool(own_settings)), "Nothing was written."], err=True)
        sys.exit(EXIT_CODES["error"])
    click.echo(err=True)
    return tried


def _describe(proposal: Proposal, tried: TrialBuild | None) -> None:
    draft = proposal.draft
    compilers = ", ".join(f"{each.command} ({each.reason})" for each in draft.compilers if each.program or not tried)
    click.echo()
    for key, value in (("build", draft.build), ("binaries", ", ".join(proposal.binaries(tried)))):
        click.echo(f"{key:<9} {plain(value) if value else f'not known yet: set it in {SETTINGS_FILE}'}")
    if compilers:
        click.echo(f"compiler  {plain(compilers)}")


def _say(paragraphs: Iterable[str], colour: str | None = None, *, err: bool = False) -> None:
    """An indented one continues the last, and stays on one line so that it can be copied."""
    for text in map(plain, paragraphs):
        click.secho(text if text.startswith(" ") else f"\n{_wrapped(text, err=err)}", fg=colour, err=err)


def _wrapped(text: str, indent: str = "", *, err: bool = False) -> str:
    is_terminal = (sys.stderr if err else sys.stdout).isatty()
    width = min(shutil.get_terminal_size().columns, 120) if is_terminal else sys.maxsize
    wrapper = textwrap.TextWrapper(width, indent, indent, break_long_words=False, break_on_hyphens=False)
    return wrapper.fill(text)
