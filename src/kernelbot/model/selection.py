"""Which kernels a typed name means. Every name that a report prints for a kernel is one that means it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from kernelbot.model import names
from kernelbot.model.names import Name
from kernelbot.model.shortening import digest, packed
from kernelbot.model.snapshot import Enumerators, Kernel

_DIGEST = re.compile(r" #([0-9a-f]{4,16})$")
_SUFFIXED = re.compile(r"\b\d+[ul]{1,3}(?= ?[,>)])")
_ELLIPSIS = re.compile(r"…|\.\.\.")
_WILDCARD = re.compile(rf"{_ELLIPSIS.pattern}|\*")
_DETAIL = re.compile(r"[<(…]")
_LONGEST_EXACT = 100


class Typed:
    """A name as someone typed or pasted it. Spaces and the suffixes of numbers do not count, and `…` is any text."""

    def __init__(self, text: str) -> None:
        self.text = text.strip().strip("`")
        found = _DIGEST.search(self.text)
        self._digest = found[1] if found else None
        name = _squeezed(self.text[: found.start()] if found else self.text)
        self._pieces = _ELLIPSIS.split(name)
        self._loose_pieces = ["", *_WILDCARD.split(name.lower()), ""]
        self.has_details = bool(_DETAIL.search(name))

    def is_name_of(self, kernel: Kernel) -> bool:
        """All of a name, in which `*` is a pointer's. A shortened one may lack its outer scopes."""
        whole = _spellings(kernel.symbol, kernel.enumerators, self.has_details)
        return self._fits_digest(kernel) and any(_fits(spelling, self._pieces) for spelling in whole)

    def is_in_name_of(self, kernel: Kernel) -> bool:
        """A part of a name or of the symbol, in any case, in which `*` is any text too."""
        # A plain word needs no other spelling, which saves seconds on a library of templates.
        if self.text.isidentifier():
            texts = kernel.symbol, names.readable(kernel.symbol), *(name for _, name in kernel.enumerators)
            return self.text.lower() in "\n".join(texts).lower()
        whole = _spellings(kernel.symbol, kernel.enumerators, False)
        return self._fits_digest(kernel) and any(_fits(spelling.lower(), self._loose_pieces) for spelling in whole)

    def _fits_digest(self, kernel: Kernel) -> bool:
        return self._digest is None or digest(names.readable(kernel.symbol)).startswith(self._digest)


def named(kernels: Sequence[Kernel], text: str) -> list[Kernel]:
    """Those whose name or symbol holds the text."""
    typed = Typed(text)
    distinct = {kernel.symbol: kernel for kernel in kernels}
    wanted = {symbol for symbol, kernel in distinct.items() if typed.is_in_name_of(kernel)}
    return [kernel for kernel in kernels if kernel.symbol in wanted]


def exact_name(symbol: str) -> str:
    """One that means no other overload or instance, whatever else the build holds and whether it has sources."""
    whole, name = names.readable(symbol), names.name_of(symbol)
    plain = name.function + name.arguments + name.parameters + name.tag
    # The arguments and parameters have lost any scopes, in which alone two types may differ.
    if _squeezed(plain) == _squeezed(whole) and len(plain) <= _LONGEST_EXACT:
        return plain
    arguments = name.arguments if len(name.function + name.arguments) <= _LONGEST_EXACT else ""
    return f"{name.function}{arguments}{name.tag} #{digest(whole)[:8]}"


def search_text(kernel: Kernel) -> str:
    """For a filter that looks for each word by itself: the words of every short name, beyond the readable one's."""
    forms = names.name_of(kernel), names.name_of(kernel.symbol)
    stems = (name.function + form for name in forms for form in _packings(name.arguments + name.parameters))
    whole = names.readable(kernel.symbol)
    lines = dict.fromkeys([*stems, *(tag for name in forms for tag in name.tags), f"#{digest(whole)}"])
    return " ".join(line.strip() for line in lines if line not in whole)


def spellings(symbol: str, enumerators: Enumerators = ()) -> Iterator[str]:
    """The symbol, the readable name, and each name with and without its arguments, parameters and tags."""
    yield from (symbol, names.readable(symbol))
    for name in _forms(symbol, enumerators):
        yield from _endings(name, [name.function])


@lru_cache(maxsize=4096)
def _spellings(symbol: str, enumerators: Enumerators, without_scopes: bool) -> tuple[str, ...]:
    found = list(spellings(symbol, enumerators))
    for name in _forms(symbol, enumerators) if without_scopes else ():
        scopes = name.function.split("::")
        found += _endings(name, ["::".join(scopes[at:]) for at in range(1, len(scopes))])
    return tuple(map(_squeezed, dict.fromkeys(found)))


def _forms(symbol: str, enumerators: Enumerators) -> Iterable[Name]:
    """The author's name, the same from a build without sources, and that of the `__global__` function."""
    own, entry = names.spelt(symbol, enumerators), Name(*names.split(names.readable(symbol)))
    return dict.fromkeys([own, names.spelt(symbol), entry])


def _endings(name: Name, functions: Sequence[str]) -> Iterator[str]:
    details = dict.fromkeys(["", *_packings(name.arguments), *_packings(name.arguments + name.parameters)])
    # Without its tag, a name stands for every lambda of its function.
    tags = name.tags if len(name.tags) == 1 else ("", *name.tags)
    return (function + detail + tag for function in functions for detail in details for tag in tags)


def _packings(detail: str) -> tuple[str, str]:
    return detail, packed(detail)


def _squeezed(text: str) -> str:
    plain = _SUFFIXED.sub(lambda number: number[0].rstrip("ul"), text).replace("(anonymous namespace)::", "")
    return "".join(plain.split())


def _fits(text: str, pieces: Sequence[str]) -> bool:
    """Whether the text is the pieces in their order, with anything between them."""
    if len(pieces) == 1:
        return text == pieces[0]
    first, *middle, last = pieces
    at = len(first)
    for piece in middle:
        if (found := text.find(piece, at)) < 0:
            return False
        at = found + len(piece)
    return text.startswith(first) and text.endswith(last, at)
