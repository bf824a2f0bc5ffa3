"""Words for what a finding is about, which the next push will repeat. Acceptances are stored under them."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping

from kernelbot.compare.survey import Survey
from kernelbot.model import symbols


def subject_of(survey: Survey, states: Mapping[int, object]) -> str:
    """From the state that each pair reached. A region is known by its rank in the base, which head cannot change."""
    lines = defaultdict(set)
    for pair in survey.pairs:
        if pair.base and (parts := symbols.parse(pair.base.symbol) if pair.base.line else None) and parts.line:
            lines[parts.procedure].add((parts.line, parts.counter))
    entries = set()
    for at, state in states.items():
        kernel = survey.judged[at].base or survey.pairs[at].kernel
        parts = symbols.parse(kernel.symbol)
        rank = sum(place < (parts.line or 0, parts.counter) for place in lines.get(parts.procedure, ()))
        entries.add(f"{symbols.stable_name(kernel.symbol)} {rank} {kernel.target} {state}")
    return hashlib.sha256("\n".join(sorted(entries)).encode()).hexdigest()[:16]
