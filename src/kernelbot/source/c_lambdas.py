"""The lambda expressions of a function, and which of them a symbol means.

A symbol has no line. It counts the lambdas of its function that have the same parameters, the host's among them.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from kernelbot.model.bodies import Closure
from kernelbot.source.c_text import CText, bracket_partners
from kernelbot.source.preprocessor import Token
from kernelbot.source.text import split_at_commas

_DEEPEST = 16
_FOR_THE_DEVICE = re.compile(r"device|DEVICE|LAMBDA")
_TAKES_PARENTHESES = frozenset({"__attribute__", "__launch_bounds__", "noexcept", "decltype", "requires"})
_QUALIFIERS = frozenset({"const", "volatile", "struct", "class", "enum", "typename", "__restrict__", "__restrict"})
_BUILT_IN = frozenset({"auto", "bool", "char", "double", "float", "int", "long", "short", "signed", "unsigned", "void"})


class Parameter(NamedTuple):
    """What can be told of a type without knowing the aliases."""

    words: tuple[str, ...]  # Without scopes and qualifiers.
    signs: str  # Such as `*`, or `<>const&`.

    @property
    def is_built_in(self) -> bool:
        return _BUILT_IN.issuperset(self.words)


Signature = tuple[Parameter, ...] | None
"""None where it is not known."""


class Expression(NamedTuple):
    first: int  # With `last`, the function's own tokens that hold it, which may be the call of a macro.
    last: int
    signature: Signature
    is_sure: bool  # That it was compiled, in every instance of its function.
    is_marked: bool = False  # As code for the device.
    name: str | None = None  # Of the variable that it initializes.
    inner: tuple["Expression", ...] = ()


def expressions(tokens: Sequence[Token], written: CText) -> tuple[Expression, ...]:
    """The outermost ones, in order. `tokens` are the `written` ones after preprocessing."""
    optional = {at for start in _constexpr_ifs(written) for at in range(start, written.end_of_statement(start))}
    return tuple(_Reader(tokens, optional).read(0, len(tokens), 0))


def all_of(outermost: Sequence[Expression]) -> Iterator[Expression]:
    for expression in outermost:
        yield expression
        yield from all_of(expression.inner)


def meant(outermost: Sequence[Expression], path: Sequence[Closure], kernels: Collection[Closure]) -> list[Expression]:
    """Each that a path may lead to. `kernels` end the paths of all kernels that lead through the same lambdas."""
    closure, *rest = path
    if rest:
        return [one for outer in _numbered(outermost, closure, ()) for one in meant(outer.inner, rest, kernels)]
    return _numbered(outermost, closure, kernels)


@lru_cache(maxsize=4096)  # A launcher has dozens of overloads, and each is held against every kernel.
def signature(parentheses: str) -> Signature:
    return _signature(CText(parentheses[1:-1]).tokens) if parentheses else None


def agree(written: Signature, compiled: Signature) -> bool | None:
    if written is None or compiled is None:
        return None
    if len(written) != len(compiled):
        return False
    answers = set(map(_is_same_type, written, compiled))
    return False if False in answers else None if None in answers else True


def _numbered(siblings: Sequence[Expression], closure: Closure, kernels: Collection[Closure]) -> list[Expression]:
    compiled = signature(closure.signature or "")
    numbers = [kernel.number for kernel in kernels if kernel.signature == closure.signature]
    others = {signature(kernel.signature or "") for kernel in kernels} - {compiled}

    def fits(one: Expression) -> bool:
        """A type that another kernel takes under that name is no alias."""
        answer = agree(one.signature, compiled)
        return not any(agree(one.signature, other) for other in others) if answer is None else answer

    fitting = list(filter(fits, siblings))
    known = {one.signature for one in fitting if closure.signature is None or agree(one.signature, compiled)}
    earlier, later = (sum(sign * (number - closure.number) > 0 for number in numbers) for sign in (-1, 1))

    def surely_counted(at: int, side: Sequence[Expression]) -> list[Expression]:
        """Those that share its row of numbers, if it is the one that is meant."""
        alike = {*known, fitting[at].signature} - {None}
        return [one for one in side if one.is_sure and one.signature in alike]

    def can_have_the_number(at: int) -> bool:
        has_room = len(fitting) - at > max(numbers, default=closure.number) - closure.number
        return len(surely_counted(at, fitting[:at])) <= closure.number <= at and has_room

    def leaves_a_kernel_for_each_other(at: int) -> bool:
        sides = (fitting[:at], earlier), (fitting[at + 1 :], later)
        return all(sum(one.is_marked for one in surely_counted(at, side)) <= most for side, most in sides)

    found = [at for at in range(len(fitting)) if closure.signature is None or can_have_the_number(at)]
    for is_likely in (lambda at: fitting[at].is_marked, leaves_a_kernel_for_each_other) if numbers else ():
        found = list(filter(is_likely, found)) or found
    return [fitting[at] for at in found]


class _Reader:
    def __init__(self, tokens: Sequence[Token], optional: Collection[int]) -> None:
        self._tokens, self._optional = tokens, optional
        self._texts = [token.text for token in tokens]
        self._partners = bracket_partners(self._texts)

    def read(self, at: int, end: int, depth: int) -> Iterator[Expression]:
        while at < end and depth < _DEEPEST:
            if self._may_start(at) and (found := self._lambda(at, depth)):
                at, expression = found
                yield expression
            elif close := self._block_for_a_macro(at):
                # A macro that is not known may make a lambda of it.
                yield Expression(self._tokens[at].first, self._tokens[close].last, None, is_sure=False, is_marked=True)
            at += 1

    def _may_start(self, at: int) -> bool:
        """Portability layers spell the captures as a macro, such as `KOKKOS_LAMBDA`."""
        text, before = self._texts[at], self._texts[at - 1] if at else ""
        if text == "[":
            is_subscript = (before[-1:].isalnum() or before[-1:] in "_)]>[") and before != "return"
            return not is_subscript and self._texts[at + 1 : at + 2] != ["["]
        return text.endswith("LAMBDA")

    def _lambda(self, start: int, depth: int) -> tuple[int, Expression] | None:
        """With where it ends."""
        texts, at = self._texts, self._partners.get(start, start) + 1
        taken: Sequence[str] | None = None
        while at < len(texts) and texts[at] not in ("{", "}", ";", ")", "="):
            end = self._partners.get(at, at)
            if texts[at] == "(" and taken is None and texts[at - 1] not in _TAKES_PARENTHESES:
                taken = texts[at + 1 : end]
            at = end + 1
        if texts[at : at + 1] != ["{"] or not (close := self._partners.get(at)):
            return None
        own = self._tokens[start : close + 1]
        return close, Expression(
            min(token.first for token in own),
            max(token.last for token in own),
            _signature(taken or ()),
            is_sure=own[0].is_sure and own[0].first not in self._optional,
            is_marked=any(map(_FOR_THE_DEVICE.search, texts[start:at])),
            name=texts[start - 2] if start > 1 and texts[start - 1] == "=" else None,
            inner=tuple(self.read(at + 1, close, depth + 1)),
        )

    def _block_for_a_macro(self, at: int) -> int | None:
        """Where the call ends, of a macro whose last argument is a block of statements."""
        close = self._partners.get(at + 1) if self._texts[at].isupper() else None
        if not close or self._texts[close - 1 : close + 1] != ["}", ")"]:
            return None
        opening = next((start for start in range(at, close) if self._partners.get(start) == close - 1), at)
        return close if self._texts[opening - 1] == "," and ";" in self._texts[opening:close] else None


def _constexpr_ifs(text: CText) -> Iterator[int]:
    return (at - 1 for at, token in enumerate(text.tokens) if token == "constexpr" and text.tokens[at - 1] == "if")


def _signature(tokens: Sequence[str]) -> Signature:
    if "." in tokens:  # A pack.
        return None
    return tuple(map(_parameter, split_at_commas(tokens, "([{<", ")]}>"))) if list(tokens) not in ([], ["void"]) else ()


def _parameter(tokens: Sequence[str]) -> Parameter:
    words: list[str] = []
    signs, depth = "", 0
    for before, token in zip(["", *tokens], tokens, strict=False):
        if token == "=" and not depth:
            break
        depth += (token in "<([") - (token in ">)]")
        if token in ("<", "(") and depth == 1:
            signs += "<>"
        elif depth or token in _QUALIFIERS:
            continue
        elif token in ("*", "&"):
            signs += token
        elif before == "::":
            words = [token]
        elif token in _BUILT_IN or (token.isidentifier() and not words):
            words.append(token)
    if len(words) > 1 or words == ["unsigned"]:  # As `unsigned long int` is `unsigned long`.
        words = sorted(word for word in words if word != "int")
    return Parameter(tuple(words), signs + ("const" if "const" in tokens and ("&" in signs or "*" in signs) else ""))


def _is_same_type(written: Parameter, compiled: Parameter) -> bool | None:
    if written == compiled:
        return None if "<" in written.signs else True
    if ("&" in written.signs) != ("&" in compiled.signs) or written.is_built_in or compiled.words == ("auto",):
        return False
    return None
