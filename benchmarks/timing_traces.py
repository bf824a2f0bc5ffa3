"""The CPU time and memory that it takes to read a trace of many launches, as CSV and as a database.

Run it from the repository's top as `python -m benchmarks.timing_traces WORK [LAUNCHES]`. The trace has 200 kernels at
three grids each. Ten million launches take 2 GB of WORK.
"""

import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.timing import write_trace

BLOCK = 100_000
READ = """
import resource, sys, pathlib
from kernelbot.timing.summaries import summarize
launches = sum(each.launches for each in summarize(pathlib.Path(sys.argv[1]), "").kernels)
peak = next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(f"{launches:,} launches in {resource.getrusage(resource.RUSAGE_SELF).ru_utime:.0f} s and {int(peak) >> 10} MB")
"""


def write(folder, blocks, database):
    name = "__omp_offloading_32_2f3c6__QMm_flowPstep_l{}".format
    launches = [(name(at % 200), 20_000 + at % 997, 256 << at % 3) for at in range(BLOCK)]
    write_trace(folder / "1", launches, database=database)
    if database:
        with closing(sqlite3.connect(folder / "1_results.db")) as connection, connection:
            for _ in range(blocks - 1):
                connection.execute(f"INSERT INTO launches_of_run SELECT * FROM launches_of_run LIMIT {BLOCK}")
    else:
        rows = (folder / "1_kernel_trace.csv").read_bytes().partition(b"\n")[2]
        with (folder / "1_kernel_trace.csv").open("ab") as file:
            file.writelines([rows] * (blocks - 1))


if __name__ == "__main__":
    work, *count = sys.argv[1:]
    for layout, database in (("CSV", False), ("SQLite", True)):
        with tempfile.TemporaryDirectory(dir=work) as folder:
            write(Path(folder), int(count[0] if count else 10_000_000) // BLOCK, database)
            print(layout, end=": ", flush=True)
            subprocess.run([sys.executable, "-c", READ, folder], check=True)
