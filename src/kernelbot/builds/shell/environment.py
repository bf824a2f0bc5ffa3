"""Keeps the secrets of a workflow or a developer from a build."""

import re
from collections.abc import Mapping

from kernelbot.git.repository import GIT_LOCATIONS
from kernelbot.model.errors import KernelbotError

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


def refuse_privileged_event(environ: Mapping[str, str]) -> None:
    if (event := environ.get("GITHUB_EVENT_NAME")) in _PRIVILEGED_EVENTS:
        raise KernelbotError(
            f"kernelbot does not build under `{event}`, where a pull request's code would get the repository's "
            "secrets. Build under `pull_request`, and publish the result from a `workflow_run` workflow."
        )


def without_secrets(environ: Mapping[str, str]) -> dict[str, str]:
    """The environment of a build: no tokens, no git credentials, and no way to set a workflow's outputs."""
    kept = {
        name: value
        for name, value in environ.items()
        if not (_WITHHELD_NAME.fullmatch(name) or name in GIT_LOCATIONS or _GITHUB_TOKEN.search(value))
    }
    return kept | _NO_GIT_CREDENTIALS
