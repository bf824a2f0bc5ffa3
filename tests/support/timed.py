"""A short case for the projects that copy the `scratch-grows` fixture. It needs no tracer."""

from kernelbot.binary.scan import scan
from tests.support.projects import BASE

RUN = 'sh case.sh >"$KERNELBOT_TRACE/trace.csv"'

_SCRIPT = """echo Name,Start,End
now=0
for launch in 1 2 3 4 5 6 7 8; do
  while read -r name nanoseconds; do
    echo "$name,$now,$((now += nanoseconds))"
  done <times
done
"""


def lasting(milliseconds):
    """The file that gives the first kernel's launches this length. The others take one millisecond."""
    first, *others = (kernel.symbol for kernel in scan([BASE]).kernels)
    return {"times": f"{first} {milliseconds * 10**6}\n" + "".join(f"{name} {10**6}\n" for name in others)}


CASE = {"case.sh": _SCRIPT} | lasting(1)
