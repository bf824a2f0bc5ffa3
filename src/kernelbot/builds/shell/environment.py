"""The variables of a build: which it may not see, and which may change what it makes."""

import hashlib
import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from kernelbot.git.repository import GIT_LOCATIONS
from kernelbot.model.errors import KernelbotError

Variables = tuple[tuple[str, str], ...]
"""Names, each with a hash of its value."""

_PRIVILEGED_EVENTS = ("pull_request_target", "workflow_run", "issue_comment")

_WITHHELD_NAME = re.compile(
    r"""(.*_)?(\w*TOKENS?|SECRETS?|\w*PASSWORD|PASSWD|CREDENTIALS?|PAT|ASKPASS|(API|ACCESS|PRIVATE)_?KEY)(_.*)?
      | GITHUB_(ENV|OUTPUT|PATH|STATE|STEP_SUMMARY) | (ACTIONS|INPUT|KERNELBOT)_.*
      | GIT_CONFIG_(COUNT|KEY_\d+|VALUE_\d+|PARAMETERS) | GIT_SSH(_COMMAND)? | SSH_AUTH_SOCK""",
    re.VERBOSE | re.IGNORECASE,
)
_GITHUB_TOKEN = re.compile(r"\b(gh[pousr]|github_pat)_\w{20}|x-access-token:")
_NO_GIT_CREDENTIALS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "credential.helper",
    "GIT_CONFIG_VALUE_0": "",
}

# These tell one run, login or terminal from the next. Every other variable may steer a build.
_OF_THE_SESSION = re.compile(
    r"""
    # Shells, logins and desktops.
      _ | (OLD)?PWD | SHLVL | SHELL | BASH_EXECUTION_STRING | PS\d | R?PROMPT.* | HIST(FILE|SIZE|FILESIZE|CONTROL)
    | MAIL | MOTD_SHOWN | LANG(UAGE)? | HOST(NAME)? | REMOTEHOST | KRB5CCNAME | (WAYLAND_)?DISPLAY | XAUTHORITY
    | EDITOR | VISUAL | (GIT_|MAN)?PAGER | LESS(OPEN|CLOSE)? | SESSION_MANAGER | INVOCATION_ID | JOURNAL_STREAM
    | (LC|SSH|XDG|DBUS|GPG|GNOME|KDE|DESKTOP|GIO|SUDO|DIRENV|STARSHIP|ATUIN|WSL|MEMORY_PRESSURE)_.*
    | _ModuleTable.* | __LMOD_.*
    # Terminals.
    | TERM(INFO.*|CAP|_PROGRAM.*|INATOR_.*)? | COLUMNS | LINES | COLOR(TERM|FGBG) | (NO|FORCE)_COLOR | CLICOLOR.*
    | LS_?COLORS | TMUX.* | STY | WINDOW(ID|PATH)? | ZELLIJ.*
    | (VSCODE|ITERM|KITTY|WEZTERM|ALACRITTY|KONSOLE|GHOSTTY|TILIX|VTE)_.* | WT_(SESSION|PROFILE_ID)
    # Batch systems, and the devices that they hand out.
    | (SLURMD?|PBS|LSB|LSF|SGE|COBALT|PMIX?|PALS|ALPS|SLINGSHOT)_.* | SRUN_DEBUG | FLUX_(JOB_.*|TASK_.*|URI|KVS_.*)
    | .*_VISIBLE_DEVICES | GPU_DEVICE_ORDINAL | OMP_DEFAULT_DEVICE | ZE_AFFINITY_MASK
    # Continuous integration.
    | (GITHUB|RUNNER|GITLAB|BUILDKITE|JENKINS|HUDSON|KERNELBOT)_.* | PYTEST_CURRENT_TEST
    | CI_(COMMIT|CONCURRENT|JOB|MERGE_REQUEST|NODE|OPEN|PIPELINE|RUNNER)_.* | CI_(BUILDS_DIR|PROJECT_DIR|REPOSITORY_URL)
    | BUILD_(TAG|URL|DISPLAY_NAME) | GIT_((PREVIOUS_.*)?COMMIT|BRANCH) | RUN_.*_URL | EXECUTOR_NUMBER | NODE_NAME
    # Compiler caches, which give what the compiler would.
    | SCCACHE_.* | CCACHE_(?!(COMPILER|CC|PATH)$).*
    # Whoever sets them.
    | (.*_)?( (RUN|BUILD|JOB|PIPELINE|PR|SESSION|WINDOW|TRACE)_?(ID|NUM|NUMBER|ATTEMPT) | P?PID | SOCK(ET)? | TTY )
    """,
    re.VERBOSE,
)
_TEMPORARY = ("RUNNER_TEMP", "GITHUB_WORKSPACE", "TMPDIR", "TMP", "TEMP", "PWD")
_DIFFERS_IN_EACH_RUN = re.compile(r"/kernelbot-[\w-]+|--jobserver-\w+=\S+")


def refuse_privileged_event(environ: Mapping[str, str]) -> None:
    if (event := environ.get("GITHUB_EVENT_NAME")) in _PRIVILEGED_EVENTS:
        raise KernelbotError(
            f"kernelbot does not build under `{event}`, where a pull request's code would get the repository's "
            "secrets. Build under `pull_request`, and publish the result from a `workflow_run` workflow."
        )


def without_secrets(environ: Mapping[str, str], credentials: Iterable[str] = ()) -> dict[str, str]:
    """The environment of a build: no tokens, no git credentials, and no way to set a workflow's outputs.

    `credentials` are the names of more variables to leave out.
    """
    withheld = {*GIT_LOCATIONS, *credentials}
    kept = {
        name: value
        for name, value in environ.items()
        if not (_WITHHELD_NAME.fullmatch(name) or name in withheld or _GITHUB_TOKEN.search(value))
    }
    return kept | _NO_GIT_CREDENTIALS


def steering(environment: Mapping[str, str], commands: Iterable[str | None], checkout: Path) -> Variables:
    """All that may change what a build in `checkout` makes. One of the session counts if a command names it."""
    in_commands = {name for command in commands for name in re.findall(r"\$\{?(\w+)", command or "")}
    return tuple(
        (name, hashlib.sha256(os.fsencode(f"{name}={_meaning(name, value, environment, checkout)}")).hexdigest()[:16])
        for name, value in sorted(environment.items())
        if name not in _TEMPORARY and (name in in_commands or not _OF_THE_SESSION.fullmatch(name))
    )


def differing(one: Variables, other: Variables) -> list[str]:
    """The names of those that changed, came or went."""
    return sorted({name for name, _ in set(one) ^ set(other)})


def named(names: Sequence[str]) -> str:
    """For people, as "the variables DEBUG and GFX"."""
    *others, last = [*names[:3], f"{len(names) - 3} more"] if len(names) > 4 else names
    return f"the variables {', '.join(others)} and {last}" if others else f"the variable {last}"


def dumping(file: Path) -> str:
    """A shell line that writes the environment to `file`, and that `set -x` does not show."""
    return f"{{ env -0 >{shlex.quote(str(file))} || :; }} 2>/dev/null"


def dumped(file: Path) -> dict[str, str]:
    """Empty until `dumping` has run."""
    with suppress(OSError):
        entries = (entry.partition("=") for entry in os.fsdecode(file.read_bytes()).split("\0")[:-1])
        return {name: value for name, _, value in entries}
    return {}


def _meaning(name: str, value: str, environment: Mapping[str, str], checkout: Path) -> str:
    """The value without the folders that are new in each run."""
    value = value.replace(str(checkout), ".")
    if temporary := environment.get("RUNNER_TEMP"):
        value = value.replace(temporary, "$RUNNER_TEMP")
    value = _DIFFERS_IN_EACH_RUN.sub("", value)
    # A shell within a shell adds the same folders again.
    return ":".join(dict.fromkeys(value.split(":"))) if name.endswith("PATH") else value
