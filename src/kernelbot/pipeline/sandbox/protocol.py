"""What crosses between the host and a child. The child runs a change's code, so its reply is untrusted."""

import os
import shutil
import threading
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from kernelbot.builds.builder import Builder
from kernelbot.builds.compiler_cache.server import private_address
from kernelbot.builds.compiler_cache.store import shut_out
from kernelbot.builds.probe import Toolchain
from kernelbot.builds.progress import Progress
from kernelbot.builds.recipe import Measurement
from kernelbot.git.folders import scratch_folder
from kernelbot.git.repository import Repository
from kernelbot.git.workspace import Workspace
from kernelbot.model.errors import BadInput, KernelbotError, message_of
from kernelbot.model.timing import RunFailure, RunSummary
from kernelbot.pipeline.jobs import Inspection, Outcome
from kernelbot.pipeline.tasks import Building, Inspecting, Launching, Probing, Running, Task

_ORDER_FILE, _REPLY_FILE, _CODE_FILE, _TREE_FILE = "request.json", "reply.json", "code", "tree"
_MAX_BYTES = 512 << 20
_OUTCOMES: dict[type[Task], Any] = {
    Probing: Toolchain,
    Launching: str | None,
    Building: Measurement,
    Inspecting: Inspection,
    Running: RunSummary,
}


class Order(Struct, frozen=True):
    task: Task
    repository: Path
    users_checkout: Path
    work_folder: Path | None
    log_folder: Path


class _Reply(Struct, frozen=True, omit_defaults=True):
    outcome: msgspec.Raw = msgspec.Raw(b"null")
    run_failure: RunFailure | None = None
    error: str | None = None


def write_order(folder: Path, order: Order) -> None:
    if isinstance(task := order.task, Building) and task.recipe.keep_tree:
        order = replace(order, task=replace(task, recipe=task.recipe._replace(keep_tree=str(folder / _TREE_FILE))))
    (folder / _ORDER_FILE).write_bytes(msgspec.json.encode(order, enc_hook=str))


def answer(folder: Path, progress: Progress) -> None:
    """In the child."""
    try:
        order: Order = _decode((folder / _ORDER_FILE).read_bytes(), Order)
        (folder / _ORDER_FILE).unlink()  # It holds the credentials of `prepare`.
        outcome = _perform(order, folder, progress)
        is_failure = isinstance(outcome, RunFailure)
        reply = _Reply(run_failure=outcome) if is_failure else _Reply(msgspec.Raw(msgspec.json.encode(outcome)))
    except Exception as error:
        reply = _Reply(error=message_of(error))
    (folder / _REPLY_FILE).write_bytes(msgspec.json.encode(reply))


def has_reply(folder: Path) -> bool:
    return _left_in(folder, _REPLY_FILE) is not None


def read_reply(folder: Path, task: Task) -> Outcome:
    """Raises KernelbotError, in the child's own words."""
    if (folder / _REPLY_FILE).stat().st_size > _MAX_BYTES:
        raise BadInput(f"The build's result is over {_MAX_BYTES >> 20} MiB. Compare fewer binaries at once.")
    reply: _Reply = _decode((folder / _REPLY_FILE).read_bytes(), _Reply)
    if reply.error:
        raise KernelbotError(reply.error)
    if reply.run_failure and isinstance(task, Running):
        return reply.run_failure
    outcome = _decode(reply.outcome, _OUTCOMES[type(task)])
    if not isinstance(outcome, Measurement):
        return outcome
    # The paths are the host's to name, or a build could have any of its files mounted.
    return replace(outcome, code_objects=_left_in(folder, _CODE_FILE), tree=_left_in(folder, _TREE_FILE), cached=False)


def _perform(order: Order, folder: Path, progress: Progress) -> Outcome:
    with scratch_folder(order.work_folder) as scratch, private_address() as address:
        environment = shut_out(os.environ, scratch) | address
        os.environ.clear()
        os.environ.update(environment)
        workspace = Workspace(Repository.at(order.repository), scratch)
        builder = Builder(workspace, order.users_checkout, order.log_folder, progress)
        outcome = order.task.perform(builder, threading.Event())
        if isinstance(outcome, Measurement) and outcome.code_objects:
            shutil.move(outcome.code_objects, folder / _CODE_FILE)
        return outcome


def _left_in(folder: Path, name: str) -> str | None:
    """A link that a build left in its container would point at the host's files here."""
    path = folder / name
    return str(path) if path.is_file() and not path.is_symlink() else None


def _decode(data: bytes | msgspec.Raw, kind: Any) -> Any:
    try:
        return msgspec.json.decode(data, type=kind, dec_hook=lambda _, text: Path(text))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        advice = "If kernelbot runs in an image of your own, build that again from this release."
        raise BadInput(f"A message between kernelbot and its build cannot be read: {error}. {advice}") from error
