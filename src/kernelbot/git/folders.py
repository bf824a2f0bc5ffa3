"""Folders that last for one run."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kernelbot.model.errors import BadSettings


@contextmanager
def scratch_folder(parent: Path | None) -> Iterator[Path]:
    """A new folder under `parent`, or under the temporary folder, that is removed afterwards."""
    try:
        if parent:
            parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="kernelbot-", dir=parent)).resolve()
    except OSError as error:
        raise BadSettings(f"{error.filename} cannot be made: {error.strerror}. Set `work-dir`.") from error
    try:
        (folder / ".gitignore").write_text("*\n")  # It may lie inside the working tree.
        yield folder
    finally:
        remove(folder)


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # Package managers make their folders read-only.
        subprocess.run(["chmod", "-R", "u+rwX", folder], capture_output=True)
        shutil.rmtree(folder, ignore_errors=True)
