"""What is masked, and what a reader still needs."""

import base64

import pytest

from kernelbot.builds.secrets import Secrets

KEY_LINES = [base64.b64encode(bytes(range(start, start + 48))).decode() for start in (1, 60)] + ["c2hvcnQgZW5k"]
KEY = "\n".join(["-----BEGIN OPENSSH PRIVATE KEY-----", *KEY_LINES, "-----END OPENSSH PRIVATE KEY-----"])


@pytest.mark.parametrize(
    "name",
    ["DEPLOY_KEY", "GITHUB_TOKEN", "db_pass", "MYSQL_PWD", "NPM_AUTH", "SLACK_WEBHOOK_URL", "LicenseSecret", "KEY"],
)
def test_value_of_a_variable_that_looks_secret(name):
    assert Secrets.of({name: "open sesame"}).mask("error: open sesame was refused") == "error: *** was refused"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PWD", "/home/me"),
        ("PATH", "/usr/bin"),
        ("SSH_KEY_FILE", "/home/me/id"),
        ("INPUT_KEY", "double"),
        ("INPUT_BUILD", "make"),
        ("MAX_TOKENS", "4096"),
        ("USE_AUTH", "true"),
        ("KEYBOARD", "dvorak"),
        ("MATRIX_KEY", "gfx90a"),
    ],
)
def test_value_of_another_variable_stays(name, value):
    assert Secrets.of({name: value}).mask(f"{name}={value}") == f"{name}={value}"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("fatal: https://user:p@ss@host/a.git: no", "fatal: https://user:***@host/a.git: no"),
        ("https://0123456789abcdef@host/a", "https://***@host/a"),
        ("GET https://host/a?x=1&private_token=abc&y=2", "GET https://host/a?x=1&private_token=***&y=2"),
        ("> Authorization: Basic dXNlcjpwdw==", "> Authorization: Basic ***"),
        (f"bad ghp_{'a1' * 18}.", "bad ***."),
        (f"glpat-{'x' * 20} AKIA{'A' * 16}", "*** ***"),
        ("+ export NEXUS_PASSWORD='two words'", "+ export NEXUS_PASSWORD=***"),
        ("tool --api-key=abcdef -v", "tool --api-key=*** -v"),
    ],
)
def test_shapes_need_no_value(text, masked):
    assert Secrets().mask(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "ssh://git@host/a.git and https://host:8080/a@b",
        "git clone https://x-access-token:$TOKEN@host/a",
        "  12 | token=next_token(stream);",
        "ld.lld: error: undefined symbol: _FortranAAssign in __omp_offloading_fd00_1a2b3c__QMm_flowPstep_l9",
        "flang -O3 --offload-arch=gfx90a -DKEY=3 -c /tmp/kernelbot-a1b2c3d4/head-x9y8z7/checkout/flow.f90",
    ],
)
def test_what_a_reader_needs_stays(text):
    assert Secrets().mask(text) == text


@pytest.mark.parametrize(
    ("command", "secret"),
    [
        ("export REGISTRY_TOKEN='open sesame'; ./fetch", "open sesame"),
        ("./fetch --password swordfish", "swordfish"),
        ("curl -u me:swordfish https://host/a", "swordfish"),
        ("git clone https://me:sword%2Ffish@host/a", "sword/fish"),
        ("docker login -u me -p swordfish host", "swordfish"),
        ("./fetch Zk3j9Qw2", "Zk3j9Qw2"),
        ("echo swordfish2024 | ./login", "swordfish2024"),
    ],
)
def test_secret_that_a_command_spells_out(command, secret):
    assert Secrets.of({}, [command]).mask(f"refused {secret}!") == "refused ***!"


def test_ordinary_command_has_no_secret():
    command = "module load rocm/6.4.1 craype-accel-amd-gfx90a; cmake -DHDF5_ENABLE_PARALLEL=ON -B build-x86_64 -j16"
    command += "; make benchmark_3d PREFIX=/scratch/a1b2c3d4 && tar xf hdf5-1_14_3-final.tar"
    assert Secrets.of({}, [command]).mask(command) == command


def test_key_of_many_lines_whole_by_line_and_joined():
    known = Secrets.of({"DEPLOY_KEY": KEY})
    for masked in (
        Secrets().mask(KEY),
        known.mask(KEY.replace("\n", " ")),
        "\n".join(map(known.mask, KEY.split("\n"))),
        "\n".join(map(Secrets().mask, KEY_LINES[:2])),
    ):
        assert not any(line in masked for line in KEY_LINES)
    assert Secrets().mask(KEY).count("\n") == KEY.count("\n")


def test_credential_is_masked_whatever_it_looks_like_and_when_encoded():
    secrets = Secrets.of({}, credentials=["ab", "a/b c:d", ""])
    assert secrets.mask("ab absent a%2Fb%20c%3Ad YS9iIGM6ZA==") == "*** absent *** ***=="
    assert "a/b" not in repr(secrets)
