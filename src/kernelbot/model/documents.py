"""Saved scans, results and bisections, as JSON."""

import codecs
from typing import TypeVar

import msgspec

from kernelbot.model.bisection import Bisection
from kernelbot.model.errors import BadInput
from kernelbot.model.result import Result
from kernelbot.model.snapshot import FORMAT, Snapshot

Document = TypeVar("Document", Snapshot, Result, Bisection)

MAX_BYTES = 1536 << 20

_WRITERS = {
    Snapshot: ("saved scan", "kernelbot scan"),
    Result: ("result", "kernelbot diff"),
    Bisection: ("bisection", "kernelbot bisect"),
}


class _Versioned(msgspec.Struct):
    format: int


class _Searched(msgspec.Struct):
    suspects: msgspec.Raw


def encode(document: Snapshot | Result) -> bytes:
    return msgspec.json.encode(document) + b"\n"


def decode(data: bytes, kind: type[Document], name: str) -> Document:
    """Validate `data`, which error messages call `name`."""
    noun, command = _WRITERS[kind]
    refuse_size(len(data), name)
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        version = msgspec.json.decode(data, type=_Versioned).format
        if version != FORMAT:
            raise BadInput(f"{name} has format {version}, and this kernelbot reads format {FORMAT}. Upgrade kernelbot.")
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInput(f"{name} is not a {noun}: {error}. Write one with `{command} --format json`.") from error


def decode_report(data: bytes, name: str) -> Result | Bisection:
    try:
        msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8), type=_Searched)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return decode(data, Result, name)
    return decode(data, Bisection, name)


def refuse_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise BadInput(f"{name} is larger than {MAX_BYTES >> 20:,} MiB. Check it, or take fewer binaries at once.")
