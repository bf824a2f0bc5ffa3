"""kernelbot for people who script in Python.

Each function gives what its command writes with `--format json`. It raises `KernelbotError` where the command would
refuse, prints nothing, and installs no signal handler.
"""

import os
from pathlib import Path
from typing import Any, cast

import click
import msgspec

from kernelbot.api.typed import ResultDict, ScanDict
from kernelbot.binary import scan as scanning
from kernelbot.builds.progress import Progress
from kernelbot.model import documents
from kernelbot.model.errors import BadInput, KernelbotError, NoKernels
from kernelbot.model.result import Result
from kernelbot.model.snapshot import Snapshot
from kernelbot.pipeline import compare as comparing
from kernelbot.pipeline import diff as diffing
from kernelbot.pipeline import gate
from kernelbot.pipeline.request import request_from
from kernelbot.report.formats import FORMATS, rendered

__all__ = ["KernelbotError", "ResultDict", "ScanDict", "compare", "diff", "render", "scan"]

_Path = str | os.PathLike[str]


def scan(*paths: _Path) -> ScanDict:
    """The kernels of binaries, folders and saved scans."""
    if not paths:
        raise BadInput("There is nothing to scan. Give a binary, a folder or a saved scan.")
    snapshot = scanning.scan(list(map(Path, paths)))
    if not snapshot.kernels:
        raise NoKernels(paths)
    return cast(ScanDict, _plain(snapshot))


def diff(
    base: _Path,
    head: _Path,
    *,
    config: _Path | None = None,
    base_source: _Path | None = None,
    head_source: _Path | None = None,
    base_runs: _Path | None = None,
    head_runs: _Path | None = None,
) -> ResultDict:
    """Compare two builds, under the policy in `config` or else in the repository around the current folder.

    `base_source` and `head_source` are the folders that they were built from, by default the git checkouts around them.
    `base_runs` and `head_runs` are folders of traces, with one subfolder for each run.
    """
    if bool(base_runs) != bool(head_runs):
        raise BadInput("Only one side's runs are given. Give both `base_runs` and `head_runs`.")
    runs = (Path(base_runs), Path(head_runs)) if base_runs and head_runs else None
    file = Path(config) if config else gate.settings_file_above(Path.cwd())
    settings = gate.settings_in(file)
    judged_by = gate.on_disk(settings, gate.profile_named_by(file, settings))
    sources = _as_text(base_source), _as_text(head_source)
    result = diffing.of_paths(os.fspath(base), os.fspath(head), judged_by, file, runs=runs, sources=sources)
    if problems := diffing.problems(result):
        raise BadInput(" ".join(problems))
    return cast(ResultDict, _plain(result))


def compare(base: str, *, head: str | None = None, repository: _Path = ".", **settings: Any) -> ResultDict:
    """Build a change and its base, and compare them. A build that fails gives the verdict `error`.

    `settings` are the flags of `kernelbot compare`, spelt with underscores: `build="make"`, `no_cache=True`.
    """
    given = {name: _as_text(value) for name, value in settings.items()}
    result = comparing.compare(request_from(Path(repository), base, head, **given), Progress())
    return cast(ResultDict, _plain(result))


def render(result: ResultDict, format: str) -> str:
    """A result as `table`, `markdown`, `json`, `csv` or `html`."""
    if format not in FORMATS:
        raise KernelbotError(f"The format cannot be `{format}`. It takes {', '.join(FORMATS)}.")
    try:
        data = msgspec.json.encode(result)
    except TypeError as error:
        raise BadInput(f"The argument is not a result: {error}. Pass what `diff` or `compare` returned.") from error
    text = b"".join(rendered(documents.decode(data, Result, "The argument"), format)).decode()
    return click.unstyle(text) if format == "table" else text


def _plain(document: Snapshot | Result) -> object:
    """By way of JSON, so that its tuples become lists."""
    return msgspec.json.decode(documents.encode(document))


def _as_text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_as_text, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value
