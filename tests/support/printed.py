"""Kernels whose names are printed in many ways, and each of those ways."""

from msgspec.structs import replace

from kernelbot.model.names import readable
from kernelbot.model.selection import exact_name
from kernelbot.model.shortening import short_names
from kernelbot.report.table import place
from tests.support.results import kernel

_FILLER = "".join(f"N3lib14LongTypeName{number}E" for number in range(10, 40))
_SYMBOLS = [
    "_Z12ssm_scan_f32ILm128ELm16ELm2EEvPKf",
    "_Z12ssm_scan_f32ILm128ELm16ELm4EEvPKf",
    "_Z4axpyPfj",
    "_Z4axpyPdj",
    f"_ZN3lib6detail4gemmI{_FILLER}Li64E{_FILLER}EEvv",
    f"_ZN3lib6detail4gemmI{_FILLER}Li96E{_FILLER}EEvv",
    f"_Z4packIfffff{_FILLER}EvPy",
    "_Z6launchIZ7advancevEUliE_EvT_",
    "_Z6launchIZ7advancevEUliE0_EvT_",
    "_Z6launchIZ7advancevEUliE10_EvT_",
    "_Z4sortIN1a3keyEEvv",
    "_Z4sortIN1b3keyEEvv",
]
_ENUMERATED = replace(kernel(), symbol="_Z7mul_matIL6format39EEvv", enumerators=(("(format)39", "FORMAT_FP4"),))


def kernels():
    made = [replace(kernel(line=100 + at, file="src/ops.hip"), symbol=symbol) for at, symbol in enumerate(_SYMBOLS)]
    return [*made, _ENUMERATED, kernel("step", 18)]


def printed_names(every):
    """Each kernel with a text that some report, page or command gives for it and for none of the others."""
    lists = [short_names(every, width) for width in (24, 40, 60)]
    for one in every:
        usual = lists[-1][one.symbol]
        texts = [one.symbol, exact_name(one.symbol), *(names[one.symbol] for names in lists)]
        texts += [readable(one.symbol), f"{usual} {place(one)}", f"`{usual}` ({place(one)})"]
        yield from ((one, text) for text in dict.fromkeys(texts))
