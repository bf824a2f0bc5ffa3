"""Why the sources of binaries that somebody else built were left out."""

from collections.abc import Iterator

from kernelbot.compare.diagnoses import Note, diagnosis
from kernelbot.compare.survey import Survey
from kernelbot.model.text import code, plain


@diagnosis("sources-not-used")
def sources_not_used(survey: Survey) -> Iterator[Note]:
    """It warns only whoever counts on them, since a binary may lie in a checkout by chance."""
    sources = survey.comparison.sources
    for name, side in sources.sides.items() if sources else ():
        if side.is_refused:
            whose, lost = ("head", "no file") if name == "head" else ("the base", "no edit")
            folder, build = (code(plain(path or "", 200)) for path in (side.folder, side.build))
            yield Note(
                f"The sources in {folder} were not used for {whose}: {side.why_not}. So the report names {lost}"
                + (", and no `file` rule applies." if name == "head" else "."),
                f"Build again, or give as `{name}-source` a checkout of what {build} was built from.",
                subject=name,
                severity=None if side.is_named else "advice",
            )
