"""How each family of processors spells the things that are looked for in a listing."""

import re
from functools import cache
from typing import NamedTuple

from kernelbot.binary import calls


class Dialect(NamedTuple):
    """Its texts are patterns for the lines of a listing."""

    encoding: calls.Encoding
    # The stack goes through buffer instructions, and its pointer counts the bytes of a whole wave.
    buffer_stack: bool
    device_fence: str
    system_flush: str | None = None  # None where the system's scope costs no more than the device's.
    system_atomic: str | None = None
    stores_queue: bool = False  # Stores count along with loads in the wait for those.
    options: tuple[str, ...] = ()  # For the disassembler.


_WAITS = r"(?:\ts_(?:wait|nop).*\n)*"
_GFX9 = Dialect(calls.GFX9, True, r"\tbuffer_wbinvl1", stores_queue=True)
_GFX90A = _GFX9._replace(
    # The system's invalidation is the device's with one more before it. An atomic does not state its scope.
    device_fence=r"\t(?!buffer_invl2).*\n\tbuffer_wbinvl1",
    system_flush=r"\tbuffer_(?:wbl2|invl2)\b",
    system_atomic=rf"\tbuffer_wbl2.*\n{_WAITS}\t\w+_atomic_|_atomic_.*\n{_WAITS}\tbuffer_invl2",
)
_GFX942 = _GFX9._replace(
    buffer_stack=False,
    device_fence=r"\tbuffer_(?:wbl2|inv) (?!sc0 sc1)",
    system_flush=r"\tbuffer_(?:wbl2|inv) sc0 sc1",
    system_atomic=r"_atomic_.* sc1",
)
_GFX10 = Dialect(calls.GFX10, True, r"\tbuffer_gl[01]_inv")
_GFX11 = Dialect(calls.GFX11, False, r"\tbuffer_gl[01]_inv")
_GFX12 = Dialect(
    calls.GFX12,
    buffer_stack=False,
    device_fence=r"\tglobal_(?:wb|inv|wbinv) (?!scope:SCOPE_SYS)",
    system_flush=r"\tglobal_(?:wb|inv|wbinv) scope:SCOPE_SYS",
    system_atomic=r"_atomic_.* scope:SCOPE_SYS",
    options=("--mattr=+real-true16",),  # LLVM 23 uses halves of registers, which 22 decodes only when asked.
)
_DIALECTS = {
    r"gfx90a": _GFX90A,
    r"gfx9[45].|gfx9-4-generic": _GFX942,
    r"gfx[89]..|gfx9-generic": _GFX9,
    r"gfx10..|gfx10-.-generic": _GFX10,
    r"gfx11..|gfx11-generic": _GFX11,
    r"gfx12..|gfx12-(.-)?generic": _GFX12,
}

# Each mnemonic counts under every name whose pattern matches its start. The halves of a `v_dual_` count apart.
_FLOAT = r"(?:v|s)_(?!cvt|cmp|frexp|s?[mw]?mfma|s?wmma)\w*?_"
_MEMORY = r"(?:global|flat|buffer)"
_LDS = r"ds_(?!b?permute|swizzle|nop)"
_SWAP = r"(?:cmpswap|cmpst)"
_FUSED = r"(?:fma|mad|mac)[a-z]*"
_ARITHMETIC = rf"[vs]_(?:dual_|pk_)?(?:({_FUSED})|add|sub|subrev|mul)_(?:mix\w*?_)?b?f(?:16|32|64)"
_SCHEDULING = r"s_(?:wait|nop|delay_alu|clause|code_end|set_inst_prefetch|inst_prefetch)"
_MNEMONICS = {
    "work": r"v_(?!(?:dual_|pk_)?mov_|accvgpr|readlane|writelane|readfirstlane|nop)",
    "half": rf"{_FLOAT}b?f16",
    "single": rf"{_FLOAT}f32(?!_b?f16)",
    "double": rf"{_FLOAT}f64",
    "comparisons": r"[vs]_cmpx?_\w+_f(?:16|32|64)",
    "packed": r"v_pk_\w+_f32",
    "widenings": r"v_cvt_f64_f32",
    "matrix": r"v_(?:mfma|smfmac|wmma|swmmac)_",
    "special": r"v_(?:s_)?(?:exp|log|sin|cos)_f",
    "reciprocals": r"v_(?:s_)?rcp_f(?:32|64)",
    "single_roots": r"v_(?:s_)?(?:sqrt|rsq)_f32",
    "precise_divisions": r"v_div_fixup_f(?:32|64)",
    "integer_divisions": r"v_rcp_iflag_f32",
    "truncations": r"[vs]_trunc_f32",
    "loads": rf"{_MEMORY}_load_",
    "stores": rf"{_MEMORY}_store_",
    "flat": r"flat_(?:load|store|atomic)_",
    "flat_stores": r"flat_store_",
    "direct": rf"(?:global|buffer)_(?:load|store|atomic)_|{_LDS}",
    "lds_accesses": _LDS,
    "memory_atomics": rf"{_MEMORY}_atomic_",
    "atomics": rf"{_MEMORY}_atomic_(?!f?{_SWAP})|ds_(?:pk_)?(?:add|sub|min|max|and|or|xor|inc|dec)_",
    "float_atomics": rf"(?:{_MEMORY}_atomic|ds)_(?:f(?:min|max)|(?:pk_)?(?:add|min|max)_\w*f(?:16|32|64))",
    "swaps": rf"\w+_f?{_SWAP}",
    "long_atomic_adds": r"(?:global|flat)_atomic_add_(?:x2|u64)",
    "long_lds_swaps": rf"ds_{_SWAP}\w*_b64",
    "lds_byte_loads": r"ds_(?:read|load)_[ui]8",
    "first_lanes": r"v_readfirstlane",
    "uniform_uses": r"t?buffer_(?:load|store|atomic)_|image_|v_movrel|s_set_gpr_idx_on|s_swap_?pc",
    "calls": r"s_swap_?pc|s_call",
    "instructions": rf"(?!{_SCHEDULING}|v_dual_)",
    "dual_halves": r"v_dual_",
    "scalar": rf"(?!{_SCHEDULING})s_",
    "scalar_loads": r"s_(?:buffer_)?load_",
    "arithmetic": _ARITHMETIC,
    "packed_forms": rf"v_pk_(?:{_FUSED}|add|mul)_b?f(?:16|32)",
    "multiplications": r"v_(?:mul_(?:lo|hi)_[ui]32(?!_[ui]24)|mad_(?:co_)?[ui]64_[ui]32)",
    "shuffles": r"ds_(?:b?permute|swizzle)",
    "addressing": r"v_(?:addc?_co_|lshl_add_u64|lshlrev_b64|add_nc_u64)",
    "stack": r"scratch_|buffer_(?:load|store)_",
    # Without optimization no instruction is shrunk from its long encoding.
    "long": r"v_(?:add|sub|mul|and|or|xor|lshlrev|lshrrev|ashrrev)_(?:co_|nc_)?[fbiu]32_e64",
    "short": r"v_(?:sub|mul|fmac|and|or|xor|lshlrev|cndmask|cmp)_\w+_e32",
    "tuned": r"v_dual_|s_delay_alu",
    "moves": r"[sv]_(?:pk_)?mov_b(?:32|64)|v_(?:read|write)lane|v_accvgpr",
}
_WIDTHS = {
    r"dwordx16|b512": 64,
    r"dwordx8|b256": 32,
    r"dwordx4|b128": 16,
    r"dwordx3|b96": 12,
    r"dwordx2|b64": 8,
    r"short|[biu]16(?<!d16)": 2,
    r"byte|[biu]8": 1,
}

# Constants that give a sequence away.
DIVISION = "0x4f7ffffe"  # Just under 2**32, which scales the reciprocal of a 32-bit divisor.
LONG_DIVISION = "0x5f7ffffc"  # Just under 2**64, which scales the reciprocal of a 64-bit divisor.
PRECISE_ROOT = "0xf800000"  # 2**-96, under which a correctly rounded square root scales its input.

# Vector accesses, and the waits until at most so many are in flight. A wait for LDS too has that in its high byte.
LOADS_AND_WAITS = re.compile(
    rf"\n\t(?:{_MEMORY}_(load|store)_|s_waitcnt vmcnt\((\d+)|s_wait_loadcnt(_dscnt)? (0x[0-9a-f]+))"
)
# Without those that a barrier brings for its workgroup.
CACHE_FLUSH = re.compile(r"\t(?:buffer_(?:wb|inv|gl1_inv)|global_(?:wb|inv|wbinv) scope:SCOPE_(?:DEV|SYS))")
SWAP = re.compile(rf"\t\w+_f?{_SWAP}")
NEXT_LANE = re.compile(r"\ts_(?:ff1|ctz)_i32")
BUFFER_ACCESS = re.compile(r"\tbuffer_(?=load|store)")
UNIFORM_USE = re.compile(rf"\t(?:{_MNEMONICS['uniform_uses']})")
LANES_DONE = re.compile(r"\ts_xor_b(?:32|64) exec(?:_lo)?, exec|\ts_and(?:n2|_not1)_wrexec")
# An instruction writes its first operand and reads the others, except for these. They match the start of its text.
WRITES_NOTHING = re.compile(
    r"\w+_store|exp |export |v_cmpx|\w+_load_(?:lds|async_to_lds)|buffer_load.* lds"
    r"|(?:global|flat|buffer|image)_atomic(?!.* (?:glc|sc0|th:TH_ATOMIC_RETURN))"
    r"|ds_(?!read|load|\w*_rtn|\w*permute|swizzle|append|consume|param_load|direct_load)"
)
UPDATES = re.compile(
    r"v_(?:pk_|dual_)?(?:fmac|mac|dot\w+c)_|v_(?:smfmac|swmmac|writelane|permlane|swap|movreld)|v_\w+_mix(?:lo|hi)"
    r"|(?:buffer|image)_atomic|\w+_d16|\w+ v\d+\.[lh]|\w+_sdwa.*UNUSED_PRESERVE|\w+_dpp(?!.*bound_ctrl)"
)
MOVE = re.compile(r"v_(?:dual_|pk_)?mov_b|v_accvgpr_(?:read|write|mov)")
LOAD = re.compile(r"\w+_(?:load|read|atomic)|image_")
JUMPS = ("s_branch", "s_cbranch", "s_setpc", "s_set_pc", "s_endpgm", "s_code_end")
CALLS_AND_ADDRESSES = ("s_swappc", "s_swap_pc", "s_call", "s_getpc", "s_get_pc")
CALL = re.compile(r"s_swap_?pc|s_call")
GET_PC = re.compile(r"s_get_?pc")
SET_PC = re.compile(r"s_set_?pc")
END = re.compile(r"s_endpgm|s_code_end")
ALLOCATOR = re.compile(r"malloc|__ockl_dm_alloc|__llvm_omp_\w*_alloc|_Zn[wa]m")
SCHEDULING = re.compile(_SCHEDULING)


@cache
def dialect_of(processor: str) -> Dialect | None:
    return next((dialect for pattern, dialect in _DIALECTS.items() if re.fullmatch(pattern, processor)), None)


@cache
def meaning(mnemonic: str) -> dict[str, int]:
    """What one such instruction adds to each count."""
    counts = {name: 1 for name, pattern in _MNEMONICS.items() if re.match(pattern, mnemonic)}
    if "loads" in counts or "stores" in counts:
        counts["loaded_bytes" if "loads" in counts else "stored_bytes"] = width(mnemonic)
    if "scalar_loads" in counts:
        counts["scalar_bytes"] = width(mnemonic)
    if re.match(r"ds_(?:read|write|load|store)", mnemonic):
        counts["lds_bytes"] = width(mnemonic) * (2 if re.match(r"ds_[a-z]+_?2", mnemonic) else 1)
    if operation := re.match(_ARITHMETIC, mnemonic):
        values = 2 if "packed_forms" in counts else 1
        counts["flops"] = values * (2 if operation[1] else 1)
        counts["fused_forms"] = values if operation[1] else 0
    return counts


@cache
def width(mnemonic: str) -> int:
    """The bytes that a load or a store moves for each lane."""
    return next((size for pattern, size in _WIDTHS.items() if re.search(pattern, mnemonic)), 4)
