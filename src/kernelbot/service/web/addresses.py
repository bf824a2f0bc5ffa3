"""The addresses of a repository's pages."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from urllib.parse import urlencode

from flask import request

from kernelbot.model.result import Pair, Result
from kernelbot.service.store.tables import KnownRepository
from kernelbot.service.web.runs import Summary


def page(repository: KnownRepository, path: str = "", query: Mapping[str, object] | None = None) -> str:
    """Empty parameters are left out. A page can hold thousands of links, for which `url_for` is too slow."""
    given = {name: value for name, value in (query or {}).items() if value}
    return f"{request.script_root}/repos/{repository.name}{path}" + (f"?{urlencode(given)}" if given else "")


def kernel(repository: KnownRepository, track: int) -> str:
    return page(repository, f"/kernels/{track:x}")


def commit(repository: KnownRepository, sha: str, key: str = "") -> str:
    return page(repository, f"/commits/{sha}", {"key": key})


def run(number: int) -> str:
    return f"{request.script_root}/runs/{number}"


def log(home: str, summary: Summary) -> str:
    """That of a workflow is on GitHub, where the repository's `home` is."""
    return f"{home}/actions/runs/{summary.workflow_run}" if summary.workflow_run else f"{run(summary.run.id)}/log"


def histories(
    repository: KnownRepository, result: Result, tracks: Sequence[int | None]
) -> Callable[[Pair], str | None]:
    """For a report's links. There is a track, or None, for each of the result's pairs."""

    def identity(pair: Pair) -> Hashable:
        """A report shows a kernel with the occupancy at its launch, so it need not equal the stored one."""
        return pair.kernel.image, pair.kernel.symbol, pair.kernel.fingerprint

    found = {
        identity(pair): kernel(repository, track) for pair, track in zip(result.pairs, tracks, strict=True) if track
    }
    return lambda pair: found.get(identity(pair))
