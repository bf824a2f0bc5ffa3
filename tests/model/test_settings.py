import re

import pytest

from kernelbot.model.errors import BadSettings
from kernelbot.settings.file import override, parse, salvage
from kernelbot.settings.schema import Policy, Rule, Settings, seconds

CLEAN = """\
build = "make"
binaries = ["app"]

[policy]
min-share = 1

[[policy.rule]]
kernel = "m_flow::*"
allow = { vgpr-spills = 20 }
"""
EXPECTED = Settings(
    build="make", binaries=("app",), policy=Policy(min_share=1, rules=(Rule("m_flow::*", allow={"vgpr_spills": 20}),))
)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\N{ZERO WIDTH NO-BREAK SPACE}" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("-", "_"),
        CLEAN.replace("\n", " \t\n  "),
        CLEAN.replace('"app"', '" app "').replace("::*", "::*\N{NO-BREAK SPACE}"),
        CLEAN.replace("= 1", '= "1"'),
        CLEAN.replace("= 1", '= " 1 "'),
        CLEAN.replace('["app"]', '"app"'),
        CLEAN.replace("[[policy.rule]]", "[policy.rule]"),
    ],
)
def test_settings_as_people_type_them(text):
    assert parse(text.encode()) == EXPECTED


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("biuld = 'make'", "`biuld` is not a setting. Did you mean `build`?"),
        ("[polcy]", "Did you mean `policy`?"),
        ("[[policy.rules]]", "Did you mean `policy.rule`?"),
        ("[policy]\nbuild = 'make'", "Did you mean `build`, above the first [table]?"),
        ("[policy]\nscratch = 64", "Did you mean `policy.allow.scratch`?"),
        ("[policy.allow]\nscrach = 64", "Did you mean `policy.allow.scratch`?"),
        ("[policy.allow]\nscratch = '64 B'", "`policy.allow.scratch` cannot be `'64 B'`. It takes a whole number"),
        ("[policy.budget]\nvgpr = -1", "`policy.budget.vgpr` cannot be `-1`"),
        ("[policy.budget]\nvgpr = true", "`policy.budget.vgpr` cannot be `True`"),
        ("[policy.severity]\nregression = 'warning'", "Did you mean `warn`?"),
        ("[policy.severity]\nbuild-failed = 'warn'", "its severity is fixed"),
        ("[policy]\nreport-only = 'yes'", "`policy.report-only` has a wrong value. Expected `bool`"),
        ("[policy]\nmin-share = 101", "`policy.min-share` has a wrong value"),
        ("[policy]\nmin-share = nan", "`policy.min-share` has a wrong value"),
        ("[[policy.rule]]\nignore = true", "names no `kernel`, `file`, `target` or `binary`"),
        ("stabilize = 'required'", "Did you mean `require`?"),
        ("comment = 'quiet'", "`comment` cannot be `quiet`. It takes always, on-change, never."),
        ("timeout = 90", "`90` is not a time limit"),
        ("work-dir = 'a'\nwork_dir = 'b'", "given twice"),
        ("build = “make”", "curly quotes"),
        ("build = 'make'\rconfirm = true\r", "carriage return"),
        ("build: make", "line 1"),
    ],
)
def test_mistake_names_its_key_and_the_way_out(text, words):
    with pytest.raises(BadSettings, match=rf"^\.kernelbot\.toml.*{re.escape(words)}"):
        parse(text.encode())


@pytest.mark.parametrize("key", ["compiler", "profile", "work-dir", "paths", "stabilize-option"])
def test_stray_space_inside_the_quotes_changes_nothing(key):
    assert parse(f'{key} = " x "'.encode()) == parse(f'{key} = "x"'.encode()) != Settings()


def test_utf_16_is_named():
    with pytest.raises(BadSettings, match="Save it as UTF-8"):
        parse(CLEAN.encode("utf-16"))


def test_flags_override_only_what_they_give():
    settings = override(
        Settings(build="make", setup="module load x", confirm=True),
        {"build": "ninja", "setup": None, "binaries": (), "confirm": False},
    )
    assert settings == Settings(build="ninja", setup="module load x", confirm=False)


@pytest.mark.parametrize(("text", "length"), [("90m", 5400), ("1h30m", 5400), ("1.5 hours", 5400), ("2s", 2)])
def test_durations(text, length):
    assert seconds(text) == length


def test_capitals_in_a_choice_and_quotes_around_a_number_change_nothing():
    typed = b'comment = "Never"\n[policy]\nallow.scratch = "64"\nseverity.kernel-count-changed = "FAIL"'
    clean = b'comment = "never"\n[policy]\nallow.scratch = 64\nseverity.kernel-count-changed = "fail"'

    assert parse(typed) == parse(clean)


def test_a_command_pasted_with_a_non_breaking_space_is_refused_before_any_build():
    with pytest.raises(BadSettings, match="`setup` holds a non-breaking space"):
        parse('setup = "module\N{NO-BREAK SPACE}load rocm"'.encode())


DAMAGED = """\
build = "make"
biuld = "ninja"
timeout = 90
work_dir = "a"
work-dir = "b"
binaries = ["app", 3]

[policy]
min-share = 1
report_only = "yes"
allow = { scrach = 64, vgpr-spills = 20 }
budget = { lds = -1, occupancy = 2 }
severity = { regression = "warning", trade = "fail" }

[[policy.rule]]
kernl = "m_flow::*"
target = "gfx90a"
ignore = true

[[policy.rule]]
file = "tests"
"""


def test_salvage_keeps_what_is_sound_and_drops_a_damaged_rule_whole():
    settings, broken = salvage(DAMAGED.encode(), "gate.toml")

    policy = Policy({"vgpr_spills": 20}, {"occupancy": 2}, {"trade": "fail"}, (Rule(file="tests"),), min_share=1)
    assert settings == Settings(build="make", policy=policy)
    assert list(broken) == [
        *("biuld", "timeout", "work-dir", "binaries", "policy.report-only", "policy.allow.scrach"),
        *("policy.budget.lds", "policy.severity.regression", "policy.rule.1"),
    ]
    assert broken["biuld"] == "gate.toml: `biuld` is not a setting. Did you mean `build`?"
    assert "[[policy.rule]] number 1: `policy.rule.kernl` is not a setting" in broken["policy.rule.1"]


@pytest.mark.parametrize(
    "data", [b"build: make", CLEAN.encode("utf-16"), b"a = " + b"1" * 5000, b"#" * (2 << 20)], ids=len
)
def test_salvage_keeps_nothing_of_what_is_no_toml(data):
    settings, broken = salvage(data)

    assert (settings, list(broken)) == (Settings(), [""])


@pytest.mark.parametrize("text", ["policy = 3", "policy.allow = []", "policy.rule = ['a']", "build = {}", "'' = 1"])
def test_salvage_and_parse_agree_on_a_value_of_the_wrong_shape(text):
    settings, broken = salvage(f"confirm = true\n{text}".encode())

    with pytest.raises(BadSettings) as refusal:
        parse(text.encode())
    assert (settings, list(broken.values())) == (Settings(confirm=True), [str(refusal.value)])
    assert "" not in broken


def test_salvage_of_a_sound_file_is_the_file():
    assert salvage(CLEAN.encode()) == (EXPECTED, {})


@pytest.mark.parametrize(
    "damage",
    [
        "setup = module load rocm",
        'setup = "module load rocm',
        'setup = """\nmodule load rocm',
        "setup = “module load rocm”",
        'paths = [\n  "src",\n  "include"',
        'paths = [\n  "src"\n  "include"\n]',
        "<<<<<<< HEAD\n=======\n>>>>>>> topic",
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_salvage_reads_around_a_syntax_error(damage, newline):
    settings, broken = salvage(f"{damage}\n{CLEAN}".replace("\n", newline).encode())

    assert (settings, list(broken)) == (EXPECTED, [""])


@pytest.mark.parametrize(
    "damage",
    [
        "[[policy.rule]]\nkernel = m_*\ntarget = 'gfx90a'\nignore = true\n[policy.rule.budget]\nlds = 9",
        "[[policy.rule]\nfile = 'tests'\nignore = true",
        "policy.rule]]\nfile = 'tests'\nallow = { scratch = 'any' }",
        "[policy.allow\nscratch = 'any'",
        "[policy]\nreport-only = true",
    ],
)
def test_what_follows_a_syntax_error_never_lands_in_another_rule_or_table(damage):
    before, header, after = CLEAN.partition("[[policy.rule]]")

    assert salvage(f"{CLEAN}{damage}".encode()).settings == EXPECTED
    assert salvage(f"{before}{damage}\n{header}{after}".encode()).settings == EXPECTED
