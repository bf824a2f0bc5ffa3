"""What `.kernelbot.toml` can say. Its keys are these fields, spelt with hyphens."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from kernelbot.model.errors import BadSettings

SETTINGS_FILE = ".kernelbot.toml"
DEFAULT_STABILIZE_OPTION = "-attributor-max-pi-accesses=16384"

Limits = dict[str, Annotated[int, Meta(ge=0)]]
"""By the key of a metric."""

Allowances = dict[str, Annotated[int, Meta(ge=0)] | Literal["any"]]
ChosenSeverity = Literal["off", "advice", "warn", "fail"]
StabilizeMode = Literal["auto", "require", "off"]
ShippedMode = Literal["auto", "always", "never"]
CommentMode = Literal["always", "on-change", "never"]


class _Table(Struct, frozen=True, rename="kebab", forbid_unknown_fields=True, omit_defaults=True):
    pass


class Rule(_Table, frozen=True):
    """Changes the policy for the kernels that match all of its patterns. Later rules win."""

    kernel: str | None = None
    file: str | None = None
    target: str | None = None
    binary: str | None = None
    allow: Allowances = field(default_factory=dict)
    budget: Limits = field(default_factory=dict)
    ignore: bool | None = None


class Policy(_Table, frozen=True):
    allow: Allowances = field(default_factory=dict)  # How far a metric may worsen.
    budget: Limits = field(default_factory=dict)  # The worst value that a metric may take.
    severity: dict[str, ChosenSeverity] = field(default_factory=dict)  # By the code of a finding.
    rules: tuple[Rule, ...] = field(default=(), name="rule")
    min_share: Annotated[float, Meta(ge=0, le=100)] = 0  # Under this percentage of GPU time, a regression only warns.
    report_only: bool = False


class Settings(_Table, frozen=True):
    # How a side is built. Each side follows its own file.
    build: str | None = None
    setup: str | None = None
    prepare: str | None = None
    compiler: str | None = None
    # How the comparison is run.
    launcher: str | None = None
    work_dir: str | None = None
    timeout: str = "6h"
    parallel: bool = False
    # The gate. On a pull request these come from the target branch.
    binaries: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    stabilize: StabilizeMode = "auto"
    stabilize_option: str = DEFAULT_STABILIZE_OPTION
    as_shipped: ShippedMode = "auto"
    confirm: bool = False
    run: str | None = None
    profile: str | None = None
    comment: CommentMode = "always"
    policy: Policy = Policy()


_SECONDS = {"h": 3600, "m": 60, "s": 1}
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?) *([hms])(?:ours?|rs?|in(?:ute)?s?|ec(?:ond)?s?)? *")


def seconds(duration: str) -> float:
    """The length of a duration such as `90m` or `1h30m`."""
    text = duration.strip().lower()
    total = sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(text))
    if not total or _DURATION_PART.sub("", text):
        raise BadSettings(f"`{duration}` is not a time limit. Give a number with its unit, such as `90m` or `2h30m`.")
    return total
