"""The JSON documents as typed dictionaries. docs/json.md explains each key, and later releases may add more."""

from typing import Any, Literal, NotRequired, TypedDict


class KernelDict(TypedDict):
    symbol: str
    binary: str
    target: str
    vgpr: int | None
    agpr: int | None
    sgpr: int | None
    vgpr_spills: int | None
    sgpr_spills: int | None
    scratch: int | None
    lds: int | None
    dynamic_stack: bool | None
    occupancy: int | None
    code_size: int | None
    file: str | None
    line: int | None
    fingerprint: NotRequired[str]
    tree_fingerprint: NotRequired[str]
    wave_size: NotRequired[int]
    max_workgroup: NotRequired[int]
    execution_mode: NotRequired[str]
    launches: NotRequired[list[dict[str, Any]]]


class ScanDict(TypedDict):
    format: int
    binaries: list[dict[str, Any]]
    kernels: list[KernelDict]
    regions: list[dict[str, Any]]


class TimeDict(TypedDict):
    base: float
    head: float
    status: Literal["slower", "faster", "same", "unsure"]


class PairDict(TypedDict):
    status: Literal["unchanged", "changed", "improved", "regressed", "added", "removed", "uncompared"]
    base: KernelDict | None
    head: KernelDict | None
    edited: NotRequired[bool]
    edited_through: NotRequired[list[dict[str, Any]]]
    share: NotRequired[float]
    breaches: NotRequired[list[str]]
    waiver: NotRequired[str]
    explained_by: NotRequired[str]
    origin: NotRequired[str]
    time: NotRequired[TimeDict]
    waves: NotRequired[dict[str, Any]]


class FindingDict(TypedDict):
    code: str
    severity: Literal["advice", "warn", "fail", "error"]
    message: str
    advice: str | None
    subject: str
    pairs: list[int]
    counted: list[int]
    file: str | None
    line: int | None
    log: list[str]
    accepted: bool


class CountDict(TypedDict):
    base: int | None
    head: int | None


class ResultDict(TypedDict):
    format: int
    verdict: Literal["pass", "warn", "fail", "error"]
    kernel_count: CountDict
    findings: list[FindingDict]
    pairs: list[PairDict]
    base: dict[str, Any]
    head: dict[str, Any]
    stabilize: dict[str, Any]
    shipped: dict[str, Any] | None
    timing: dict[str, Any] | None
    sources: dict[str, Any] | None
    skipped: bool
    settings_edited: bool
    reproduce: str | None
    report_only: bool
    acceptance: dict[str, Any] | None
