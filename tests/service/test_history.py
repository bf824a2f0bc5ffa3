import itertools
import threading
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from sqlalchemy import func, select, update

from kernelbot.binary.scan import scan
from kernelbot.model.errors import BadInput
from kernelbot.model.names import readable
from kernelbot.model.snapshot import Snapshot
from kernelbot.service.config import Config
from kernelbot.service.history import timeline
from kernelbot.service.history.timeline import LONGEST_ABSENCE
from kernelbot.service.store.tables import Point, TrackStep
from tests.support import case
from tests.support.history import sha
from tests.support.results import kernel

on_each_database = pytest.mark.usefixtures("database")


def of_case(name):
    return [scan([path]) for path in case(name)]


def build(**vgprs):
    """Kernels with code of their own, by name."""
    return Snapshot(kernels=[kernel(name, vgpr=vgpr, fingerprint=f"{name}{vgpr}") for name, vgpr in vgprs.items()])


def stories(branch, key=""):
    """For each track, its steps as (commit number, name, VGPRs), or the number alone where it went."""
    with branch.database.read() as session:
        line = timeline.line(session, branch.id, key)
        numbers = {number for entry in line for number in timeline.contents(session, entry).tracks.numbers}
        found = {number: timeline.track(session, branch.id, number)[1] for number in numbers}

    def told(entry, step):
        number = int(entry.commit[:7])
        return (number, readable(step.symbol).removeprefix("m_flow::"), step.vgpr) if step else (number,)

    return {
        number: [told(each, steps[each.id]) for each in line if each.id in steps] for number, steps in found.items()
    }


def told(branch, key=""):
    return sorted(stories(branch, key).values())


def test_shifted_lines_make_no_step(branch):
    branch.record_all(of_case("lines-shifted"))
    assert told(branch) == [[(0, "step", 12)], [(0, "step", 33)], [(0, "step", 48)]]


def test_inserted_loop_does_not_take_its_neighbours_history(branch):
    branch.record_all(of_case("kernel-inserted"))
    assert told(branch) == [[(0, "step", 12)], [(0, "step", 33)], [(0, "step", 48)], [(1, "step", 20)]]


def test_regression_is_a_step_of_the_kernel_that_had_it(branch):
    branch.record_all(of_case("scratch-grows"))
    assert told(branch) == [[(0, "step", 12)], [(0, "step", 33), (1, "step", 37)], [(0, "step", 48)]]


def test_other_kernel_on_the_same_line_starts_its_own_history(branch):
    branch.record_all(of_case("kernel-swapped"))
    assert told(branch) == [[(0, "damp", 33), (1,)], [(0, "step", 12)], [(1, "rotate", 48)]]


def test_renamed_kernel_keeps_its_history(branch):
    base = of_case("kernel-swapped")[0]
    renamed = [replace(each, symbol=each.symbol.replace("damp", "relax")) for each in base.kernels]
    branch.record_all([base, replace(base, kernels=renamed)])
    assert told(branch) == [[(0, "damp", 33), (1, "relax", 33)], [(0, "step", 12)]]


def test_revert_resumes_the_history(branch):
    base, without_offload = of_case("offload-lost")
    branch.record_all([base, without_offload, base])
    assert told(branch) == [[(0, "step", 16), (1,), (2, "step", 16)], [(0, "step", 36), (1,), (2, "step", 36)]]


@pytest.mark.parametrize(
    ("absence", "vgpr", "tracks"), [(LONGEST_ABSENCE, 8, 1), (LONGEST_ABSENCE + 1, 8, 2), (1, 9, 2)]
)
def test_only_the_same_code_resumes_and_only_for_a_while(branch, absence, vgpr, tracks):
    branch.record_all([build(a=8), *[build()] * absence, build(a=vgpr)])
    assert len(told(branch)) == tracks


def test_duplicates_each_have_a_track(branch):
    twice = Snapshot(kernels=[kernel()] * 2)
    branch.record_all([twice, twice])
    assert told(branch) == [[(0, "step", 40)]] * 2


def test_recording_again_changes_nothing(branch):
    snapshots = [build(a=8), build(a=9, b=8), build(b=7)]
    branch.record_all(snapshots)
    before = stories(branch)
    for number in (1, 2, 0):
        branch.record(number, snapshots[number])
        assert stories(branch) == before


@on_each_database
def test_rebuild_replaces_the_commits_figures(branch):
    branch.record_all([build(a=8), build(a=9), build(a=8)])
    [track] = stories(branch)
    branch.record(1, build(a=8))
    assert stories(branch) == {track: [(0, "a", 8)]}


def test_late_commit_takes_the_step_and_leaves_links_good(branch):
    branch.record(1, build(a=8))
    branch.record(3, build(a=9, b=8))
    a, b = sorted(stories(branch), key=stories(branch).get)
    branch.record(2, build(a=9, b=8))
    branch.record(0, build(a=8))
    assert stories(branch) == {a: [(0, "a", 8), (2, "a", 9)], b: [(2, "b", 8)]}


@on_each_database
def test_late_commit_joins_what_looked_like_two_kernels(branch):
    renamed = Snapshot(kernels=[kernel("b", vgpr=8, fingerprint="a8")])
    for number, snapshot in ((0, build(a=8)), (2, build(b=9)), (3, build(b=10))):
        branch.record(number, snapshot)
    assert len(told(branch)) == 2
    branch.record(1, renamed)
    assert told(branch) == [[(0, "a", 8), (1, "b", 8), (2, "b", 9), (3, "b", 10)]]


# Names and codes come from small sets, so kernels change, go, come back and are renamed.
_SNAPSHOTS = st.dictionaries(st.sampled_from("abc"), st.integers(1, 4)).map(
    lambda codes: Snapshot(kernels=[kernel(name, vgpr=code, fingerprint=str(code)) for name, code in codes.items()])
)
_keys = (f"key{number}" for number in itertools.count())


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(_SNAPSHOTS, min_size=2, max_size=6), st.data())
def test_order_of_arrival_does_not_matter(branch, snapshots, data):
    in_order, shuffled = next(_keys), next(_keys)
    branch.record_all(snapshots, key=in_order)
    for number in data.draw(st.permutations([*range(len(snapshots)), 1])):
        branch.record(number, snapshots[number], key=shuffled)
    assert told(branch, shuffled) == told(branch, in_order)


@on_each_database
def test_commits_recorded_at_once_make_one_history(branch):
    threads = [threading.Thread(target=branch.record, args=(number, build(a=8 + number // 3))) for number in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert told(branch) == [[(0, "a", 8), (3, "a", 9)]]


@settings(max_examples=20, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(_SNAPSHOTS, min_size=2, max_size=5), st.data())
def test_dropped_commit_leaves_the_history_as_if_it_had_never_been(branch, snapshots, data):
    without, dropped, gone = next(_keys), next(_keys), data.draw(st.integers(0, len(snapshots) - 1))
    branch.record_all(snapshots, key=dropped)
    timeline.drop(branch.database, branch.id, dropped, sha(gone))
    for number in sorted({*range(len(snapshots))} - {gone}):
        branch.record(number, snapshots[number], key=without)
    assert told(branch, dropped) == told(branch, without)


def test_each_key_has_its_own_line(branch):
    branch.record_all([build(a=8), build(a=9)], key="gfx90a")
    branch.record(1, build(a=30), key="gfx942")
    assert told(branch, "gfx90a") == [[(0, "a", 8), (1, "a", 9)]]
    assert told(branch, "gfx942") == [[(1, "a", 30)]]


@on_each_database
def test_retention_drops_old_commits_and_keeps_the_figures_that_still_hold(branch):
    branch.config = Config(keep_commits=2)
    branch.record_all([build(a=8, b=8, c=8), build(a=9, b=8, c=8)])
    tracks = set(stories(branch))
    branch.record(2, build(a=9, b=8))
    branch.record(3, build(a=10, b=8))
    branch.record(0, build(a=1))  # Too old to keep.
    assert told(branch) == [[(2, "a", 9), (3, "a", 10)], [(2, "b", 8)]]
    assert set(stories(branch)) < tracks
    with branch.database.read() as session:
        assert [session.scalar(select(func.count()).select_from(table)) for table in (Point, TrackStep)] == [2, 3]


@pytest.mark.parametrize("number", [3, 1])
def test_lowered_limit_takes_effect_with_the_next_commit(branch, number):
    for each in {0, 1, 2, 3} - {number}:
        branch.record(each, build(a=8 + each))
    branch.config = Config(keep_commits=1)
    branch.record(number, build(a=8 + number))
    assert told(branch) == [[(3, "a", 11)]]


@on_each_database
def test_key_that_is_no_longer_built_is_dropped(branch):
    for key in ("old", "new"):
        branch.record(0, build(a=8), key=key)
    with branch.database.write() as session:
        session.execute(update(Point).values(recorded=time.time() - 91 * 86400))
    branch.record(1, build(a=9), key="new")
    assert told(branch, "old") == []
    assert told(branch, "new") == [[(0, "a", 8), (1, "a", 9)]]


@on_each_database
def test_subject_is_the_first_line_of_the_message(branch):
    branch.record(0, build(), subject="\nTune\0the solver\r\n\r\nIt was slow.")
    with branch.database.read() as session:
        assert timeline.line(session, branch.id, "")[0].subject == "Tune the solver"


def test_too_many_kernels_are_refused(branch):
    with pytest.raises(BadInput, match=r"50,001 kernels.*at most 50,000"):
        branch.record(0, Snapshot(kernels=[kernel()] * 50_001))
    assert told(branch) == []
