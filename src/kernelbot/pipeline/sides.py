"""Pair, inspect, judge: the only way from snapshots to a result."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot import isa
from kernelbot.binary.objects import CodeObjects
from kernelbot.builds.logs import NOT_UNROLLED
from kernelbot.builds.recipe import Measurement
from kernelbot.compare import profile
from kernelbot.compare.judge import judge
from kernelbot.compare.matching.match import match
from kernelbot.model.edits import Edits
from kernelbot.model.result import Comparison, Pair, Result, Side
from kernelbot.model.snapshot import Snapshot, needs_the_flag
from kernelbot.pipeline.gate import Gate


class Sides(NamedTuple):
    known: Comparison  # All that is not measured, such as the commits.
    base: Measurement
    head: Measurement
    base_code: CodeObjects | None = None  # None for a saved scan.
    head_code: CodeObjects | None = None
    edits: Edits | None = None  # None where there are no sources.
    compiler: Path | None = None  # With `environment`, it leads to the disassembler.
    environment: Mapping[str, str] = os.environ
    placed: Snapshot | None = None  # Head with its sources, where the base has none. Pairing has no use for one side's.


def compare_sides(sides: Sides, gate: Gate) -> Result:
    known, pairs, reading = sides.known, pair(sides, gate), None
    if pairs and not sides.base.failure:
        disassembler = isa.find_disassembler(sides.compiler, sides.environment)
        pairs, reading = isa.inspect(
            pairs, sides.base_code, sides.head_code, disassembler, environment=sides.environment
        )
    stabilize = replace(
        known.stabilize,
        base=sides.base.flag,
        head=sides.head.flag,
        needed=not pairs or any(needs_the_flag(pair.kernel) for pair in pairs),
    )
    comparison = replace(
        known,
        base=_described(known.base, sides.base),
        head=_described(known.head, sides.head),
        stabilize=stabilize,
        repairs=gate.repairs,
        unmatched_profile=bool(gate.profile and pairs) and all(pair.share is None for pair in pairs),
        reading=reading,
        pairs=pairs,
    )
    return judge(comparison, gate.settings.policy)


def pair(sides: Sides, gate: Gate) -> list[Pair]:
    """Where the base did not build, head's kernels are shown alone. Where it was a wrong input, nothing is."""
    if sides.head.failure or (sides.base.failure and sides.edits is None):
        return []
    pairs = match(sides.base.snapshot, sides.head.snapshot, sides.edits)
    pairs = _placed(pairs, sides.placed) if sides.placed else pairs
    if not gate.profile:
        return pairs
    return profile.with_workgroups(profile.with_shares(pairs, gate.profile), gate.profile.workgroups)


def _placed(pairs: list[Pair], head: Snapshot) -> list[Pair]:
    places = {(kernel.binary, kernel.symbol): {"file": kernel.file, "line": kernel.line} for kernel in head.kernels}
    return [
        replace(pair, head=replace(pair.head, **places[pair.head.binary, pair.head.symbol])) if pair.head else pair
        for pair in pairs
    ]


def _described(side: Side, measurement: Measurement) -> Side:
    not_unrolled = tuple(warning for warning in measurement.serialized if warning.message.startswith(NOT_UNROLLED))
    return replace(
        side,
        binaries=measurement.snapshot.binaries,
        failure=measurement.failure,
        serialized=tuple(warning for warning in measurement.serialized if warning not in not_unrolled),
        not_unrolled=not_unrolled,
        project_flag=measurement.project_flag,
        cached=measurement.cached,
        logged=measurement.logged,
        incremental=measurement.incremental,
    )
