"""Compares two stored commits as a pull request from one to the other would be, as far as their snapshots go."""

from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from sqlalchemy import select
from sqlalchemy.orm import Session

from kernelbot.build import stabilize
from kernelbot.build.measurement import Measurement
from kernelbot.model.findings import kind_of
from kernelbot.model.result import Comparison, Result, Side, Stabilize
from kernelbot.model.settings import Settings
from kernelbot.model.snapshot import Snapshot
from kernelbot.pipeline.conclude import Sides, conclude
from kernelbot.pipeline.gating.gate import Gate
from kernelbot.service.history import timeline
from kernelbot.service.history.timeline import Entry
from kernelbot.service.history.tracks import Tracked
from kernelbot.service.store.tables import PointDetails


class Judged(NamedTuple):
    result: Result
    tracks: list[int]  # Of each pair's kernel.
    policy_of: Entry | None  # The commit whose policy judged. None for the default policy.


def compare(session: Session, base: Entry, head: Entry) -> Judged:
    """Under the base's policy, as a pull request is. Where that was not stored, under head's."""
    stored = ((entry, _settings(session, entry)) for entry in (base, head))
    policy_of, settings = next(((entry, found) for entry, found in stored if found), (None, Settings()))
    old, new, option = timeline.contents(session, base), timeline.contents(session, head), settings.stabilize_option
    before, after = _measured(old.snapshot, option), _measured(new.snapshot, option)
    known = Comparison(
        base=Side(base.commit[:7], base.commit),
        head=Side(head.commit[:7], head.commit),
        stabilize=Stabilize(option if "applied" in (before.flag, after.flag) else None, before.flag, after.flag),
        reproduce=f"kernelbot compare --base {base.commit[:12]} --head {head.commit[:12]}",
        pairs=[],
    )
    # With no environment, no disassembler is looked for on the server's PATH.
    result = conclude(Sides(known, before, after, environment={}), Gate(_without_code_gates(settings)))
    tracks = _by_kernel(old) | _by_kernel(new)
    return Judged(result, [tracks[id(pair.kernel)] for pair in result.pairs], policy_of)


def _settings(session: Session, entry: Entry) -> Settings | None:
    stored = session.scalar(select(PointDetails.settings).where(PointDetails.point_id == entry.id))
    return msgspec.json.decode(stored, type=Settings) if stored else None


def _measured(snapshot: Snapshot, option: str) -> Measurement:
    """A project that passes the option by itself leaves no mark, so a missing mark proves nothing."""
    is_applied = stabilize.proved_state(snapshot, option) == "applied"
    return Measurement(snapshot=snapshot, flag="applied" if is_applied else "unknown")


def _without_code_gates(settings: Settings) -> Settings:
    """No machine code is stored, so a policy that insists on reading it would fail every commit."""
    chosen = settings.policy.severity
    kept = {code: chosen[code] for code in chosen if not (kind_of(code).disassembled or code == "code-not-read")}
    return replace(settings, policy=replace(settings.policy, severity=kept))


def _by_kernel(point: Tracked) -> dict[int, int]:
    """Duplicates are equal, so kernels are told apart as objects."""
    return {id(kernel): track for track, kernel in point.kernels().items()}
