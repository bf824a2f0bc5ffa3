"""The results that a workflow run uploaded. A fork wrote them, so neither their names nor their sizes are trusted."""

import re
import tempfile
import zipfile
import zlib
from operator import attrgetter
from typing import IO

import requests

from kernelbot.github import news
from kernelbot.github.client import TIMEOUT, Client, TryAgain
from kernelbot.github.errors import NotFound
from kernelbot.github.payloads import Artifact
from kernelbot.github.target import ARTIFACT_NAME, KEY, RESULT_FILE, SCAN_FILE
from kernelbot.model.documents import Document
from kernelbot.model.errors import BadInput
from kernelbot.model.result import Result
from kernelbot.model.snapshot import Snapshot

MAX_ARCHIVE_BYTES = 64 << 20
_NAME = re.compile(f"{ARTIFACT_NAME}(?:-({KEY.pattern}))?")


def by_key(client: Client, run_id: int) -> dict[str, Artifact]:
    """Where several attempts uploaded under one name, the last."""
    listed = sorted(client.pages(f"actions/runs/{run_id}/artifacts", Artifact, "artifacts"), key=attrgetter("id"))
    return {match[1] or "": artifact for artifact in listed if (match := _NAME.fullmatch(artifact.name))}


def read(client: Client, artifact: Artifact) -> Result:
    return _document(client, artifact, RESULT_FILE, Result)


def read_scan(client: Client, artifact: Artifact) -> Snapshot:
    return _document(client, artifact, SCAN_FILE, Snapshot)


def _document(client: Client, artifact: Artifact, file_name: str, kind: type[Document]) -> Document:
    name = f"The artifact {artifact.name}"
    with tempfile.TemporaryFile() as download:
        try:
            client.persist(lambda: _download(client.location(f"actions/artifacts/{artifact.id}/zip"), download, name))
        except NotFound as error:
            raise BadInput(f"{name} has expired or was deleted. Run the workflow again.") from error
        try:
            with zipfile.ZipFile(download) as archive:
                member = archive.getinfo(file_name)
                # Python inflates the other methods without a bound, and GitHub writes none of them.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise zipfile.BadZipFile
                with archive.open(member) as file:
                    return news.decode(file, member.file_size, kind, f"{name}'s {file_name}")
        except (KeyError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
            raise BadInput(f"{name} holds no readable {file_name}. Check the step that uploads it.") from error


def _download(url: str, file: IO[bytes], name: str) -> None:
    """The URL is signed and lasts a minute. It is another host's, so it gets no token."""
    file.seek(0)
    file.truncate()
    try:
        with requests.get(url, stream=True, timeout=TIMEOUT) as response:
            response.raise_for_status()
            for chunk in response.iter_content(1 << 20):
                file.write(chunk)
                if file.tell() > MAX_ARCHIVE_BYTES:
                    limit = MAX_ARCHIVE_BYTES >> 20
                    raise BadInput(f"{name} is larger than {limit} MiB. Upload nothing else under that name.")
    except requests.RequestException as error:
        raise TryAgain(f"the download of an artifact broke off ({type(error).__name__})") from error
