"""What the constants in an OpenMP directive say of a region's launch."""

import re

from kernelbot.model.launch import AS_MANY_AS_FIT, OPENMP_WORKGROUP, Launch

_COMBINED = re.compile(r"target\s*teams\s*(distribute\s*parallel|loop)")
_SPREADS_A_LOOP = re.compile(r"omp\b.*\b(parallel|loop|distribute|do|for)\b")


def launch(directive: str) -> Launch | None:
    """None unless the directive is the whole construct, since one inside it could have more clauses."""
    text = directive.lower()
    if not _COMBINED.search(text) or "metadirective" in text:
        return None
    limits = [limit for clause in ("thread_limit", "num_threads") if (limit := _constant(text, clause, 0)) != 0]
    groups = _constant(text, "num_teams", AS_MANY_AS_FIT)
    if not limits:
        return Launch(OPENMP_WORKGROUP, groups, source="default")
    return Launch(None if None in limits else min(filter(None, limits)), groups, source="directive")


def collapse(opening: str, others: list[str]) -> int | None:
    """The loops whose iterations run at once, from a region's first line and its other directives, in lower case.

    None where that is no constant, or where a further directive shares out some of the loops.
    """
    if any(map(_SPREADS_A_LOOP.search, others)):
        return None
    # A macro may say `collapse=3`, and may as well hide the clause.
    return _constant(
        opening.replace("collapse=", "collapse("), "collapse", 1 if _SPREADS_A_LOOP.search(opening) else None
    )


def _constant(text: str, clause: str, default: int | None) -> int | None:
    found = re.search(rf"\b{clause}\s*\(\s*(?:([1-9]\d{{0,8}})\s*[),])?", text)
    return default if not found else int(found[1]) if found[1] else None
