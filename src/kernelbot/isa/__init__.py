"""From code objects to what their machine code does."""

from kernelbot.isa.disassembler import find_disassembler
from kernelbot.isa.inspection import BUDGET, inspect

__all__ = ["BUDGET", "find_disassembler", "inspect"]
