"""Where a run's build logs are kept."""

import os
import tempfile
import time
from pathlib import Path

from kernelbot.git.folders import remove
from kernelbot.model.errors import KernelbotError

_RUNS_OF_LOGS_KEPT = 20
_LONGEST_RUN_SECONDS = 3 * 86400


def default_folder() -> Path:
    """It holds a folder for each run."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "kernelbot/logs"


def log_folder(chosen: Path | None, *, afresh: bool) -> Path:
    runs = default_folder()
    try:
        (chosen or runs).mkdir(parents=True, exist_ok=True)
        if chosen:
            tempfile.TemporaryFile(dir=chosen).close()
            for side in ("base", "head") if afresh else ():
                (chosen / f"{side}.log").unlink(missing_ok=True)
            return chosen
        for old in sorted(runs.iterdir())[: 1 - _RUNS_OF_LOGS_KEPT]:
            if time.time() - old.stat().st_mtime > _LONGEST_RUN_SECONDS:  # A newer one may still be building.
                remove(old)
        return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=runs))
    except OSError as error:
        raise KernelbotError(f"Logs cannot be kept in {chosen or runs}: {error.strerror}. Pass --logs.") from error
