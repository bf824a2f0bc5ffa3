"""The address of the guide to a red check. The project has no fixed one, so it is where this kernelbot came from."""

from collections.abc import Mapping
from functools import cache
from urllib.parse import quote

from kernelbot.model import origin
from kernelbot.report.next_steps import GUIDE_PAGE


def of_job(environ: Mapping[str, str], server_url: str) -> str | None:
    """action.yml sets the variables. They are empty for an action in the workspace."""
    repository, ref = environ.get("KERNELBOT_ACTION_REPOSITORY"), environ.get("KERNELBOT_ACTION_REF")
    if not (repository and ref):
        return of_install()
    # Inside another composite action the runner gives that one's name, but still unpacks ours under our own.
    _, is_unpacked, folder = environ.get("KERNELBOT_SOURCE", "").rpartition("/_actions/")
    if is_unpacked and folder.rstrip("/").lower() != f"{repository}/{ref}".lower():
        return None
    return f"{server_url}/{repository}/blob/{quote(ref)}/{GUIDE_PAGE}"


@cache
def of_install() -> str | None:
    source = origin.installed_from()
    return source.page(GUIDE_PAGE) if source else None
