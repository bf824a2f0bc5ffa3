"""How often equal builds raise an alarm, and the smallest slowdown that is found, on a simulated machine.

    python -m benchmarks.timing_noise alarms [COMPARISONS]     for each noise level and condition
    python -m benchmarks.timing_noise slowdowns [COMPARISONS]  for each noise level and slowdown tried

Each comparison has 500 kernels, and runs as many rounds as kernelbot asks for.
"""

import sys
from statistics import fmean

from tests.timing.simulation import CONDITIONS, VICTIM, compared, is_alarm

LEVELS = (0.01, 0.02, 0.05, 0.10)
SLOWDOWNS = (6, 7, 8, 9, 10, 12, 15, 20, 25, 30, 35, 40, 50, 60, 70, 80, 100, 150, 200)
CHANGED = (0, 0, 20, 500)
"""How many kernels get other code that is just as fast, in turn."""


def alarms(count):
    print("| Noise |", " | ".join(CONDITIONS), "| Runs each |")
    for noise in LEVELS:
        cells, runs = [], []
        for condition in CONDITIONS:
            raised = 0
            for seed in range(count):
                comparison = compared(seed, noise, condition, changed=CHANGED[seed % len(CHANGED)])
                raised += is_alarm(comparison)
                runs.append(len(comparison.timing.base))
            cells.append(f"{raised} of {count}")
        print(f"| {noise:.0%} |", " | ".join(cells), f"| {fmean(runs):.1f} |", flush=True)


def is_found(noise, condition, percent, count):
    """19 times in 20, where the change touches 20 kernels."""
    missed = 0
    for seed in range(count):
        comparison = compared(seed, noise, condition, percent / 100, changed=20)
        missed += comparison.pairs[VICTIM].time.status != "slower"
        if missed > count / 20:
            return False
    return True


def slowdowns(count):
    conditions = ("drift", "neighbour")
    print("| Noise |", " | ".join(conditions), "|")
    for noise in LEVELS:
        least = (next((each for each in SLOWDOWNS if is_found(noise, one, each, count)), None) for one in conditions)
        print(f"| {noise:.0%} |", " | ".join(f"{each}%" if each else "none" for each in least), "|", flush=True)


if __name__ == "__main__":
    task, *count = sys.argv[1:] or ["alarms"]
    function, usual = {"alarms": (alarms, 200), "slowdowns": (slowdowns, 40)}[task]
    function(int(count[0]) if count else usual)
