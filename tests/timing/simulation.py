"""Seeded comparisons on a made-up machine, which run as many rounds as kernelbot asks for."""

import random
from dataclasses import dataclass
from math import exp, sin

from kernelbot.compare.timing import timed, wants_round
from kernelbot.model.result import Comparison, Pair
from kernelbot.model.timing import ROUND, Activity, RunSummary, Timing
from kernelbot.settings.schema import Policy
from tests.support.kernels import kernel

CONDITIONS = ("alone", "drift", "neighbour", "uneven")
"""Each adds to the one before: a drifting clock, a neighbour that comes and goes, and kernels that differ in noise."""

VICTIM = 0
"""The kernel that a slowdown hits. It takes 5% of the run."""


@dataclass
class Machine:
    seeded: random.Random
    noise: float
    condition: str
    kernels: int

    def __post_init__(self):
        seeded, level = self.seeded, CONDITIONS.index(self.condition)
        self.seconds = [1e-3 * seeded.lognormvariate(0, 1.5) for _ in range(self.kernels)]
        self.seconds[VICTIM] = sum(self.seconds[1:]) / 19
        self.drift, self.phase = (seeded.uniform(-0.02, 0.02), seeded.uniform(0, 6.3)) if level >= 1 else (0, 0)
        # The neighbour slows every launch of a run by 10% to 60%, and stays for about 1 to 5 runs.
        self.load = seeded.uniform(0.1, 0.47) if level >= 2 else 0
        self.turnover, self.is_busy, self.clock = seeded.uniform(0.2, 0.8), seeded.random() < 0.5, 0
        self.sensitivity = [seeded.uniform(0.5, 1.5) if level >= 3 else 1 for _ in self.seconds]
        self.deviations = [self.noise * (seeded.choice([0.3, 1, 1, 1, 3]) if level >= 3 else 1) for _ in self.seconds]
        self.deviations[VICTIM] = self.noise

    def run(self, slowdown):
        self.clock += 1
        self.is_busy ^= self.seeded.random() < self.turnover
        drift = self.drift * (self.clock + 2 * sin(self.phase + self.clock / 2))
        activities = []
        for at, seconds in enumerate(self.seconds):
            shift = drift + self.is_busy * self.load * self.sensitivity[at] + self.seeded.gauss(0, self.deviations[at])
            seconds *= exp(shift) * (1 + slowdown if at == VICTIM else 1)
            activities.append(Activity(f"k{at}", 10, seconds, seconds, 10 << 16, 1))
        return RunSummary(tuple(activities))


def compared(seed, noise, condition, slowdown=0, changed=0, kernels=500):
    """The first `changed` kernels have other code on head, which costs nothing but for `slowdown` in the victim."""
    machine = Machine(random.Random(f"{seed} {noise} {condition} {changed}"), noise, condition, kernels)
    pairs = [
        Pair("changed", kernel(f"k{at}", "old"), kernel(f"k{at}", "new" if at < changed else "old"))
        for at in range(kernels)
    ]
    runs, timing = {"base": (), "head": ()}, Timing()
    while wants_round(pairs, timing, Policy()):
        for side in ROUND:
            runs[side] += (machine.run(slowdown if side == "head" else 0),)
        timing = Timing(**runs)
    return timed(Comparison(pairs=pairs, timing=timing), Policy())


def is_alarm(comparison):
    """Anything is `slower`, even if it would only warn."""
    return any(time.status == "slower" for time in [comparison.timing.rest, *(pair.time for pair in comparison.pairs)])
