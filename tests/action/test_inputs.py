from pathlib import Path

import pytest
from msgspec import structs

from kernelbot.action.inputs import Inputs, parse
from kernelbot.model.errors import BadSettings
from tests.support.runner import INPUTS

WORKSPACE = Path("/runner/solver")


def test_action_yml_has_the_same_inputs_and_defaults():
    assert {"token", *(field.encode_name for field in structs.fields(Inputs))} == INPUTS.keys()
    assert parse({name: spec.get("default", "") for name, spec in INPUTS.items()}, WORKSPACE) == Inputs()


def test_inputs_as_people_type_them(monkeypatch):
    monkeypatch.setenv("SCRATCH", "/lustre/team")
    given = {
        "binaries": "- build/a\r\n\n  build/my app \n",
        "parallel": "True",
        "work-dir": "$SCRATCH/kb/",
        "build": "make\n",
    }

    assert parse(given | {"container": "None", "stabilize-option": "-x=1"}, WORKSPACE).overrides() == {
        "build": "make",
        "stabilize_option": "-x=1",
        "work_dir": "/lustre/team/kb",
        "binaries": ("build/a", "build/my app"),
        "parallel": True,
    }


@pytest.mark.parametrize("typed", ["libhdf5-dev,  mpich", "libhdf5-dev\r\n\tmpich\n", "- libhdf5-dev\n- mpich\n"])
def test_packages_are_split_at_commas_and_white_space(typed):
    assert parse({"packages": typed}, WORKSPACE).packages == ("libhdf5-dev", "mpich")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"container": "singularity"}, "It takes docker, podman, apptainer, none"),
        ({"timeout": "90"}, "with its unit"),
        ({"head": "app"}, "Give both"),
        ({"head-source": "."}, "name the sources of `base` and `head`"),
        ({"container": "none", "image": "rocm"}, "has no use"),
        ({"container": "none", "packages": "mpich"}, "`packages` has no use"),
        ({"packages": "-y mpich"}, "`-y` is not the name of a Debian package"),
        ({"launcher": "srun"}, "Add `container: none`"),
        ({"cache-dir": "$NOT_SET/cache"}, "not set on this runner"),
        ({"build": "cmake -S /runner/solver -B build"}, "both be built from it"),
    ],
)
def test_wrong_input_is_named(given, message):
    with pytest.raises(BadSettings, match=message):
        parse(given, WORKSPACE)
