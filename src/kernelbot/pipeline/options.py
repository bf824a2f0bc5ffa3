"""From the options of `kernelbot compare`, which the API takes too, to a request."""

from pathlib import Path

from kernelbot.build import cache
from kernelbot.pipeline.request import Request


def request_from(
    repository: Path,
    base: str,
    head: str | None = None,
    gate: str | None = None,
    exact_base: bool = False,
    config: str | None = None,
    cache_dir: str | None = None,
    no_cache: bool = False,
    logs: str | None = None,
    **overrides: object,
) -> Request:
    """An empty value was not given."""
    return Request(
        repository,
        base,
        head or None,
        gate or None,
        exact_base,
        overrides,
        config=Path(config) if config else None,
        cache=None if no_cache else Path(cache_dir) if cache_dir else cache.default_folder(),
        logs=Path(logs) if logs else None,
    )
