"""From a comparison and a policy to a result."""

from collections.abc import Iterable

from msgspec.structs import fields, replace

from kernelbot.compare.acceptance import accept
from kernelbot.compare.diagnoses import Diagnosis, builds, images, kernels, shifts
from kernelbot.compare.policy import assess
from kernelbot.compare.survey import Survey
from kernelbot.compare.verdict import gravity, verdict_of
from kernelbot.model.findings import SEVERITIES
from kernelbot.model.result import Acceptance, Comparison, Finding, KernelCount, Result
from kernelbot.model.settings import Policy

# Each of these stands in for the rows that it explains, and sees what those before it explained.
_WIDE: tuple[Diagnosis, ...] = (
    images.offload_lost,
    images.target_set_changed,
    shifts.image_wide_shift,
    shifts.shared_registers,
)
_OF_BOTH_SIDES: tuple[Diagnosis, ...] = (
    kernels.regression,
    kernels.over_budget,
    kernels.heavy_new_kernel,
    kernels.conditional_parallel,
    kernels.unstable_build,
    kernels.figure_unknown,
    images.kernel_count_changed,
    images.kernel_set_changed,
    builds.loop_serialized,
    builds.flag_missing_in_project,
    builds.flag_not_applied,
    builds.toolchain_differs,
)
_ALWAYS: tuple[Diagnosis, ...] = (
    builds.head_failed,
    builds.base_failed,
    builds.no_kernels,
    images.kernel_missing_from_image,
    builds.settings_edited,
)


def judge(comparison: Comparison, policy: Policy, acceptance: Acceptance | None = None) -> Result:
    """A result is a comparison too, so this can also judge one again under another policy."""
    base, head = comparison.base, comparison.head
    compared = not (base.failure or head.failure or comparison.skipped)
    # Without a base every kernel looks new, though the base may have been over budget too.
    survey = Survey(comparison, policy, assess(comparison.pairs, policy if compared else Policy()))
    findings = []
    for diagnose in (*_WIDE, *_OF_BOTH_SIDES, *_ALWAYS) if compared else _ALWAYS:
        for finding in _weighed(diagnose(survey), policy):
            findings.append(finding)
            if diagnose in _WIDE:
                for at in finding.pairs:
                    survey.pairs[at] = replace(survey.pairs[at], explained_by=finding.code)

    measured = {field.name: getattr(comparison, field.name) for field in fields(Comparison)}
    measured["pairs"] = survey.pairs
    result = Result(
        **measured,
        verdict="error",
        kernel_count=KernelCount(
            survey.base_count if compared else None,
            None if head.failure or comparison.skipped or (base.failure and not survey.pairs) else survey.head_count,
        ),
        findings=tuple(sorted(findings, key=lambda one: (-gravity(one.severity), list(SEVERITIES).index(one.code)))),
        report_only=policy.report_only,
    )
    result = replace(result, verdict=verdict_of(result))
    return accept(result, acceptance) if acceptance else result


def _weighed(findings: Iterable[Finding], policy: Policy) -> list[Finding]:
    """The findings under the severities that the policy chose."""
    weighed = []
    for finding in findings:
        severity = finding.severity
        chosen = severity if severity == "error" else policy.severity.get(finding.code, severity)
        if chosen == "off":
            continue
        # A finding is milder than its kind when the kernel is cold or the base had the fault too. That reason stands.
        excused = severity != SEVERITIES[finding.code] and finding.code not in shifts.CODES
        severity = min(chosen, severity, key=gravity) if excused else chosen
        weighed.append(replace(finding, severity="warn" if policy.report_only and severity == "fail" else severity))
    return weighed
