"""Findings about how many kernels an image holds. amdflang generates the code of a whole image at link time."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from kernelbot.compare.diagnoses import Note, diagnosis
from kernelbot.compare.diagnoses.phrases import image_names, kernel_names, listed
from kernelbot.compare.diagnoses.shifts import fits_the_cap
from kernelbot.compare.diagnoses.shipped import is_worse
from kernelbot.compare.matching.binaries import stable_path
from kernelbot.compare.survey import ImagePairs, Survey
from kernelbot.model import symbols
from kernelbot.model.offload import needs_the_flag
from kernelbot.model.snapshot import Image
from kernelbot.model.wording import code, counted

_GUARDS = {
    ("applied", "applied"): "Both sides were linked with the stabilizing flag.",
    ("unsupported", "unsupported"): "This compiler has no stabilizing flag.",
    ("off", "off"): "The stabilizing flag was switched off.",
    ("unknown", "unknown"): "It is not known whether the stabilizing flag was used.",
}


@diagnosis("kernel-count-changed")
def kernel_count_changed(survey: Survey) -> Iterator[Note]:
    resized = {
        name: image
        for name, image in survey.images.items()
        if image.base_count != image.head_count and name not in survey.retargeted
    }
    if not resized and survey.base_count == survey.head_count:
        return
    alike: dict[tuple[str, str], list[Image]] = defaultdict(list)
    for name, image in resized.items():
        alike[name.binary, f"{image.base_count:,} → {image.head_count:,}"].append(name)
    lead = "Kernel count changed"
    if not alike:
        lead += f", {survey.base_count:,} → {survey.head_count:,}"
        message = f"{lead}. Whole images came or went, and the others keep their count."
    elif len(alike) == 1:
        [((_, counts), names)] = alike.items()
        lead += f", {counts}"
        message = f"{lead} ({image_names(names)}). {_consequences(survey, resized)}"
    else:
        moves = listed(f"{counts} ({image_names(names)})" for (_, counts), names in alike.items())
        message = f"{lead}: {moves}. {_consequences(survey, resized)}"
    changes = sorted((stable_path(n.binary), n.target, i.head_count - i.base_count) for n, i in resized.items())
    yield Note(message, subject=str((changes, survey.head_count - survey.base_count)), lead=lead)


@diagnosis("kernel-set-changed")
def kernel_set_changed(survey: Survey) -> Iterator[Note]:
    """An image is as large as before, but kernels came and went."""
    swapped = {
        name: image for name, image in survey.images.items() if image.added and len(image.added) == len(image.removed)
    }
    if not swapped:
        return
    came = [survey.pairs[at].kernel.symbol for image in swapped.values() for at in image.added]
    went = [survey.pairs[at].kernel.symbol for image in swapped.values() for at in image.removed]
    yield Note(
        f"Kernel set changed ({image_names(list(swapped))}): {kernel_names(came)} came, and {kernel_names(went)} went. "
        + _consequences(survey, swapped),
        subject=str([sorted(map(symbols.stable_name, side)) for side in (came, went)]),
        lead="Kernel set changed",
    )


def _consequences(survey: Survey, images: Mapping[Image, ImagePairs]) -> str:
    sentences = [_unmatched(images), _untouched(survey, images)]
    if any(image.matched for image in images.values()):
        sentences.append(_guard(survey, images))
    return " ".join(filter(None, [*sentences, _as_shipped(survey)])) or "The other images keep their count."


def _unmatched(images: Mapping[Image, ImagePairs]) -> str | None:
    """A base that was built for the CPU, or in part, looks like this."""
    new = {name: image for name, image in images.items() if image.added and not image.base_count}
    if not new:
        return None
    count = sum(len(image.added) for image in new.values())
    binaries = listed(code(name.binary) for name in new)
    return f"The base has no kernels in {binaries}, so {counted(count, 'kernel')} had nothing to be compared with."


def _untouched(survey: Survey, images: Mapping[Image, ImagePairs]) -> str | None:
    pairs = [survey.pairs[at] for image in images.values() for at in image.matched if not survey.pairs[at].edited]
    if not pairs:
        return None
    kind = "untouched" if all(pair.edited is False for pair in pairs) else "other"
    if not (moved := sum(pair.status != "unchanged" for pair in pairs)):
        return f"None of the {len(pairs):,} {kind} kernels moved." if pairs[1:] else f"The {kind} kernel did not move."
    capped = any(fits_the_cap([survey.pairs[at] for at in image.matched]) for image in images.values())
    cause = ", as they do when an image passes the Attributor's cap" if capped else ""
    return f"{moved:,} of {counted(len(pairs), f'{kind} kernel')} moved too{cause}."


def _guard(survey: Survey, images: Mapping[Image, ImagePairs]) -> str:
    positions = (at for image in images.values() for at in (*image.matched, *image.added, *image.removed))
    if not any(needs_the_flag(survey.pairs[at].kernel) for at in positions):
        return "The stabilizing flag is not needed, since none of them uses LLVM's OpenMP runtime."
    stabilize = survey.comparison.stabilize
    return _GUARDS.get((stabilize.base, stabilize.head), "The stabilizing flag did not guard this comparison.")


def _as_shipped(survey: Survey) -> str | None:
    shipped = survey.comparison.shipped
    if shipped is None or shipped.head_failure or is_worse(shipped.cost, survey.policy):
        return None
    though = " under the policy, though some figures differ" if shipped.cost else ""
    return f"Head was also built without the flag, as the project ships it, and is no worse{though}."
