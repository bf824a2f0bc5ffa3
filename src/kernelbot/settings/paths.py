"""The `paths` setting: which changes can affect the kernels."""

import re
from collections.abc import Collection, Iterable, Sequence

import bracex
from pathspec import GitIgnoreSpec

from kernelbot.model.errors import BadSettings
from kernelbot.settings.schema import SETTINGS_FILE

_MOST_ALTERNATIVES = 1000


def affects_kernels(paths: Sequence[str], changed: Iterable[str]) -> bool:
    """`paths` read as in .gitignore. With none, every change counts; with only exclusions, all but those."""
    patterns = [pattern.strip() for pattern in paths if pattern.strip()]
    if not patterns:
        return True
    if all(pattern.startswith("!") for pattern in patterns):
        patterns.insert(0, "*")
    # One at a time, since in a whole spec `*` would outrank the exclusion of a folder.
    specs = [(not pattern.startswith("!"), _spec(pattern.removeprefix("!"))) for pattern in patterns]

    def counts(path: str) -> bool:
        return next((includes for includes, spec in reversed(specs) if spec.match_file(path)), False)

    return any(path == SETTINGS_FILE or counts(path) for path in changed)


def unmatched(paths: Sequence[str], tracked: Collection[str]) -> tuple[str, ...]:
    """A mistyped pattern would let every change pass unbuilt. An exclusion that matches nothing does no harm."""
    including = [pattern for pattern in map(str.strip, paths) if pattern and not pattern.startswith("!")]
    return tuple(pattern for pattern in including if not any(map(_spec(pattern).match_file, tracked)))


def alternatives(pattern: str) -> list[str]:
    """`*.{c,h}` gives `*.c` and `*.h`."""
    try:
        return bracex.expand(pattern, keep_escapes=True, limit=_MOST_ALTERNATIVES)
    except bracex.ExpansionLimitException as error:
        raise BadSettings(f"`{pattern}` has over {_MOST_ALTERNATIVES:,} alternatives. Use `*` for some.") from error


def _spec(pattern: str) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(re.sub(r"^\./", "/", each) for each in alternatives(pattern))
    except (ValueError, re.error) as error:
        raise BadSettings(f"`paths` has a wrong pattern: {error}. Write patterns as in .gitignore.") from error
