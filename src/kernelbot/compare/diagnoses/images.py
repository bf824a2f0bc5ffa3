"""Findings about which kernels the images hold, and how many. amdflang generates a whole image at link time."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from kernelbot.compare.diagnoses import Note, diagnosis
from kernelbot.compare.diagnoses.phrases import image_names, kernel_names, listed, sentences
from kernelbot.compare.diagnoses.shifts import fits_the_cap
from kernelbot.compare.diagnoses.shipped import is_worse
from kernelbot.compare.matching.binaries import stable_path
from kernelbot.compare.survey import ImagePairs, Survey
from kernelbot.model import symbols
from kernelbot.model.metrics import counters_moved
from kernelbot.model.result import count_kernels
from kernelbot.model.snapshot import Binary, Image, Kernel, needs_the_flag
from kernelbot.model.text import code, counted

_GUARDS = {
    ("applied", "applied"): "Both sides were linked with the stabilizing flag.",
    ("unsupported", "unsupported"): "This compiler has no stabilizing flag.",
    ("off", "off"): "The stabilizing flag was switched off.",
    ("unknown", "unknown"): "It is not known whether the stabilizing flag was used.",
}


@diagnosis("offload-lost")
def offload_lost(survey: Survey) -> Iterator[Note]:
    """A binary that had kernels has none, so its work now runs on the CPU."""
    present = {binary.path for binary in survey.comparison.head.binaries}
    lost = {
        binary: [at for image in images.values() for at in image.removed]
        for binary, images in survey.targets.items()
        if (binary in present or not survey.head_count) and not any(image.head_count for image in images.values())
    }
    if positions := [at for removed in lost.values() for at in removed]:
        yield Note(
            f"{listed(map(code, lost))} had {counted(survey.count(positions), 'GPU kernel')}, and none is left: "
            "that work now runs on the CPU.",
            "Check that the build still passes `--offload-arch`, "
            "and `-fdo-concurrent-to-openmp=device` for `do concurrent` loops.",
            subject=" ".join(sorted(map(stable_path, lost))),
            pairs=tuple(positions),
        )


@diagnosis("binary-missing")
def binary_missing(survey: Survey) -> Iterator[Note]:
    """Head's build exited 0 without making a binary, so whatever happened to its kernels went unmeasured."""
    gone = {
        binary: removed
        for binary in survey.comparison.missing_binaries
        if (removed := [at for image in survey.targets.get(binary, {}).values() for at in image.removed])
    }
    if not (gone and survey.head_count):
        return
    count = counted(survey.count(chain(*gone.values())), "GPU kernel")
    message = f"The base builds {listed(map(code, gone))} with {count}, and head does not."
    advice = "If the change removes that on purpose, accept this, or narrow `binaries` to what is left."
    if logged := survey.comparison.head.logged:
        message += f" Its build exited 0, though {logged.summary}."
        advice = "Mend that. Start the build command with `set -o pipefail;` so that a pipe cannot hide a failure."
    yield Note(
        message,
        advice,
        subject=" ".join(sorted(map(stable_path, gone))),
        pairs=tuple(at for removed in gone.values() for at in removed),
        file=logged.file if logged else None,
        line=logged.line if logged else None,
        log=logged.log if logged else (),
    )


@diagnosis("target-set-changed")
def target_set_changed(survey: Survey) -> Iterator[Note]:
    """A target came or went, with all of its kernels."""
    came = {name: image.added for name, image in survey.retargeted.items() if image.added}
    went = {name: image.removed for name, image in survey.retargeted.items() if image.removed}
    if not (came or went):  # Its kernels may only have moved from one binary to another.
        return
    changes = [
        f"{verb} {listed((name.target for name in images), most=6)} "
        f"({counted(survey.count(chain(*images.values())), 'kernel')})"
        for verb, images in (("gained", came), ("lost", went))
        if images
    ]
    yield Note(
        f"{listed(code(name.binary) for name in came | went)} {' and '.join(changes)}. "
        "Those kernels have nothing to be compared with.",
        "If that was not meant, check the build's list of GPU targets.",
        subject=str([sorted((stable_path(name.binary), name.target) for name in images) for images in (came, went)]),
        pairs=tuple(at for images in (came, went) for positions in images.values() for at in positions),
    )


@diagnosis("target-set-changed")
def target_features_changed(survey: Survey) -> Iterator[Note]:
    """It names no pairs, so that it stands in for none of their regressions."""
    if former := survey.former_targets:
        changes = listed((f"{image.target} in place of {target}" for image, target in former.items()), most=6)
        yield Note(
            f"The kernels of {listed(code(image.binary) for image in former)} are now built for {changes}. "
            "They were compared all the same.",
            "If that was not meant, check the build's list of GPU targets.",
            subject=str(sorted((stable_path(image.binary), was, image.target) for image, was in former.items())),
        )


@diagnosis("kernel-missing-from-image")
def kernel_missing_from_image(survey: Survey) -> Iterator[Note]:
    """The host launches a kernel that the image lacks, which aborts the program."""
    for base, head in survey.binaries:
        if not head.registered or (survey.comparison.base.failure and not survey.pairs):
            continue
        images = survey.targets.get(head.path, {})
        missing = _missing(head, ([survey.pairs[at].head for at in i.matched + i.added] for i in images.values()))
        in_base = ({*i.matched, *i.removed, *i.left} - {*i.arrived} for i in images.values())
        before = _missing(base, ([survey.pairs[at].base for at in positions] for positions in in_base))
        new = Counter(map(symbols.stable_name, missing)) - Counter(map(symbols.stable_name, before))
        if not missing:
            continue
        culprits = [symbol for symbol in missing if symbols.stable_name(symbol) in new] or missing
        lines = listed(str(line) for symbol in culprits if (line := symbols.parse(symbol).line))
        message = (
            f"{code(head.path)} launches {kernel_names(culprits)}{f' (line {lines})' if lines else ''}, "
            "which its device image lacks. The launch will abort with `HSA_STATUS_ERROR_INVALID_SYMBOL_NAME`."
        )
        yield Note(
            message + ("" if new else " The base had this fault too."),
            "Move the region out of any `block` construct, and out of any `#ifdef` that the device pass skips.",
            subject=str((stable_path(head.path), sorted(new.elements()))),
            severity=None if new and not survey.comparison.base.failure else "warn",
        )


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
    subject = str((changes, survey.head_count - survey.base_count))
    yield Note(message, subject=subject, lead=lead, counted=_came_and_went(resized or survey.retargeted))


@diagnosis("kernel-set-changed")
def kernel_set_changed(survey: Survey) -> Iterator[Note]:
    """An image is as large as before, but kernels came and went."""
    swapped = {
        name: image for name, image in survey.images.items() if image.added and len(image.added) == len(image.removed)
    }
    if not swapped:
        return
    came = [survey.pairs[at].kernel for image in swapped.values() for at in image.added]
    went = [survey.pairs[at].kernel for image in swapped.values() for at in image.removed]
    yield Note(
        f"Kernel set changed ({image_names(list(swapped))}): {kernel_names(came)} came, and {kernel_names(went)} went. "
        + _consequences(survey, swapped),
        subject=str([sorted(symbols.stable_name(kernel.symbol) for kernel in side) for side in (came, went)]),
        lead="Kernel set changed",
        counted=_came_and_went(swapped),
    )


def _came_and_went(images: Mapping[Image, ImagePairs]) -> tuple[int, ...]:
    return tuple(sorted({at for one in images.values() for at in (*one.added, *one.removed, *one.arrived, *one.left)}))


def _missing(binary: Binary | None, images: Iterable[list[Kernel | None]]) -> list[str]:
    """The registered symbols that one of the binary's images lacks."""
    held = [{kernel.symbol for kernel in kernels if kernel} for kernels in images if kernels] or [set()]
    return [symbol for symbol in binary.registered if not all(symbol in image for image in held)] if binary else []


def _consequences(survey: Survey, images: Mapping[Image, ImagePairs]) -> str:
    said = sentences(_unmatched(survey, images), _untouched(survey, images), _guard(survey, images))
    return said or "The other images keep their count."


def _unmatched(survey: Survey, images: Mapping[Image, ImagePairs]) -> str | None:
    """A base that was built for the CPU, or in part, looks like this."""
    new = {name: image for name, image in images.items() if image.added and not image.base_count}
    if not new:
        return None
    count = survey.count(at for image in new.values() for at in image.added)
    binaries = listed(code(name.binary) for name in new)
    return f"The base has no kernels in {binaries}, so {counted(count, 'kernel')} had nothing to be compared with."


def _untouched(survey: Survey, images: Mapping[Image, ImagePairs]) -> str | None:
    pairs = [survey.pairs[at] for image in images.values() for at in image.matched if not survey.pairs[at].edited]
    if not pairs:
        return None
    kind = "untouched" if all(pair.edited is False for pair in pairs) else "other"
    count, moved = count_kernels(pairs), count_kernels(pair for pair in pairs if counters_moved(pair.base, pair.head))
    if not moved:
        return f"None of the {count:,} {kind} kernels moved." if count > 1 else f"The {kind} kernel did not move."
    capped = any(fits_the_cap([survey.pairs[at] for at in image.matched]) for image in images.values())
    cause = ", as they do when an image passes the Attributor's cap" if capped else ""
    return f"{moved:,} of {counted(count, f'{kind} kernel')} moved too{cause}."


def _guard(survey: Survey, images: Mapping[Image, ImagePairs]) -> str | None:
    """Nothing, where the flag is no matter, as for HIP."""
    positions = (at for image in images.values() for at in (*image.matched, *image.added, *image.removed))
    if not any(needs_the_flag(survey.pairs[at].kernel) for at in positions):
        return None
    stabilize = survey.comparison.stabilize
    guard = _GUARDS.get((stabilize.base, stabilize.head), "The stabilizing flag did not guard this comparison.")
    return sentences(guard if any(image.matched for image in images.values()) else None, _as_shipped(survey))


def _as_shipped(survey: Survey) -> str | None:
    shipped = survey.comparison.shipped
    if shipped is None or shipped.head_failure or is_worse(shipped.cost, survey.policy):
        return None
    though = " under the policy, though some figures differ" if shipped.cost else ""
    return f"Head was also built without the flag, as the project ships it, and is no worse{though}."
