"""Where a run's build logs are kept."""

import os
import re
import tempfile
import time
from pathlib import Path

from kernelbot.git.folders import remove
from kernelbot.model.errors import KernelbotError

HEADING = "=== kernelbot: "
"""Starts each step in a log."""

_RUNS_OF_LOGS_KEPT = 20
_LONGEST_RUN_SECONDS = 3 * 86400
_RUN_NAME = re.compile(r"\d{8}-\d{6}-\w{8}")


def default_folder() -> Path:
    """It holds a folder for each run."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "kernelbot/logs"


def runs() -> list[Path]:
    """The folders there that kernelbot made, oldest first."""
    named = (path for path in default_folder().glob("*") if _RUN_NAME.fullmatch(path.name))
    return sorted(path for path in named if path.is_dir() and not path.is_symlink())


def log_folder(chosen: Path | None, *, afresh: bool) -> Path:
    folder = chosen or default_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if chosen:
            tempfile.TemporaryFile(dir=chosen).close()
            for side in ("base", "head") if afresh else ():
                _remove_if_ours(chosen / f"{side}.log")
            return chosen
        for old in runs()[: 1 - _RUNS_OF_LOGS_KEPT]:
            if time.time() - old.stat().st_mtime > _LONGEST_RUN_SECONDS:  # A newer one may still be building.
                remove(old)
        return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=folder))
    except OSError as error:
        raise KernelbotError(f"Logs cannot be kept in {folder}: {error.strerror}. Pass --logs.") from error


def _remove_if_ours(log: Path) -> None:
    """Another program's log of that name is added to."""
    if log.is_file() and not log.is_symlink():
        with log.open("rb") as file:
            if file.read(len(HEADING)) == HEADING.encode():
                log.unlink()
