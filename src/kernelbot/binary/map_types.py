"""OpenMP's table of map types. A variable has a row, and then one for each of its members that is mapped."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from kernelbot.model.launch import Maps

# From LLVM's `OpenMPOffloadMappingFlags`.
_TO, _FROM, _ALWAYS, _POINTEE = 0x1, 0x2, 0x4, 0x10
_PRIVATE, _LITERAL, _IMPLICIT, _PRESENT, _ATTACH = 0x80, 0x100, 0x200, 0x1000, 0x4000
_MEMBER_OF = 48  # The bits from here up give the position of a row's variable, counted from 1.


class _Variable(NamedTuple):
    type: int  # That of its data.
    descriptors: int


def counted(types: Sequence[int], mappers: int) -> Maps:
    variables = list(_variables(types))

    def having(flag: int) -> int:
        return sum(bool(variable.type & flag) for variable in variables)

    # A pointer that no clause names is only looked up.
    looked_up = sum(variable.type & (_TO | _FROM | _PRESENT | _IMPLICIT) == _IMPLICIT for variable in variables)
    return Maps(
        variables=len(variables),
        to_device=having(_TO),
        from_device=having(_FROM),
        always=sum(bool(variable.type & _ALWAYS and variable.type & (_TO | _FROM)) for variable in variables),
        present=having(_PRESENT) + looked_up,
        descriptors=sum(variable.descriptors for variable in variables),
        mappers=mappers,
    )


def only_allocated(types: Sequence[int]) -> int:
    """The variables whose data is not copied."""
    return sum(not variable.type & (_TO | _FROM | _PRESENT) for variable in _variables(types))


def _variables(types: Sequence[int]) -> Iterator[_Variable]:
    rows = defaultdict(list)
    for position, row in enumerate(types, 1):
        if not row & (_PRIVATE | _LITERAL | _ATTACH):
            rows[row >> _MEMBER_OF or position].append(row)
    for its_rows in rows.values():
        # Flang gives a descriptor `always, to`, whatever the clause says of the array that it points to.
        pointees = [row for row in its_rows if row & _POINTEE]
        has_descriptors = any(row & (_ALWAYS | _TO | _POINTEE) == _ALWAYS | _TO for row in its_rows)
        yield _Variable(reduce(int.__or__, pointees or its_rows), len(pointees) if has_descriptors else 0)
