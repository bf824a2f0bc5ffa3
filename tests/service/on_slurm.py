"""The builder against a real Slurm: `scripts/test-slurm tests/service/on_slurm.py`."""

import subprocess

import pytest

from tests.support.built import BUILDER, Built, said
from tests.support.service import eventually


def jobs():
    return subprocess.run(["squeue", "-h", "-o", "%i"], capture_output=True, text=True, check=True).stdout.split()


@pytest.mark.parametrize("launcher", ["srun", "sbatch --wait"])
def test_neither_a_new_push_nor_a_killed_worker_leaves_a_job_behind(rig, launcher):
    built = Built(rig)
    rig.configure(BUILDER + f'launcher = "{launcher}"')
    rig.poll()
    built.hold.touch()
    pull = built.open_pull()
    worker = rig.start("worker")

    (first,) = eventually(jobs)
    built.push(pull, {"notes": "more"})
    eventually(lambda: first not in jobs())

    (second,) = eventually(jobs)
    worker.kill()
    worker.wait()
    eventually(lambda: second not in jobs())

    built.hold.unlink()
    rig.start("worker")
    (comment,) = eventually(lambda: said(pull))
    assert "1 GPU kernel regressed" in comment
