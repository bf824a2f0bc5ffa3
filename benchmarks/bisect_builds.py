"""How many builds `kernelbot bisect` takes over 60 commits with merges, by how many of them are broken.

    python -m benchmarks.bisect_builds

It drives the search alone, with every commit of 100 histories as the culprit in turn. The counts include the good
commit and the bad one. Where the culprit or its parent is broken, only a range can be given, which is counted apart.
"""

import random
import statistics

from tests.support.histories import random_parents, searched

HISTORIES = 100

if __name__ == "__main__":
    for count in (0, 3, 6, 12):
        found, ranges = [], []
        for seed in range(HISTORIES):
            parents = random_parents(seed)
            broken = set(random.Random(seed).sample(list(parents), count))
            for culprit in parents:
                search, builds = searched(parents, culprit, broken)
                assert search.culprit in (culprit, None)
                (found if search.culprit else ranges).append(builds)
        within = sum(builds <= 10 for builds in found) / len(found)
        print(
            f"{count:2} broken: {len(found):,} found in a mean of {statistics.mean(found):.1f} builds, "
            f"{within:.1%} within 10, at most {max(found)}; {len(ranges):,} ranges in at most {max(ranges, default=0)}"
        )
