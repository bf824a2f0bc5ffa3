"""Finds the few lines that matter in a build's log."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.builds import stabilize
from kernelbot.builds.secrets import Secrets
from kernelbot.model.result import Cause, Diagnostic, Failure
from kernelbot.source.constructs import array_statement
from kernelbot.source.fortran import Fortran

Locate = Callable[[str], str | None]
"""From a path as a compiler printed it to the repository's path."""

NOT_UNROLLED = "loop not unrolled"
DISK_FULL = "the disk was full"

_EXCERPT_LINES = 8
_LINE_WIDTH = 300
_MAX_DIAGNOSTICS = 1000
_LONGEST_LINE = 4096
_TAIL_BYTES = 16384
_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_PLACE = re.compile(r"""(?:loc\("([^"]+)"|(?:^|\s)([^\s:"(]+\.\w+)):(\d{1,9})[:)]""")
_KERNEL = re.compile(r"__omp_offloading_[0-9a-f]+_[0-9a-f]+_[\w.$]+?_l\d+(?:_\d+)?")
_DEVICE_LINK = re.compile(r"__omp_offloading_|amdgcn|\bgfx\d|\.lto\.")
_FOLLOWS_ON = re.compile(r"\s|>>>|\d\.\t|Stack dump|.*\b(error|ERROR|Error|note|undefined)\b")
_CHATTER = re.compile(r"\s*#\d+ 0x|0\.\tProgram arguments|.*(linker|lld) command failed|.*error: '\w+' failed$")
# The first wording is that of AMD's compilers, which spell the loop and the outcome in more than one way.
_LOOP_WARNING = re.compile(
    r"Some `do concur+ent` loops are not perfectly.nested.*|[^.:]*`do concurrent`.*serialized.*"
    rf"|{NOT_UNROLLED}: the optimizer was unable to perform the requested transformation"
)
# clang and GCC quote source behind a bar. flang and Cray print it bare, above a line of carets.
_QUOTED = re.compile(r"\s*(\d+|\+\+\+)? \|( |$)")
_CARETS = re.compile(r"\s*[~^ ]*\^[~^ ]*")
_MAKE_GAVE_UP = re.compile(r"g?make(\[\d+\])?: \*\*\* |ninja: build stopped")
_CONTINUATION = re.compile(r"&[^\n]*\n\s*(?:!\$omp\s*)?&?", re.IGNORECASE)
_CONFIGURE_LOGS = ("CMakeError.log", "CMakeConfigureLog.yaml", "config.log", "meson-log.txt")


class _Sign(NamedTuple):
    cause: Cause
    pattern: re.Pattern[str]
    summary: str


def _sign(cause: Cause, pattern: str, summary: str) -> _Sign:
    return _Sign(cause, re.compile(pattern), summary)


# The first row that matches wins. The machine's faults come first, since compile errors follow in their wake.
_SIGNS = (
    _sign("unknown", r"No space left on device|Disk quota exceeded", DISK_FULL),
    _sign(
        "killed",
        r"command: Killed|Killed signal terminated|: Killed$|\d Killed  |out of memory|oom.kill|std::bad_alloc",
        "a part of the build was killed, which is consistent with a lack of memory",
    ),
    _sign("killed", r"(JOB|STEP) \S+ ON \S+ CANCELLED AT", "the batch system ended the build"),
    _sign(
        "device-libraries",
        r"cannot find (ROCm device library|HIP runtime)|no library 'libomptarget-amdgpu",
        "the compiler cannot find ROCm's device libraries",
    ),
    _sign(
        "device-runtime-symbol",
        r"undefined (?:\w+ )?symbol: (?P<symbol>_Fortran\w+)",
        "a kernel calls the Fortran runtime, which the device link lacks",
    ),
    _sign(
        "dynamic-stack-allocation",
        r"unsupported dynamic alloca|Cannot select.*dynamic_stackalloc",
        "a kernel allocates on the stack at run time, which the compiler does not support",
    ),
    _sign(
        "not-implemented",
        r"\berror\b.*not yet implemented",
        "the code uses something that the compiler has not yet implemented",
    ),
    _sign(
        "compiler-crash",
        r"LLVM ERROR|PLEASE submit a bug report|internal compiler error|fatal internal error|command failed due to sig",
        "the compiler crashed",
    ),
    _sign(
        "compile-error",
        r":\d+(:\d+)?: (fatal )?error\b|^error: (loc\(|Semantic errors|Could not (parse|scan))"
        r"|^(Fatal )?Error: .* at \(1\)|^ftn-\d+ \w+: ERROR",
        "the code does not compile",
    ),
    _sign(
        "link-error",
        r"undefined reference to|multiple definition of|error: unable to find library"
        r"|\b(ld|lld)(-\d+)?: (error:|cannot find)",
        "the code does not link",
    ),
)
_COMPILE_ERROR = next(sign for sign in _SIGNS if sign.cause == "compile-error")
_OF_THE_CODE = tuple(sign for sign in _SIGNS if sign.cause in ("not-implemented", "dynamic-stack-allocation"))
_OF_THE_CODE += (_COMPILE_ERROR,)
_OF_A_WRITE = re.compile(r"fatal error: (error writing|error closing|closing dependency)")  # How GCC meets a full disk.


def explain(failure: Failure, log: Path, locate: Locate, secrets: Secrets) -> Failure:
    """Adds the lines that matter, and the cause where it is unknown and the log shows one."""
    for sign, start in _signs_in(log) if failure.cause == "unknown" and failure.summary != DISK_FULL else ():
        lines = _excerpt(log, start)
        text = "\n".join(lines)
        symbol = None
        if sign.cause == "device-runtime-symbol":
            if not _DEVICE_LINK.search(text):
                continue
            symbol = sign.pattern.findall(text)[0]
        kernel = next(iter(_KERNEL.findall(text)), None)
        return Failure(sign.cause, sign.summary, _shown(lines, secrets), symbol, kernel, *_place(text, locate))
    return replace(failure, log=last_lines(log, secrets))


def blamed(failure: Failure, root: Path) -> Failure:
    """Names the clause or the statements behind a missing call to the runtime's assignment."""
    file, line = failure.file, failure.line
    if not ((failure.missing_symbol or "").startswith("_FortranAAssign") and file and line):
        return failure
    source = (root / file).read_text(encoding="utf-8-sig", errors="replace")
    text = Fortran(source, fixed_form=False)
    if not (extent := text.region(line)):
        return failure
    above = _CONTINUATION.sub(" ", "\n".join(source.split("\n")[: line - 1]))
    found = [
        array_statement(one.written, file, one.line, lambda name: "array" if _is_array(name, above) else "scalar")
        for one in text.statements
        if line <= one.last_line <= extent.last_line
    ]
    clause = next((one.text for one in found if one and one.kind == "firstprivate"), None)
    return replace(failure, clause=clause, statements=tuple(one for one in found if one and one.kind == "array-copy"))


def was_cut_short(failure: Failure | None) -> bool:
    """Then any file may be half written, and the sources are not to blame."""
    return failure is not None and (failure.cause in ("killed", "timeout") or failure.summary == DISK_FULL)


def hidden_error(log: Path, locate: Locate, secrets: Secrets) -> Failure | None:
    """For a build that exited 0, as one does behind `| tee` or `|| true`."""
    for number, line in enumerate(evidence(log)):
        if _MAKE_GAVE_UP.match(line) or ("rror" in line and any(sign.pattern.search(line) for sign in _SIGNS)):
            explained = explain(Failure("unknown", "a step of the build failed"), log, locate, secrets)
            if explained.cause != "unknown":
                return explained
            return replace(explained, log=_shown(_excerpt(log, number), secrets))
    return None


def last_lines(log: Path, secrets: Secrets) -> tuple[str, ...]:
    return _shown(_tail(log), secrets)[-_EXCERPT_LINES:]


def last_line(log: Path, secrets: Secrets) -> str:
    """Of those that have ended, since half a secret is not known."""
    return ("", *_shown(_tail(log, is_growing=True), secrets))[-1]


def loop_warnings(log: Path, locate: Locate, secrets: Secrets) -> tuple[Diagnostic, ...]:
    """Of loops that were serialized or not unrolled. Each once, although the host and the device pass both warn."""
    found = {
        Diagnostic(*_place(line, locate), secrets.mask(match[0].strip())[:_LINE_WIDTH]): None
        for line in evidence(log)
        if ("`do concur" in line or NOT_UNROLLED in line) and (match := _LOOP_WARNING.search(line))
    }
    return tuple(islice(found, _MAX_DIAGNOSTICS))


def shows_refusal(log: Path, checkout: Path, option: str) -> bool:
    """A configure step keeps the refusal to its own log, and may go on without offloading."""
    files = [log, *(path for path in checkout.rglob("*") if path.name in _CONFIGURE_LOGS and path.is_file())]
    return any(stabilize.is_refusal(line, option) for file in files for line in evidence(file))


def evidence(log: Path) -> Iterator[str]:
    """The log's lines. The source that a compiler quotes can say anything, so those lines are left empty."""
    for line, below in pairwise(chain(_lines(log), [""])):
        yield "" if _QUOTED.match(line) or _CARETS.fullmatch(below) else line


def _signs_in(log: Path) -> list[tuple[_Sign, int]]:
    """In the table's order, each with the first line that shows it."""
    first_lines: dict[_Sign, int] = {}
    for number, line in enumerate(evidence(log)):
        if "warning:" not in line:
            # A compiler's message can repeat the source too, as that of `#error` does.
            signs = _OF_THE_CODE if _COMPILE_ERROR.pattern.search(line) and not _OF_A_WRITE.search(line) else _SIGNS
            for sign in signs:
                if sign not in first_lines and sign.pattern.search(line):
                    first_lines[sign] = number
    return [(sign, first_lines[sign]) for sign in _SIGNS if sign in first_lines]


def _lines(log: Path) -> Iterator[str]:
    """An overlong one comes in pieces, which part between words so that no secret is cut in two."""
    with log.open(encoding="utf-8", errors="replace") as file:
        carried = ""
        while line := carried + file.readline(_LONGEST_LINE):
            is_cut = len(line) >= _LONGEST_LINE and not line.endswith("\n") and " " in line
            line, _, carried = line.rpartition(" ") if is_cut else (line, "", "")
            yield _TERMINAL_CODES.sub("", line).rstrip()


def _tail(log: Path, *, is_growing: bool = False) -> list[str]:
    with log.open("rb") as file:
        start = file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
        text = _TERMINAL_CODES.sub("", file.read(_TAIL_BYTES).decode(errors="replace"))
    text = re.sub(r"\A\S*", "", text) if start else text
    lines = re.split(r"[\r\n]", text)[: -1 if is_growing else None]
    return [line.rstrip() for line in lines if line.strip()]


def _excerpt(log: Path, start: int) -> list[str]:
    first, *following = islice(_lines(log), start, start + 100)
    kept = {first: None}
    for line in following:
        if len(kept) == _EXCERPT_LINES or not _FOLLOWS_ON.match(line):
            break
        if not _CHATTER.match(line):
            kept[line] = None
    return list(kept)


def _shown(lines: list[str], secrets: Secrets) -> tuple[str, ...]:
    return tuple(line[:_LINE_WIDTH].expandtabs(4) for line in secrets.mask("\n".join(lines)).split("\n") if line)


def _place(text: str, locate: Locate) -> tuple[str | None, int | None]:
    for quoted, bare, line in _PLACE.findall(text):
        if file := locate(quoted or bare):
            return file, int(line)
    return None, None


def _is_array(name: str, above: str) -> bool:
    """By the nearest declaration."""
    entity = re.compile(rf"(?:^|,)\s*{re.escape(name)}\b\s*(\()?", re.IGNORECASE)
    for line in reversed(above.split("\n")):
        attributes, _, entities = line.partition("!")[0].partition("::")
        if declared := entity.search(entities):
            return bool(declared[1]) or "dimension" in attributes.lower()
    return False
