"""What stands on each line of a source file, for setting machine code and edits against it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from kernelbot.model.explanation import EnclosureKind


class Statement(NamedTuple):
    line: int
    last_line: int
    uses: frozenset[str] = frozenset()  # The names that it computes with. Fortran's are in lower case.
    declares: tuple[tuple[str, str], ...] = ()  # Each variable, with the text of its `Declaration`.
    assigns: tuple[str, ...] = ()  # As written, without subscripts.
    updates: bool = False  # It reads what it assigns.
    # These two lead from a subroutine's name for a variable to its caller's.
    argument: int | None = None  # The position of what it assigns among its procedure's arguments.
    passes: tuple[str | None, ...] = ()  # Of a call, each argument that is a variable.


class ControlBlock(NamedTuple):
    """A loop, or one arm of an `if`, a `select` or a `switch`."""

    kind: EnclosureKind
    heading: str
    line: int
    last_line: int


class Structure:
    def __init__(
        self,
        code: Sequence[str],
        statements: Iterable[Statement],
        blocks: Iterable[ControlBlock],
        definition: Callable[[int], Sequence[int]],
    ) -> None:
        self.code = code  # Each line, without its comment and its spaces.
        self.statements = list(statements)
        self.definition = definition  # The lines of the procedure, type, macro or constant that starts on a line.
        self._blocks = list(blocks)
        self._on_line: dict[int, list[Statement]] = defaultdict(list)
        for statement in self.statements:
            for line in range(statement.line, statement.last_line + 1):
                self._on_line[line].append(statement)

    def uses(self, line: int) -> set[str]:
        return {name for statement in self._on_line.get(line, ()) for name in statement.uses}

    def action(self, line: int) -> Statement | None:
        """The assignment or call on a line. Several count as one, since a line table cannot tell them apart."""
        acting = [one for one in self._on_line.get(line, ()) if one.assigns or one.passes]
        if len(acting) < 2:
            return next(iter(acting), None)
        assigns = tuple(dict.fromkeys(name for one in acting for name in one.assigns))
        return Statement(line, line, assigns=assigns, updates=all(one.updates for one in acting))

    def around(self, line: int) -> list[ControlBlock]:
        """The innermost first."""
        holding = (one for one in self._blocks if one.line <= line <= one.last_line)
        return sorted(holding, key=lambda one: one.last_line - one.line)
