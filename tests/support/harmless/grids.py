"""Kernels over a grid, in no language, and the harmless edits to their indexing, their tiles and their launches.

Subscripts are listed with the fastest first, and the lanes always run over that one.
"""

from copy import deepcopy
from dataclasses import dataclass, field

NEIGHBOURS = ["plain", "plain", "shifted", "shifted", "above", "clamped", "periodic", "mirrored"]
OTHERS = ["coarse", "broadcast", "gathered", "transposed"]


@dataclass
class Grid:
    name: str
    double: bool
    rank: int
    storage: str  # In Fortran: `explicit`, `assumed`, `allocatable` or `field`.
    terms: list[tuple[str, str]]  # An array, and how it is indexed.
    extent: int | None  # Of the fastest dimension, where that is a constant.
    transpose: str | None = None  # The side that has the stride, `read` or `write`, or in HIP `tile`.
    ghosts: int = 0
    mapping: str = "nested"  # Or `flat`, with the indices from a division, or in HIP `strided` over the grid.
    long: bool = False  # Its indices have 64 bits.
    letters: str = "ijk"
    rounds: str | None = None  # Of an inner loop over a further dimension.
    backwards: bool = False
    unroll: int | None = None
    staged: bool = False  # In HIP, a row goes through LDS.
    tile: int = 16
    pad: int = 1
    block: int = 256
    launch: str = "literal"
    bounded: bool = False
    collapse: int = 3
    clauses: list[str] = field(default_factory=list)
    maps: str = "implicit"


def new_grid(dice, name):
    grid = Grid(
        name,
        double=dice.random() < 0.6,
        rank=dice.choice([2, 3]),
        storage=dice.choice(["explicit", "assumed", "allocatable", "field"]),
        terms=[(dice.choice("ab"), dice.choice(NEIGHBOURS)) for _ in range(dice.randint(1, 3))],
        extent=dice.choice([None, None, None, 64, 100, 250]),
        mapping=dice.choice(["nested", "nested", "flat"]),
        rounds=dice.choice([None, None, "m", "4"]),
        tile=dice.choice([16, 32]),
        collapse=dice.choice([2, 3, 3]),
        maps=dice.choice(["implicit", "tofrom"]),
    )
    if dice.random() < 0.25:
        grid.transpose, grid.rank, grid.rounds = dice.choice(["read", "write", "tile"]), 2, None
    elif dice.random() < 0.25:
        grid.terms.append(("b", dice.choice(OTHERS)))
    return grid


def new_neighbour(dice, grid):
    grid.terms.append((dice.choice("abc"), dice.choice(NEIGHBOURS)))


def new_table(dice, grid):
    """New work may well be strided."""
    grid.terms.append(("c", dice.choice(OTHERS)))


def new_gather(dice, grid):
    at = dice.randrange(len(grid.terms))
    grid.terms[at] = grid.terms[at][0], "gathered"


def new_boundary(dice, grid):
    at = dice.randrange(len(grid.terms))
    grid.terms[at] = grid.terms[at][0], dice.choice(NEIGHBOURS)


def dropped_term(dice, grid):
    if grid.terms[1:]:
        del grid.terms[dice.randrange(len(grid.terms))]


def ghost_cells(dice, grid):
    grid.ghosts += dice.randint(1, 3)


def new_mapping(dice, grid):
    grid.mapping = dice.choice([other for other in ("nested", "flat", "strided") if other != grid.mapping])


def new_extent(dice, grid):
    grid.extent = dice.choice([other for other in (None, 64, 100, 250) if other != grid.extent])


def long_indices(dice, grid):
    grid.long = True


def transposed_throughout(dice, grid):
    """The loops swap, and so do the subscripts."""
    grid.letters = dice.choice(["jik", "kji", "jki"])


def new_tile(dice, grid):
    if grid.transpose:
        grid.transpose = "tile" if grid.transpose != "tile" else grid.transpose
        grid.tile, grid.pad = dice.choice([16, 32]), dice.choice([1, 1, 3])
    else:
        grid.staged = True


def other_side(dice, grid):
    grid.transpose = {"read": "write", "write": "read"}.get(grid.transpose, grid.transpose)


def new_rounds(dice, grid):
    if not grid.transpose:
        grid.rounds, grid.backwards = dice.choice(["m", "3", "6"]), dice.random() < 0.3
        grid.unroll = dice.choice([None, 2, 4]) if grid.rounds == "m" else None


def new_block(dice, grid):
    grid.block = dice.choice([64, 128, 512])
    grid.clauses.append(f"thread_limit({min(grid.block, 256)})")


def new_launch(dice, grid):
    grid.launch = dice.choice(["constant", "argument", "loop", "twice", "rounded", "dynamic"])
    grid.clauses.append(dice.choice(["num_teams(1024)", "num_teams(n)"]))


def new_bound(dice, grid):
    grid.bounded, grid.collapse = True, 3


def new_maps(dice, grid):
    grid.maps = dice.choice(["to", "reordered"] if grid.maps == "tofrom" else ["tofrom", "to"])


EDITS = [
    new_neighbour, new_table, new_gather, new_boundary, dropped_term, ghost_cells, new_mapping, new_mapping, new_extent,
    long_indices, transposed_throughout, new_tile, new_tile, other_side, new_rounds, new_block, new_launch, new_bound,
    new_maps,
]  # fmt: skip


def edit(grid, dice, write):
    """A copy after two or three edits that `write` shows, and their names."""
    while True:
        edited, chosen = deepcopy(grid), dice.sample(EDITS, k=dice.randint(2, 3))
        for change in chosen:
            change(dice, edited)
        if write(edited) != write(grid):
            return edited, [change.__name__ for change in chosen]
