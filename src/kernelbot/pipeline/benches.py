"""Sets up the bench for a plan."""

import os
import tempfile
import time
from pathlib import Path

from kernelbot.build.builder import Builder
from kernelbot.build.cache import Cache
from kernelbot.build.progress import Progress
from kernelbot.git.folders import remove
from kernelbot.model.errors import KernelbotError
from kernelbot.pipeline.bench import Bench, Handover
from kernelbot.pipeline.plan import Plan

_RUNS_OF_LOGS_KEPT = 20
_LONGEST_RUN_SECONDS = 3 * 86400


def bench_for(plan: Plan, logs: Path, progress: Progress, handover: Handover | None) -> Bench:
    request = plan.request
    builder = Builder(plan.workspace, request.users_checkout or plan.workspace.user.root, logs, progress)
    cache = Cache(request.cache) if request.cache else None
    side_by_side = cache is None and plan.gate.settings.parallel
    if handover and handover.confined and (plan.terms.from_head or side_by_side):
        # A base that is built to head's orders, or beside head, is built here and reaches no cache.
        handover, cache = handover._replace(confined=False), None
    if plan.terms.gate.repairs:
        handover = None  # What an earlier attempt left there was built under the broken gate.
    return Bench(builder, cache, plan.change_name, handover)


def log_folder(chosen: Path | None, *, afresh: bool) -> Path:
    runs = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "kernelbot/logs"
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
