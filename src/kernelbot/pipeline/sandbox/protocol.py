"""What crosses between the host and a child. The child runs a change's code, so its reply is untrusted."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from kernelbot.builds.cache import Shelf
from kernelbot.model.errors import BadInput
from kernelbot.model.result import Result
from kernelbot.model.snapshot import Snapshot
from kernelbot.pipeline.measuring.bench import Handover, Want
from kernelbot.pipeline.request import Request

REQUEST_FILE, REPLY_FILE = "request.json", "reply.json"

_MAX_BYTES = 512 << 20


class _Order(Struct, frozen=True, tag=str.lower):
    request: Request


class Compare(_Order, frozen=True):
    handover: Path
    confined: bool


class Supply(_Order, frozen=True):
    """Build the base that a confined comparison wants."""

    handover: Path
    want: Want


class Store(_Order, frozen=True):
    promote: bool


Order = Compare | Supply | Store


class Reply(Struct, frozen=True, omit_defaults=True):
    result: Result | None = None
    snapshot: Snapshot | None = None
    want: Want | None = None  # There is no result until this base is supplied.
    error: str | None = None


def handover_in(folder: Path, *, confined: bool = False) -> Handover:
    """Each side has a folder of its own, so that head's container can be kept from writing the base's."""
    return Handover(Shelf(folder / "base/built"), Shelf(folder / "head/built"), confined)


def write(path: Path, message: Order | Reply) -> None:
    path.write_bytes(msgspec.json.encode(message, enc_hook=str))


def read_order(folder: Path) -> Order:
    order: Order = _decode(folder / REQUEST_FILE, Order)
    return order


def read_reply(folder: Path) -> Reply | None:
    """A link that a build left in its container would point at the host's files here."""
    path = folder / REPLY_FILE
    if path.is_symlink() or not path.is_file():
        return None
    if path.stat().st_size > _MAX_BYTES:
        raise BadInput(f"The build's result is over {_MAX_BYTES >> 20} MiB. Compare fewer binaries at once.")
    reply: Reply = _decode(path, Reply)
    return reply


def _decode(path: Path, kind: Any) -> Any:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind, dec_hook=lambda _, text: Path(text))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        advice = "If kernelbot runs in an image of your own, build that again from this release."
        raise BadInput(f"The build's {path.name} cannot be read: {error}. {advice}") from error
