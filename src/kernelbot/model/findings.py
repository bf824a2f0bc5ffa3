"""The kinds of finding, each with its default severity. docs/findings.md has a section for each."""

from kernelbot.model.result import Severity

# Among findings of one severity, reports keep this order.
SEVERITIES: dict[str, Severity] = {
    "device-runtime-symbol": "error",
    "build-failed": "error",
    "not-measured": "error",
    "offload-lost": "fail",
    "kernel-missing-from-image": "fail",
    "image-wide-shift": "fail",
    "shared-registers": "fail",
    "regression": "fail",
    "over-budget": "fail",
    "base-build-failed": "warn",
    "kernel-count-changed": "warn",
    "kernel-set-changed": "warn",
    "target-set-changed": "warn",
    "heavy-new-kernel": "warn",
    "loop-serialized": "warn",
    "flag-missing-in-project": "warn",
    "flag-not-applied": "warn",
    "toolchain-differs": "warn",
    "figure-unknown": "warn",
    "unstable-build": "warn",
    "conditional-parallel": "advice",
    "settings-edited": "advice",
}
