"""What is wrong with the policy's own rules."""

from collections.abc import Iterator

from kernelbot.compare.diagnoses import Note, diagnosis
from kernelbot.compare.rules import unmatched
from kernelbot.compare.survey import Survey
from kernelbot.model.settings import Rule
from kernelbot.model.text import plain
from kernelbot.model.wording import code, counted

_MOST_IN_A_SENTENCE = 5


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
