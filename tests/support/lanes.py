"""The patterns of the accesses in a binary."""

import os

from kernelbot.binary.objects import scanned_at
from kernelbot.binary.scan import scan
from kernelbot.isa import anatomy, lanes
from kernelbot.isa.locating import locate
from tests.support.machine_code import DISASSEMBLER


def accesses_in(binary):
    """Each kernel, and its accesses."""
    kernels = scan([binary]).kernels
    for found in locate(scanned_at(binary), kernels.__getitem__, range(len(kernels))):
        flows = [body.flow for body in anatomy.dissect(found, DISASSEMBLER, os.environ)]
        callees = [found.tree().callees(at, flow) for at, flow in enumerate(flows)]
        yield found.kernel, [one.access for one in lanes.accesses(lanes.CallTree(found.kernel, flows, callees))]
