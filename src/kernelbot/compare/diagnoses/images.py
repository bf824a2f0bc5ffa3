"""Findings about which kernels the images hold."""

from collections import Counter
from collections.abc import Iterable, Iterator

from kernelbot.compare.diagnoses import Note, diagnosis
from kernelbot.compare.diagnoses.phrases import image_names, kernel_names, listed
from kernelbot.compare.matching.binaries import stable_path
from kernelbot.compare.survey import Survey
from kernelbot.model import symbols
from kernelbot.model.result import Stabilize
from kernelbot.model.snapshot import Binary, Kernel
from kernelbot.model.wording import code, counted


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
            f"{listed(map(code, lost))} had {counted(len(positions), 'GPU kernel')}, and none is left: "
            "that work now runs on the CPU.",
            "Check that the build still passes `--offload-arch`, "
            "and `-fdo-concurrent-to-openmp=device` for `do concurrent` loops.",
            subject=" ".join(sorted(map(stable_path, lost))),
            pairs=tuple(positions),
        )


@diagnosis("target-set-changed")
def target_set_changed(survey: Survey) -> Iterator[Note]:
    """A target came or went, with all of its kernels."""
    if not survey.retargeted:
        return
    came = {name: image.added for name, image in survey.retargeted.items() if image.added}
    went = {name: image.removed for name, image in survey.retargeted.items() if image.removed}
    changes = [
        f"{verb} {listed((name.target for name in images), most=6)} "
        f"({counted(sum(map(len, images.values())), 'kernel')})"
        for verb, images in (("gained", came), ("lost", went))
        if images
    ]
    yield Note(
        f"{listed(code(name.binary) for name in survey.retargeted)} {' and '.join(changes)}. "
        "Those kernels have nothing to be compared with.",
        "If that was not meant, check the build's list of GPU targets.",
        subject=str([sorted((stable_path(name.binary), name.target) for name in images) for images in (came, went)]),
        pairs=tuple(at for images in (came, went) for positions in images.values() for at in positions),
    )


@diagnosis("kernel-count-changed")
def kernel_count_changed(survey: Survey) -> Iterator[Note]:
    """amdflang generates the code of a whole image at link time, so its size affects every kernel in it."""
    resized = {
        name: image
        for name, image in survey.images.items()
        if image.base_count != image.head_count and name not in survey.retargeted
    }
    if not resized and survey.base_count == survey.head_count:
        return
    lead = message = f"Kernel count changed, {survey.base_count:,} → {survey.head_count:,}"
    if survey.base_count == survey.head_count:
        moves = (
            f"{image.base_count:,} → {image.head_count:,} in {code(name.binary)}" for name, image in resized.items()
        )
        lead = "Kernel count changed"
        message = f"{lead} within an equal total: {listed(moves)}"
    elif resized:
        message += f" ({image_names(list(resized))})"
    if any(image.matched for image in resized.values()):
        message += f". {_relinked(survey.comparison.stabilize)}"
    else:
        message += ". Whole images came or went, and the others keep their count."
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
        + _relinked(survey.comparison.stabilize),
        subject=str([sorted(map(symbols.stable_name, side)) for side in (came, went)]),
        lead="Kernel set changed",
    )


def _relinked(stabilize: Stabilize) -> str:
    guard = {
        ("applied", "applied"): "Both sides were linked with the stabilizing flag.",
        ("unsupported", "unsupported"): "This compiler has no stabilizing flag.",
        ("off", "off"): "The stabilizing flag was switched off.",
        ("unknown", "unknown"): "It is not known whether the stabilizing flag was used.",
    }.get((stabilize.base, stabilize.head), "The stabilizing flag did not guard this comparison.")
    return f"The device link regenerates the whole image, so untouched kernels can move too. {guard}"


@diagnosis("kernel-missing-from-image")
def kernel_missing_from_image(survey: Survey) -> Iterator[Note]:
    """The host launches a kernel that the image lacks, which aborts the program."""
    for base, head in survey.binaries:
        if not head.registered:
            continue
        images = survey.targets.get(head.path, {})
        missing = _missing(head, ([survey.pairs[at].head for at in i.matched + i.added] for i in images.values()))
        before = _missing(base, ([survey.pairs[at].base for at in i.matched + i.removed] for i in images.values()))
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


def _missing(binary: Binary | None, images: Iterable[list[Kernel | None]]) -> list[str]:
    """The registered symbols that one of the binary's images lacks."""
    held = [{kernel.symbol for kernel in kernels if kernel} for kernels in images if kernels] or [set()]
    return [symbol for symbol in binary.registered if not all(symbol in image for image in held)] if binary else []
