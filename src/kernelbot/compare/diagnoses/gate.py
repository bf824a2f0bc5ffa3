"""Findings about the settings."""

from collections.abc import Iterator

from kernelbot.compare.diagnoses import Note, diagnosis
from kernelbot.compare.diagnoses.phrases import listed
from kernelbot.compare.survey import Survey
from kernelbot.model.settings import SETTINGS_FILE
from kernelbot.model.wording import code


@diagnosis("gate-repaired")
def gate_repaired(survey: Survey) -> Iterator[Note]:
    """A broken gate would stop every change, its own repair among them."""
    if repairs := survey.comparison.repairs:
        keys = listed(code(repair.key or SETTINGS_FILE) for repair in repairs)
        yield Note(
            f"The target branch's settings fail on its own commit, in {keys}. So the change was judged without that.",
            "Read what the change puts in that place. The rest of the gate, and its policy, still held.",
            subject=str(sorted(repair.key for repair in repairs)),
            log=tuple(dict.fromkeys(repair.problem for repair in repairs)),
        )


@diagnosis("path-unmatched")
def path_unmatched(survey: Survey) -> Iterator[Note]:
    if patterns := survey.comparison.unmatched_paths:
        yield Note(
            f"In `paths`, no tracked file matches {listed(map(code, patterns), most=10)}, so every change is built.",
            f"Correct or remove that in {code(SETTINGS_FILE)}.",
            subject=str(sorted(patterns)),
        )


@diagnosis("profile-unmatched")
def profile_unmatched(survey: Survey) -> Iterator[Note]:
    if survey.comparison.unmatched_profile:
        yield Note(
            "No kernel here could be found in the profile, so none is ranked by GPU time or counts as cold.",
            "Compare its names with `kernelbot scan`, and profile this program again if it has changed. If it is meant "
            'for another build, set `profile-unmatched = "off"` in `[policy.severity]`.',
        )


@diagnosis("settings-edited")
def settings_edited(survey: Survey) -> Iterator[Note]:
    if survey.comparison.settings_edited:
        yield Note(
            f"This change edits {code(SETTINGS_FILE)}.",
            "Until it is merged, the policy, `paths` and `binaries` are those of the target branch, if it has any.",
        )
