"""From a comparison and a policy to a result."""

from msgspec.structs import fields, replace

from kernelbot.compare import diagnoses
from kernelbot.compare.diagnoses import Note
from kernelbot.compare.policy import assess, is_cleared
from kernelbot.compare.survey import Survey, without_praise
from kernelbot.compare.timing import timed
from kernelbot.compare.verdict import gravity, verdict_of
from kernelbot.model.findings import KINDS, Kind
from kernelbot.model.result import Acceptance, Comparison, Finding, KernelCount, Result, Severity, uncompared
from kernelbot.settings.schema import Policy

_ORDER = {code: at for at, code in enumerate(KINDS)}


def judge(comparison: Comparison, policy: Policy, acceptance: Acceptance | None = None) -> Result:
    """A result is a comparison too, so this can also judge one again under another policy."""
    comparison = timed(comparison, policy)
    base, head = comparison.base, comparison.head
    compared = not (base.failure or head.failure or comparison.skipped)
    # Without a base every kernel looks new, though the base may have been over budget too.
    survey = Survey(comparison, policy, assess(comparison.pairs, policy if compared else Policy(), _unread(comparison)))
    for kind, diagnose in diagnoses.in_order():
        for found in list(diagnose(survey)) if compared or kind.always else ():
            note = _softened_by_time(survey, kind, found)
            if severity := _severity(kind, note, policy):
                _record(survey, kind, Finding(kind.code, **note._replace(severity=severity)._asdict()))
    pairs = without_praise(survey.pairs, {at for finding in survey.findings for at in finding.pairs})

    measured = {field.name: getattr(comparison, field.name) for field in fields(Comparison)}
    measured["pairs"] = list(map(uncompared, pairs)) if base.failure else pairs
    result = Result(
        **measured,
        verdict="error",
        kernel_count=KernelCount(
            survey.base_count if compared else None,
            None if head.failure or comparison.skipped or (base.failure and not survey.pairs) else survey.head_count,
        ),
        findings=tuple(sorted(survey.findings, key=lambda finding: _rank(survey, finding))),
        report_only=policy.report_only,
    )
    result = replace(result, verdict=verdict_of(result))
    if acceptance is None:
        return result
    from kernelbot.compare.acceptance import accept  # It loads OpenSSL, which takes milliseconds.

    return accept(result, acceptance)


def _rank(survey: Survey, finding: Finding) -> tuple[float, ...]:
    """The gravest first. Slowdowns come in the order of the time lost, and so do the kinds that follow them."""
    order, slowdowns = _ORDER[finding.code], _ORDER["slower"]
    times = (survey.pairs[at].time for at in finding.pairs if order > slowdowns)
    return -gravity(finding.severity), min(order, slowdowns + 1), -sum(time.lost for time in times if time), order


def _unread(comparison: Comparison) -> set[int]:
    return {at for unread in comparison.reading.unread for at in unread.pairs} if comparison.reading else set()


def _softened_by_time(survey: Survey, kind: Kind, note: Note) -> Note:
    """A cause that fails for what it is likely to cost only warns where it was seen to cost nothing."""
    pairs = [survey.pairs[at] for at in note.pairs]
    if kind.cause and note.severity == "fail" and pairs and all(map(is_cleared, pairs)):
        return note._replace(message=f"{note.message} That was timed as no slower, so this only warns.", severity=None)
    return note


def _severity(kind: Kind, note: Note, policy: Policy) -> Severity | None:
    """None where the policy switches the kind off."""
    found = note.severity or kind.severity
    graded = policy.severity.get(kind.code) or policy.severity.get(kind.graded_as or "")
    chosen = found if found == "error" else graded or found
    if chosen == "off":
        return None
    # A note is milder than its kind when the kernel is cold or the base had the fault too. That reason stands.
    if gravity(found) < gravity(kind.severity):
        chosen = min(chosen, found, key=gravity)
    return "warn" if policy.report_only and chosen == "fail" else chosen


def _record(survey: Survey, kind: Kind, finding: Finding) -> None:
    if kind.symptom and finding.severity != "fail" and _only_unoptimized(survey, finding):
        return
    survey.findings.append(finding)
    for at in finding.pairs if kind.wide else ():
        survey.pairs[at] = replace(survey.pairs[at], explained_by=kind.code)


def _only_unoptimized(survey: Survey, finding: Finding) -> bool:
    unoptimized = {at for each in survey.findings if each.code == "unoptimized" for at in each.pairs}
    return bool(finding.pairs) and unoptimized.issuperset(finding.pairs)
