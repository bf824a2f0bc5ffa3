"""From a draft, and from its trial if there was one, to the files that `kernelbot init` writes."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from kernelbot.action.inputs import ContainerChoice
from kernelbot.git import origin
from kernelbot.git.repository import Repository
from kernelbot.model.errors import BadSettings
from kernelbot.onboard import build_folders, drafts, runner, settings_text, workflows
from kernelbot.onboard.build_folders import WorkingBuild
from kernelbot.onboard.compilers import BuildHost, program_of
from kernelbot.onboard.drafts import Draft
from kernelbot.onboard.project import Project
from kernelbot.onboard.quoting import quoted, without_home
from kernelbot.onboard.runner import Needs, Runner
from kernelbot.onboard.trial import TrialBuild
from kernelbot.onboard.workflows import is_placeholder
from kernelbot.settings import file
from kernelbot.settings.schema import SETTINGS_FILE, Settings

ACTION = re.compile(r"[\w.-]+/[\w./-]+@[\w./+-]+", re.ASCII)
_OTHER_FORGE = re.compile(r"\b(gitlab|bitbucket|codeberg|gitea|forgejo)\b")
_EXPORTED_COMPILERS = re.compile(r"^(export (FC|CC|CXX|HIPCXX)=('[^']*'|\"[^\"]*\"|[^\s;]+)(; |$))+")


class InitOptions(NamedTuple):
    """What the user has said. The rest is worked out."""

    build: str | None = None
    build_folder: Path | None = None
    binaries: tuple[str, ...] = ()
    setup: str | None = None
    run: str | None = None
    target: str | None = None
    container: ContainerChoice | None = None
    action: str | None = None


@dataclass(frozen=True)
class Proposal:
    project: Project
    machine: BuildHost
    options: InitOptions
    own_settings: str = ""  # The text of a file that keeps all but the proposed keys.
    chosen: Draft | None = None

    @cached_property
    def working_builds(self) -> list[WorkingBuild]:
        return [] if self.options.build else build_folders.find(self.project, self._here, self.options.build_folder)

    @cached_property
    def choices(self) -> list[Draft]:
        """Only the user can choose among several. Until then the first stands, which is the plain build."""
        project, machine, target = self.project, self.machine, self.options.target
        if self.options.build:
            return [drafts.for_command(self.options.build, project, machine)]
        if self.working_builds:
            return build_folders.choices(self.working_builds[0], project, machine, target)
        return drafts.offered(project, machine, target, self._here)

    @property
    def draft(self) -> Draft:
        return self.chosen or next(iter(self.choices), Draft())

    @property
    def is_undecided(self) -> bool:
        return not self.chosen and len(self.choices) > 1

    @property
    def tools(self) -> list[str]:
        build = self.draft.build or ""
        return [*drafts.tools_of(build), *filter(self.machine.which, drafts.wrappers_of(build, self.project))]

    @property
    def _here(self) -> str:
        return os.path.relpath(Path.cwd(), self.project.repository.root)

    @cached_property
    def action(self) -> str | None:
        """On another host the same name is someone else's, so only a project on that host may use it."""
        if named := self.options.action or next(iter(self._actions_in_use), None):
            return named
        ours = origin.installed_from()
        theirs = origin.remote(self.project.repository.ask("config", "remote.origin.url") or "")
        if not ours or _OTHER_FORGE.search(ours.host) or not ACTION.fullmatch(ours.action):
            return None
        return ours.action if ours.host in ("github.com", theirs and theirs.host) else None

    @cached_property
    def _actions_in_use(self) -> list[str]:
        steps = (step for workflow in workflows.read(self.project.repository.root) for step in workflow.steps())
        return [step.action for step in steps if ACTION.fullmatch(step.action) and not is_placeholder(step.action)]

    def settings(self, binaries: tuple[str, ...], *, tried: bool) -> Settings:
        """A build that ran without the assumed compiler has its own."""
        draft = self.draft
        compiler = next((each.command for each in draft.compilers[:1] if each.program or not tried), None)
        if compiler and without_home(compiler) != compiler:
            compiler = " ".join(map(quoted, shlex.split(compiler)))
        return Settings(
            build=draft.build, setup=self._setup(), compiler=compiler, binaries=binaries, run=self.options.run
        )

    def settings_to_try(self) -> str:
        return self._settings_text(self.settings(self.options.binaries, tried=True), is_a_guess=False)

    def runner(self, trial: TrialBuild | None) -> Runner:
        draft = self.draft
        tools = [path for tool in self.tools if (path := self.machine.which(tool))]
        needs = Needs(
            f"{self.options.setup}\n{draft.build}", draft.compilers, tools, trial.search.libraries if trial else ()
        )
        return runner.choose(needs, self.options.container, tried=trial is not None)

    def binaries(self, trial: TrialBuild | None) -> tuple[str, ...]:
        return trial.search.patterns if trial else self.options.binaries or self.draft.binaries

    def files(self, trial: TrialBuild | None) -> dict[str, str]:
        """By their paths in the repository."""
        tried, chosen = trial is not None, self.runner(trial)
        is_a_guess = not (tried or (self.options.build and self.options.binaries))
        settings = self._settings_text(self.settings(self.binaries(trial), tried=tried), is_a_guess=is_a_guess)
        if self.action is None:
            return {SETTINGS_FILE: settings}
        branch = _default_branch(self.project.repository)
        written = workflows.for_project(branch, chosen.container, self.action, chosen.toolchain)
        return {SETTINGS_FILE: settings} | {f".github/workflows/{name}": text for name, text in written.items()}

    def is_untried_guess(self, name: str, text: str) -> bool:
        """Whether a file is just as a plain `kernelbot init` writes it, so that it holds none of the user's work."""
        return any(self.updated(name, text) == each.files(None)[name] for each in self._untold)

    @cached_property
    def _untold(self) -> list["Proposal"]:
        """Without the user's flags, with those but for the build, and as it was before they had built anything."""
        machine = BuildHost(self.machine.folder) if self.machine.setup else self.machine
        now = Proposal(self.project, machine, InitOptions(action=self.action))
        unbuilt = replace(self, options=self.options._replace(build=None))
        plain = drafts.offered(self.project, machine, None, self._here)[:1] if now.working_builds else []
        return [now, unbuilt, *(replace(now, chosen=draft) for draft in plain)]

    def updated(self, name: str, text: str, trial: TrialBuild | None = None) -> str:
        """A file that is kept still gets the action that was asked for, and the binaries that it was waiting for."""
        if name != SETTINGS_FILE and self.action:
            return _with_action(text, self._actions_in_use if self.options.action else [], self.action)
        if trial and (guessed := self._guessed_binaries(text)) is not None:
            text = settings_text.with_binaries(text, guessed, self.binaries(trial))
        return settings_text.as_tried(text) if trial else text

    def _guessed_binaries(self, text: str) -> tuple[str, ...] | None:
        """Those in a settings file that are still what `init` guessed. None if they are the user's."""
        guessed = (draft.binaries for each in self._untold for draft in (each.draft, *each.choices))
        candidates = chain([()], guessed) if settings_text.UNTRIED in text else ()
        return next((each for each in candidates if settings_text.awaits_binaries(text, each)), None)

    def following(self, text: str) -> "Proposal":
        """For settings that stay as they are. A trial of any others would be lost, after hours."""
        own = file.parse(text.encode(errors="surrogateescape"))
        asks_for_another = self.options._replace(container=None, action=None) != InitOptions()
        if not own.build or asks_for_another or (settings_text.UNTRIED in text and self._names_a_compiler_not_in(text)):
            raise BadSettings(
                f"{SETTINGS_FILE} exists, so what the trial finds could not be written. Add --force to replace it."
            )
        options = self.options._replace(
            build=own.build,
            binaries=own.binaries if self._guessed_binaries(text) is None else (),
            setup=own.setup,
            run=own.run,
            container=self.options.container or ("none" if own.launcher else None),
        )
        return Proposal(self.project, BuildHost(self.machine.folder, None if own.launcher else own.setup), options)

    def over(self, text: str) -> "Proposal":
        """For settings that get a new guess. Their `setup` is the user's, and the guess may need it."""
        own = file.salvage(text.encode(errors="surrogateescape")).settings
        options = self.options._replace(
            setup=self.options.setup or own.setup,
            run=self.options.run or own.run,
            container=self.options.container or ("none" if own.launcher else None),
        )
        machine = BuildHost(self.machine.folder, None if own.launcher else options.setup)
        return Proposal(self.project, machine if machine.can_be_set_up else self.machine, options, text)

    def _settings_text(self, settings: Settings, *, is_a_guess: bool) -> str:
        merged = self.own_settings and settings_text.merged(self.own_settings, settings, is_a_guess=is_a_guess)
        return merged or settings_text.render(settings, self.draft.file, is_a_guess=is_a_guess)

    def _names_a_compiler_not_in(self, text: str) -> bool:
        named = (each for each in self.draft.compilers if os.environ.get(each.language.variable))
        return any(without_home(program_of(each.command), "$HOME") not in text for each in named)

    def _setup(self) -> str | None:
        """A draft names its compilers. The user's own command may take them from this shell, which no runner has."""
        named = (each for each in self.draft.compilers if self.options.build and os.environ.get(each.language.variable))
        exports = [f"export {each.language.variable}={quoted(each.command)}" for each in named]
        rest = _EXPORTED_COMPILERS.sub("", self.options.setup or "") if exports else self.options.setup
        return "; ".join([*exports, *filter(None, [rest])]) or None


def _with_action(workflow: str, earlier: Sequence[str], action: str) -> str:
    """The placeholder is nobody's choice, so it always gives way."""

    def chosen(use: re.Match[str]) -> str:
        return use[1] + action if use[2] in earlier or is_placeholder(use[2]) else use[0]

    return re.sub(rf"""(\buses:\s*["']?)({ACTION.pattern})""", chosen, workflow)


def _default_branch(repository: Repository) -> str:
    if remote := repository.ask("symbolic-ref", "--short", "refs/remotes/origin/HEAD"):
        return remote.removeprefix("origin/")
    usual = (name for name in ("main", "master") if repository.has(f"refs/heads/{name}"))
    return next(usual, None) or repository.ask("symbolic-ref", "--short", "HEAD") or "main"
