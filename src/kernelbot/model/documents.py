"""Saved scans and results, as JSON."""

import codecs
from pathlib import Path
from typing import TypeVar

import msgspec

from kernelbot.model.errors import BadInput
from kernelbot.model.result import Result
from kernelbot.model.snapshot import FORMAT, Snapshot

Document = TypeVar("Document", Snapshot, Result)

MAX_BYTES = 1536 << 20

_WRITERS = {Snapshot: ("saved scan", "kernelbot scan"), Result: ("result", "kernelbot diff")}


class _Versioned(msgspec.Struct):
    format: int


def encode(document: Snapshot | Result) -> bytes:
    return msgspec.json.encode(document) + b"\n"


def decode(data: bytes, kind: type[Document], name: str) -> Document:
    """Validate `data`, which error messages call `name`."""
    noun, command = _WRITERS[kind]
    _refuse_size(len(data), name)
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        version = msgspec.json.decode(data, type=_Versioned).format
        if version != FORMAT:
            raise BadInput(f"{name} has format {version}, and this kernelbot reads format {FORMAT}. Upgrade kernelbot.")
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInput(f"{name} is not a {noun}: {error}. Write one with `{command} --format json`.") from error


def load(path: Path, kind: type[Document]) -> Document:
    try:
        _refuse_size(path.stat().st_size, str(path))
        with path.open("rb") as file:
            data = file.read() if path.is_file() else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    return decode(data, kind, str(path))


def _refuse_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise BadInput(f"{name} is larger than {MAX_BYTES >> 20:,} MiB. Check it, or take fewer binaries at once.")
