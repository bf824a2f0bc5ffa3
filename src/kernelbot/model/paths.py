"""The `paths` setting: which changes can affect the kernels."""

import re
from collections.abc import Iterable, Sequence

from pathspec import GitIgnoreSpec

from kernelbot.model.errors import BadSettings
from kernelbot.model.settings import SETTINGS_FILE


def affects_kernels(paths: Sequence[str], changed: Iterable[str]) -> bool:
    """`paths` read as in .gitignore. With none, every change counts; with only exclusions, all but those."""
    patterns = [re.sub(r"^(!?)\./", r"\1/", pattern.strip()) for pattern in paths if pattern.strip()]
    if not patterns:
        return True
    if all(pattern.startswith("!") for pattern in patterns):
        patterns.insert(0, "*")
    try:
        # One at a time, since in a whole spec `*` would outrank the exclusion of a folder.
        specs = [(not text.startswith("!"), GitIgnoreSpec.from_lines([text.removeprefix("!")])) for text in patterns]
    except (ValueError, re.error) as error:
        raise BadSettings(f"`paths` has a wrong pattern: {error}. Write patterns as in .gitignore.") from error

    def counts(path: str) -> bool:
        return next((includes for includes, spec in reversed(specs) if spec.match_file(path)), False)

    return any(path == SETTINGS_FILE or counts(path) for path in changed)
