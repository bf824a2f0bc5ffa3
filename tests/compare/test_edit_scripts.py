"""Seeded edit scripts over a program, where the true pairing is known."""

import random
from dataclasses import dataclass, replace
from itertools import count

import pytest
from msgspec import structs

from kernelbot.compare.matching.match import match
from tests.support.kernels import loop, number, snapshot


@dataclass
class Region:
    identity: int
    regressed: bool = False
    settled: bool = True  # Neither it nor its place was edited.


def render(program, rng, *, sources):
    """A snapshot in shuffled order, as link partitions leave it, and the identity of each kernel."""
    items, line = {}, rng.randint(1, 30)
    for name, regions in program.items():
        for one in regions:
            body = [f"a{one.identity} = 1", f"b{one.identity} = 2", *["w = 0"] * one.regressed]
            vgpr = 20 + number(str(one.identity)) % 40 + 50 * one.regressed
            item = loop(name, line, body, f"{one.identity} {one.regressed}", vgpr=vgpr)
            items[one.identity] = item if sources else structs.replace(item.kernel, file=None)
            line += 8 + rng.randint(0, 3)
    made = snapshot(rng.sample(list(items.values()), len(items)))
    return made, {(item.kernel if sources else item).symbol: identity for identity, item in items.items()}


def edit(regions, rng, identities, *, sources):
    """Without sources, an edit beside a regressed region or beside another edit is truly ambiguous, and is left out."""
    regions = [replace(one) for one in regions]
    for _ in range(rng.randint(0, 4)):
        at = rng.randrange(len(regions))
        near = regions[max(at - 1, 0) : at + 2]
        kind = rng.choice(["insert", "remove", "regress", "swap"])
        if not all(one.settled for one in near) and not (sources and kind in ("regress", "swap")):
            continue
        for one in near:
            one.settled = False
        if kind == "insert":
            regions.insert(at, Region(next(identities), settled=False))
        elif kind == "remove" and len(regions) > 3:
            del regions[at]
        elif kind == "regress":
            regions[at].regressed = True
        elif kind == "swap" and at:
            regions[at - 1], regions[at] = regions[at], regions[at - 1]
    return regions


@pytest.mark.parametrize("sources", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_every_kernel_finds_its_true_partner(seed, sources):
    for script in range(seed * 50, seed * 50 + 50):
        rng, identities = random.Random(script), count()
        before = {f"p{n}": [Region(next(identities)) for _ in range(rng.randint(5, 12))] for n in range(4)}
        after = {
            name.replace("p", "renamed") if rng.random() < 0.25 else name: edit(
                regions, rng, identities, sources=sources
            )
            for name, regions in rng.sample(list(before.items()), len(before))
        }
        (base, old), (head, new) = (render(program, rng, sources=sources) for program in (before, after))

        pairs = match(base, head, None)

        found = {(pair.base and old[pair.base.symbol], pair.head and new[pair.head.symbol]) for pair in pairs}
        was, is_now = set(old.values()), set(new.values())
        truth = {(one if one in was else None, one if one in is_now else None) for one in was | is_now}
        assert found == truth, f"script {script}"
