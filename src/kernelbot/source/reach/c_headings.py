"""Reads a C++ declaration up to its body, without knowing which names are types."""

from collections.abc import Sequence
from typing import NamedTuple

OPERATOR = "operator"
"""The name of every overloaded operator."""

CLASS_KEYS = ("struct", "class", "union", "enum")
ATTRIBUTES = ("__attribute__", "__launch_bounds__", "__declspec", "__align__", "alignas", "_Pragma")
ASSERTIONS = ("static_assert", "_Static_assert")
NOT_A_NAME = {*ATTRIBUTES, "decltype", "noexcept", "requires", "sizeof", "throw", "explicit", *ASSERTIONS}
_DEEPEST = 32  # Of template arguments.
_LONGEST_NAME = 64  # In tokens, with its qualifiers.


class Heading(NamedTuple):
    """A declaration up to its body or its end."""

    plain: list[int]  # Its tokens outside all brackets, with the opening ones.
    stop: int  # At the `{` or `;`.


class Tokens(NamedTuple):
    tokens: list[str]
    lines: Sequence[int]
    partners: dict[int, int]
    macro: str | None  # The one whose call gave them.

    def heading(self, at: int, end: int) -> Heading:
        plain: list[int] = []
        has_value = has_initializers = has_parameters = False
        while at < end and (token := self.tokens[at]) != ";":
            before = self.tokens[at - 1]
            if token == "{" and not has_value and not (has_initializers and before not in ")}"):
                if has_parameters or self._opens_a_scope(plain):
                    break
                has_value = True  # Such as `int n{4}`.
            if token == OPERATOR:
                plain.append(at)
                at += 2
                while at < end and self.tokens[at] not in "(;":
                    at += 1
                continue
            if token == "<" and before.isidentifier() and not has_value:
                at = _past_angles(self.tokens, at, end, self.partners)
                continue
            has_value |= token == "="
            has_parameters |= token == "(" and before not in NOT_A_NAME
            has_initializers |= token == ":" and before in (")", "noexcept") and not self._opens_a_scope(plain)
            if token[0] != "#":
                plain.append(at)
            at = self.partners.get(at, at) + 1
        return Heading(plain, min(at, end))

    def _opens_a_scope(self, plain: list[int]) -> bool:
        return any(self.tokens[index] in (*CLASS_KEYS, "namespace", "extern") for index in plain)

    def function_name(self, heading: Heading) -> int | None:
        """Macros that take arguments may stand before the name, and initializers or a return type after it."""
        name = None
        for before, at in zip(heading.plain, heading.plain[1:], strict=False):
            word, token = self.tokens[before], self.tokens[at]
            if token in ("=", ":", "->", "requires"):
                break
            if token == "(" and word.isidentifier() and word not in NOT_A_NAME:
                if self.tokens[at + 1 : at + 2] != ["*"] and not (name is not None and word.isupper()):
                    name = before
            elif name is not None and token.isidentifier() and self._is_class(heading, name):
                name = None
        return name

    def _is_class(self, heading: Heading, name: int) -> bool:
        """As in `struct ALIGNED(16) Pair`, or after a macro call that ends without a semicolon."""
        return self.tokens[name].isupper() and any(self.tokens[index] in CLASS_KEYS for index in heading.plain)


def _past_angles(tokens: Sequence[str], start: int, end: int, partners: dict[int, int]) -> int:
    at, depth = start, 0
    while at < end and tokens[at] != ";" and depth < _DEEPEST:
        if tokens[at] == "<" and tokens[at - 1].isidentifier():
            depth += 1
        elif tokens[at] == ">":
            depth -= 1
            if not depth:
                return at + 1
        at = partners.get(at, at) + 1
    return start + 1


def qualifiers(tokens: Sequence[str], name: int) -> tuple[str, ...]:
    """For `c` in `a::b<T>::c`, `a` and `b`."""
    found: list[str] = []
    at = name - (name > 0 and tokens[name - 1] in ("~", "template"))
    first = max(name - _LONGEST_NAME, 0)
    while at > first + 1 and tokens[at - 1] == "::":
        at, depth = at - 2, 0
        while at > first and (depth or tokens[at] == ">") and tokens[at] != ";":
            depth += (tokens[at] == ">") - (tokens[at] == "<")
            at -= 1
        if not tokens[at].isidentifier() or tokens[at] == "return":
            break
        found.append(tokens[at])
    return tuple(reversed(found))
