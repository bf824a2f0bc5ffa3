"""Binds a maintainer's consent to the figures that failed, under names that the next push will repeat."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from hashlib import sha256

from msgspec.structs import replace

from kernelbot.compare.matching.binaries import stable_path
from kernelbot.compare.policy import blocks
from kernelbot.compare.timing import suspected, times_of
from kernelbot.compare.verdict import verdict_of
from kernelbot.model import symbols
from kernelbot.model.findings import kind_of
from kernelbot.model.metrics import METRICS, OCCUPANCY, SCRATCH
from kernelbot.model.result import Acceptance, Figure, Finding, Pair, Result

_MOST_NAMED = 200  # GitHub holds only so many figures, so a finding about more kernels is bound as a whole.
_ANY = 0  # Releases up to 1.2 stored this for a finding whose degree they did not tell. No new figure has it.


def figures(result: Result) -> tuple[Figure, ...]:
    """What to store with an acceptance: everything that fails the result, accepted or not."""
    return tuple(sources(result))


def sources(result: Result) -> dict[Figure, Pair | Finding]:
    """Each figure, with the pair whose breach it is or else with its finding."""
    failures = _Failures(result)
    found: dict[Figure, Pair | Finding] = {}
    for finding in failures.findings:
        found |= {figure: result.pairs[at] for at in finding.pairs for figure in failures.breaches.get(at, ())}
        is_slowdown = kind_of(finding.code).worse == "time"
        found |= dict.fromkeys(failures.tolerated(finding) if is_slowdown else failures.own_figures(finding), finding)
    for figure, source in failures.spared_by_noise():
        found.setdefault(figure, source)
    return found


def accept(result: Result, acceptance: Acceptance | None) -> Result:
    """Waive what is no worse than the accepted figures."""
    result = withdraw(result)
    if acceptance is None or result.verdict != "fail":
        return result
    limits, failures = _Limits(acceptance), _Failures(result)
    waived = {
        at for at, owed in failures.breaches.items() if limits.cover(owed) or limits.cover(failures.as_compiled(at))
    }
    unwaived = failures.breaches.keys() - waived

    def is_accepted(finding: Finding) -> bool:
        if finding not in failures.findings or not unwaived.isdisjoint(finding.pairs):
            return False
        count, degree = failures.as_a_whole(finding)
        # Releases up to 1.2 stored only the count.
        return limits.cover(failures.own_figures(finding)) or limits.cover([count, *filter(limits.has, [degree])])

    pairs = [
        replace(pair, waiver="accepted") if at in waived and blocks(pair) else pair
        for at, pair in enumerate(result.pairs)
    ]
    findings = tuple(replace(finding, accepted=is_accepted(finding)) for finding in result.findings)
    if not waived and not any(finding.accepted for finding in findings):
        return result
    accepted = replace(result, pairs=pairs, findings=findings, acceptance=acceptance)
    return replace(accepted, verdict=verdict_of(accepted))


def withdraw(result: Result) -> Result:
    """The result as if nobody had accepted it."""
    pairs = [replace(pair, waiver=None) if pair.waiver == "accepted" else pair for pair in result.pairs]
    findings = tuple(replace(finding, accepted=False) for finding in result.findings)
    plain = replace(result, pairs=pairs, findings=findings, acceptance=None)
    return plain if findings == result.findings else replace(plain, verdict=verdict_of(plain))


class _Limits:
    """The accepted figures."""

    def __init__(self, acceptance: Acceptance) -> None:
        self._values = {(figure.subject, figure.target, figure.metric): figure.value for figure in acceptance.figures}

    def has(self, figure: Figure) -> bool:
        return (figure.subject, figure.target, figure.metric) in self._values

    def cover(self, owed: Iterable[Figure]) -> bool:
        return all(self.has(figure) and self._admit(figure) for figure in owed)

    def _admit(self, figure: Figure) -> bool:
        limit = self._values[figure.subject, figure.target, figure.metric]
        if figure.metric not in METRICS:
            return limit == _ANY or figure.value <= limit
        # The next build of the same source must not fail on the noise in scratch.
        noise = SCRATCH.allowance if figure.metric == SCRATCH.key else 0
        return METRICS[figure.metric].worsening(limit, figure.value) <= (noise or 0)


class _Failures:
    """The figures of one result. They are stored, so a change to how their subjects are made voids acceptances."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self._pairs = pairs = result.pairs
        self.findings = [finding for finding in result.findings if _can_be_accepted(finding, result)]
        # A slight fall fails only through a finding that the settings make grave, or along with larger ones.
        graded = {at for finding in self.findings if kind_of(finding.code).worse == "breaches" for at in finding.pairs}
        blocking = [
            at
            for at, pair in enumerate(pairs if self.findings else ())
            if blocks(pair) or (pair.waiver == "slight" and at in graded)
        ]
        named = [at for finding in self.findings if len(finding.pairs) <= _MOST_NAMED for at in finding.pairs]
        self._suspects = suspected(result) if self.findings else {}
        self._cleared = [at for at, pair in enumerate(pairs) if pair.waiver == "timed"] if self.findings else []
        named += [*blocking, *self._cleared, *(key for key in self._suspects if isinstance(key, int))]
        self._names = _lasting_names(pairs, named) if named else {}
        self.breaches = {at: list(self._breaches(at)) for at in blocking}

    def own_figures(self, finding: Finding) -> list[Figure]:
        """What a finding says beyond the breaches of its kernels: that its subject holds for each of them."""
        worse = kind_of(finding.code).worse
        # How regressions are grouped may change from push to push, and must not void their acceptance.
        if worse == "breaches" and any(self.breaches.get(at) for at in finding.pairs):
            return []
        if worse == "time" and (times := times_of(self._result, finding)):
            return [self._in_time(key, time.at_least) for key, time in times.items()]
        if worse == "totals":
            return list(_totals(self._pairs))
        if 0 < len(finding.pairs) <= _MOST_NAMED:
            return [self._in_kernel(finding, at) for at in finding.pairs]
        count, degree = self.as_a_whole(finding)
        return [count, degree] if finding.pairs and callable(worse) else [count]

    def tolerated(self, finding: Finding) -> list[Figure]:
        """What to store for a slowdown: as far as the noise may have flattered it."""
        times = times_of(self._result, finding)
        return [self._in_time(key, time.tolerated) for key, time in times.items()] or self.own_figures(finding)

    def spared_by_noise(self) -> Iterator[tuple[Figure, Pair | Finding]]:
        """What does not fail, but may on a rerun of the same commit, and so is accepted along with what does."""
        slowdown = next((finding for finding in self.findings if kind_of(finding.code).worse == "time"), None)
        about = {at: finding for finding in self.findings for at in finding.pairs}
        for key, time in self._suspects.items():
            if finding := slowdown or (about.get(key) if isinstance(key, int) else None):
                yield self._in_time(key, time.tolerated), finding
        yield from ((figure, self._pairs[at]) for at in self._cleared for figure in self._breaches(at))

    def as_a_whole(self, finding: Finding) -> tuple[Figure, Figure]:
        """The number of its kernels, and the sum of its degrees in them."""
        subject, degree = _subject(finding), sum(self._degree(finding, at) for at in finding.pairs)
        return (
            Figure(_digest(subject), "", finding.code, max(len(finding.pairs), 1)),
            Figure(_digest(f"{subject} in all"), "", finding.code, degree),
        )

    def _in_kernel(self, finding: Finding, at: int) -> Figure:
        subject = _digest(f"{_subject(finding)} {self._names[at]}")
        return Figure(subject, self._pairs[at].kernel.target, finding.code, self._degree(finding, at))

    def _in_time(self, key: int | str, thousandths: int) -> Figure:
        """`key` is the position of a pair, or names a part of the run."""
        name, target = (key, "") if isinstance(key, str) else (self._names[key], self._pairs[key].kernel.target)
        return Figure(_digest(f"time of {name}"), target, "slower", max(thousandths, 1))

    def _degree(self, finding: Finding, at: int) -> int:
        worse = kind_of(finding.code).worse
        return max(worse(self._pairs[at]), 1) if callable(worse) else 1

    def as_compiled(self, at: int) -> Iterator[Figure]:
        """A pair's breaches as they are accepted while its launch is unknown, as it was up to release 1.2."""
        pair = self._pairs[at]
        for metric in (METRICS[key] for key in pair.breaches if key in METRICS):
            yield Figure(_digest(self._names[at]), pair.kernel.target, metric.key, int(metric.of(pair.kernel) or 0))

    def _breaches(self, at: int) -> Iterator[Figure]:
        waves = self._pairs[at].waves
        for figure in self.as_compiled(at):
            if figure.metric == OCCUPANCY.key and waves and not waves.losing_sizes:
                yield replace(figure, subject=_digest(f"{self._names[at]} at its launch"), value=waves.head)
            else:
                yield figure


def _can_be_accepted(finding: Finding, result: Result) -> bool:
    """A file may claim anything, so its positions are checked."""
    is_sound = all(0 <= at < len(result.pairs) for at in finding.pairs)
    return finding.severity == "fail" and kind_of(finding.code).worse != "never-accepted" and is_sound


def _subject(finding: Finding) -> str:
    return finding.subject or finding.message


def _totals(pairs: list[Pair]) -> Iterator[Figure]:
    """Without a base nothing can regress, so what is accepted is each of head's images as it stands."""
    images = defaultdict(list)
    for kernel in (pair.head for pair in pairs if pair.head):
        images[stable_path(kernel.binary), kernel.target].append(kernel)
    for (binary, target), kernels in images.items():
        subject = _digest(f"{binary} with {len(kernels)} kernels")
        for metric in (metric for metric in METRICS.values() if metric.allowance is not None):
            yield Figure(subject, target, metric.key, sum(metric.of(kernel) or 0 for kernel in kernels))


def _lasting_names(pairs: list[Pair], wanted: Iterable[int]) -> dict[int, str]:
    """A kernel is known by its name in the base and its rank among its siblings there, which head cannot change."""
    stable_name, path = cache(symbols.stable_name), cache(stable_path)
    families = [stable_name((pair.base or pair.kernel).symbol) for pair in pairs]
    wanted_families = {families[at] for at in wanted}
    siblings = [at for at, family in enumerate(families) if family in wanted_families]
    seen: Counter[tuple[str, str]] = Counter()
    names = {}
    for at in sorted(siblings, key=lambda at: _source_order(pairs[at])):
        kernel = pairs[at].base or pairs[at].kernel
        name = f"{path(kernel.binary)} {kernel.entry_file} {families[at]} {'old' if pairs[at].base else 'new'}"
        seen[name, kernel.target] += 1
        names[at] = f"{name} {seen[name, kernel.target]}"
    return names


def _source_order(pair: Pair) -> tuple[int, int, str]:
    symbol = symbols.parse((pair.base or pair.kernel).symbol)
    return symbol.line or 0, symbol.counter, symbol.procedure


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]
