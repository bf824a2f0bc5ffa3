"""Snapshots that releases stored with their sources."""

import msgspec
import pytest

from kernelbot.compare.matching.match import match
from kernelbot.model.snapshot import Snapshot
from tests.support import ROOT
from tests.support.results import holds


@pytest.mark.parametrize(("name", "edited"), [("1.3/graph-of-1.2.json", None), ("1.3/graph-with-evidence.json", False)])
def test_graph_opens_whole_and_only_evidence_proves_no_edit(name, edited):
    data = (ROOT / "tests/stored" / name).read_bytes()
    snapshot, stored = msgspec.json.decode(data, type=Snapshot), msgspec.json.decode(data)["graph"]
    opened = msgspec.json.decode(msgspec.json.encode(snapshot.graph))
    assert sorted(opened.pop("names")) == sorted(stored.pop("names"))
    assert holds(opened, stored)
    assert [pair.edited for pair in match(snapshot, snapshot, {})] == [edited]
