"""Findings about the settings."""

from collections.abc import Iterator

from kernelbot.compare.diagnoses import Note, diagnosis
from kernelbot.compare.diagnoses.phrases import listed
from kernelbot.compare.policy import unmatched
from kernelbot.compare.survey import Survey
from kernelbot.model.text import code, counted, plain
from kernelbot.settings.schema import SETTINGS_FILE, Rule

_MOST_IN_A_SENTENCE = 5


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


@diagnosis("rule-unmatched")
def rule_unmatched(survey: Survey) -> Iterator[Note]:
    """A kernel of the base counts too: the change that removes it cannot also remove the gate's rule."""
    rules = survey.policy.rules
    if not (rules and survey.head_count):
        return
    kernels = [kernel for pair in survey.pairs for kernel in (pair.base, pair.head) if kernel]
    # Binaries alone do not say which file a kernel came from.
    knows_files = any(kernel.file for kernel in kernels)
    asked = {number: rule for number, rule in enumerate(rules, 1) if knows_files or rule.file is None}
    numbers = list(asked)
    idle = [numbers[at] for at in unmatched(list(asked.values()), kernels)] if asked else []
    if not idle:
        return
    patterns = {number: _patterns(asked[number]) for number in idle}
    named = [f"{code(text)} (rule {number})" for number, text in patterns.items()]
    is_long = len(named) > _MOST_IN_A_SENTENCE
    yield Note(
        f"{counted(len(idle), 'rule')} of the policy matched no kernel{'' if is_long else ': ' + '; '.join(named)}.",
        "Check the spelling against `kernelbot scan`, or remove what is out of date. If a rule is meant for another "
        'build, set `rule-unmatched = "off"` in `[policy.severity]`.',
        subject="\n".join(sorted(patterns.values())),
        log=tuple(f"rule {number}: {text}" for number, text in patterns.items()) if is_long else (),
    )


def _patterns(rule: Rule) -> str:
    given = {"kernel": rule.kernel, "file": rule.file, "target": rule.target, "binary": rule.binary}
    return ", ".join(f'{key} = "{plain(pattern, 120)}"' for key, pattern in given.items() if pattern is not None)
