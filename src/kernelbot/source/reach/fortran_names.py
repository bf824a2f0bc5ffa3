"""What a name means at one place in a Fortran program."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from kernelbot.source.reach.fortran_scopes import Declared, Scope
from kernelbot.source.reach.fortran_units import FortranUnits, Unit
from kernelbot.source.text import split_at_commas

_STRING = re.compile(r""""[^"]*"|'[^']*'""")
_MEMBER = re.compile(r"% *(\w+)")
_NAME = re.compile(r"(?<!\w)[a-z]\w*|(?<=[\d.]_)[a-z]\w*")  # The second is a literal's kind, as in `1.0_wp`.


class Meaning(NamedTuple):
    """A procedure or type, or with a name, a variable or parameter that the scope declares."""

    unit: Unit
    scope: Scope
    name: str | None = None

    @property
    def declarations(self) -> list[Declared]:
        return self.scope.declared[self.name] if self.name else []

    def has(self, attribute: str) -> bool:
        return any(attribute in _attributes(one.attributes) for one in self.declarations)

    @property
    def bounds(self) -> str | None:
        """With their brackets. None for a scalar."""
        for one in self.declarations:
            start = re.match(r"[\w${}]+ *(?=\()", one.entity) or re.search(r"\bdimension *(?=\()", one.attributes)
            if start:
                inside = "".join(split_at_commas(start.string[start.end() :])[0])
                return inside[: inside.rfind(")") + 1]
        return None

    @property
    def is_local_variable(self) -> bool:
        return self.name is not None and self.scope.kind != "module" and not self.has("parameter")


@lru_cache(maxsize=1 << 14)
def names_in_code(text: str) -> tuple[str, ...]:
    """In order and without repeats. Components are no names of the scope."""
    code = text if text.startswith(("$:", "#:")) else _STRING.sub("", text)  # To fypp, code is a string.
    return tuple(dict.fromkeys(_NAME.findall(_MEMBER.sub("", code))))


@lru_cache(maxsize=1 << 12)
def _attributes(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"(?:^|,) *(\w+)", text))


def members_in_code(text: str) -> list[str]:
    return _MEMBER.findall(text)


class FortranNames:
    def __init__(self, units: FortranUnits) -> None:
        self._meanings: dict[tuple[Scope, str], list[Meaning]] = {}
        self._defining = cache(units.defining)

    def meanings(self, unit: Unit, scope: Scope, name: str) -> list[Meaning]:
        """Several for a generic name, or where twins define it. None for an intrinsic, or another project's name."""
        for around_unit, around in self._outwards(unit, scope):
            if found := self._in_scope(around_unit, around, name):
                return found
        return []

    def external(self, unit: Unit, name: str) -> list[Meaning]:
        return [Meaning(*found) for found in self._defining(name, "procedure", unit)]

    def types(self, meanings: Iterable[Meaning]) -> list[Meaning]:
        """Those of some variables, with the types of their components and the types that they extend."""
        waiting = list(meanings)
        seen = set(waiting)
        for meaning in waiting:  # It grows on the way.
            unit, scope, name = meaning
            if name:
                texts = [
                    one.entity if one.attributes == "associate" else one.attributes for one in meaning.declarations
                ]
            elif scope.kind == "type":
                texts = [unit.statements[scope.start].text]
                texts += (one.attributes for declarations in scope.declared.values() for one in declarations)
            else:
                continue
            for other in names_in_code(" ".join(texts)):
                found = [one for one in self.meanings(unit, scope, other) if one not in seen]
                seen.update(found)
                waiting += found
        return [meaning for meaning in waiting if meaning.scope.kind == "type" and not meaning.name]

    def bound(self, derived: Meaning, member: str) -> list[Meaning]:
        """The procedures that a type binds to a name."""
        unit, scope, _ = derived
        bindings = scope.generics.get(member, [])
        procedures = [target for binding in bindings for target in scope.generics.get(binding, [binding])]
        return [meaning for procedure in procedures for meaning in self.meanings(unit, scope, procedure)]

    def _outwards(self, unit: Unit, scope: Scope) -> Iterator[tuple[Unit, Scope]]:
        around: Scope | None = scope
        while around:
            if around.kind != "type":
                yield unit, around
            if around.extends:
                yield from self._defining(around.extends, "module", unit)
            around = around.parent

    def _in_scope(self, unit: Unit, scope: Scope, name: str) -> list[Meaning]:
        if (scope, name) not in self._meanings:
            self._meanings[scope, name] = []  # Modules that use each other in a circle do not compile, but must end.
            found = self._own(unit, scope, name)
            if not found or name in scope.generics:  # Several modules may add to one generic.
                found += self._imported(unit, scope, name)
            self._meanings[scope, name] = list(dict.fromkeys(found))
        return self._meanings[scope, name]

    def _own(self, unit: Unit, scope: Scope, name: str) -> list[Meaning]:
        if name in scope.declared:
            return [Meaning(unit, scope, name)]
        found = []
        for inner in scope.inner.get(name, ()):
            if inner.kind != "module":
                bodies = self.external(unit, name) if inner.is_interface_body else []
                found += bodies or [Meaning(unit, inner)]
        for specific in scope.generics.get(name, ()):
            found += self.meanings(unit, scope, specific) if specific != name else []
        return found

    def _imported(self, unit: Unit, scope: Scope, name: str) -> Iterator[Meaning]:
        for use in scope.uses:
            is_hidden = use.only or name in use.renames.values()
            if remote := use.renames.get(name, None if is_hidden else name):
                for module_unit, module in self._defining(use.module, "module", unit):
                    if module.access.get(remote, module.access.get("")) != "private":
                        yield from self._in_scope(module_unit, module, remote)
