"""Types that were only spelt anew, as `hip_bfloat16` became `__hip_bfloat16`."""

import re
from collections.abc import Iterable, Mapping

from kernelbot.compare.matching.alignment import group

_IDENTIFIER = re.compile(r"\b[A-Za-z_]\w*")
# Between digits an underscore says something: `tile_1_16` is not `tile_11_6`.
_STYLE = re.compile(r"_t$|(?<!\d)_|_(?!\d)")

Respellings = Mapping[str, str]
"""Head's spelling, by the base's."""


def respellings(base: Iterable[str], head: Iterable[str]) -> dict[str, str]:
    """From the arguments and parameters of one function on each side.

    Two names are one type's if they differ only in underscores, case or a closing `_t`, and neither side has both.
    """
    before, after = ({word for text in side for word in _IDENTIFIER.findall(text)} for side in (base, head))
    alike = group(before, after, lambda word: _STYLE.sub("", word).lower() or None)
    return {old[0]: new[0] for old, new in alike if len(old) == len(new) == 1 and old != new}


def respelt(text: str, spellings: Respellings) -> str:
    return _IDENTIFIER.sub(lambda word: spellings.get(word[0], word[0]), text) if spellings else text
