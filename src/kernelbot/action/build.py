"""The second step. It runs the project's code, has no token, and lets nothing that it prints be a command."""

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from kernelbot.action import image
from kernelbot.action.handoff import Brief, Handoff
from kernelbot.action.inputs import NO_CACHE
from kernelbot.builds import cache
from kernelbot.git.folders import remove
from kernelbot.github.events import Event, read_event
from kernelbot.model import documents
from kernelbot.model.result import Result
from kernelbot.model.snapshot import Snapshot
from kernelbot.pipeline.request import Request
from kernelbot.pipeline.sandbox import host
from kernelbot.pipeline.sandbox.site import Site, inert

_SHOWN_LOG_BYTES = 2 << 20

_say = partial(print, flush=True)


def build(handoff: Handoff, environ: Mapping[str, str]) -> None:
    site = Site(handoff.folder / "work", environ, _say)
    site.folder.mkdir()
    try:
        with handoff.noting_errors():
            if document := _measure(handoff, handoff.brief(), read_event(environ), site):
                (handoff.result if isinstance(document, Result) else handoff.scan).write_bytes(
                    documents.encode(document)
                )
    finally:
        for log in site.logs():
            _show(log)
        remove(site.folder)
        remove(handoff.repository)


def _measure(handoff: Handoff, brief: Brief, event: Event, site: Site) -> Result | Snapshot | None:
    inputs, request = brief.inputs, _request(handoff, brief, event, site.environment)
    if request.head is None and request.cache is None:
        _say("The cache is off, so there is no baseline to store.")
        return None
    if inputs.container != "none":
        with _group("The image"), _commands_stopped():
            container = image.container(inputs.container, inputs, Path(brief.source), brief.variables, site)
        site = replace(site, container=container)
    elif inputs.toolchain:
        path = [*(f"{folder}/bin" for folder in inputs.toolchain), *os.get_exec_path(site.environment)]
        site = replace(site, environment={**site.environment, "PATH": os.pathsep.join(path)})
    with _commands_stopped():
        if request.head:
            return host.compare(request, site, own_branch=not (event.from_fork or event.read_only))
        return host.store_baseline(request, site, promote=event.ref == f"refs/heads/{event.default_branch}")


def _request(handoff: Handoff, brief: Brief, event: Event, environ: Mapping[str, str]) -> Request:
    inputs, commits = brief.inputs, brief.commits
    assert commits
    return Request(
        handoff.repository,
        *commits,
        overrides=inputs.overrides(),
        cache=None if inputs.cache_dir == NO_CACHE else Path(inputs.cache_dir or cache.default_folder()).resolve(),
        change=f"#{event.target.pull}" if event.target.pull else None,
        credentials=handoff.take_credentials(),
        users_checkout=Path(environ["GITHUB_WORKSPACE"]),
    )


def _show(log: Path) -> None:
    with _group(f"The build's output: {inert(log.name)}"), _commands_stopped(), log.open("rb") as file:
        if (left_out := file.seek(0, os.SEEK_END) - _SHOWN_LOG_BYTES) > 0:
            _say(f"The first {left_out:,} bytes are left out.")
        file.seek(max(left_out, 0))
        _say("\n".join(map(inert, file.read(_SHOWN_LOG_BYTES).decode(errors="replace").splitlines())))


@contextmanager
def _group(title: str) -> Iterator[None]:
    _say(f"::group::{title}")
    try:
        yield
    finally:
        _say("::endgroup::")


@contextmanager
def _commands_stopped() -> Iterator[None]:
    word = secrets.token_hex(16)
    _say(f"::stop-commands::{word}")
    try:
        yield
    finally:
        _say(f"::{word}::")
