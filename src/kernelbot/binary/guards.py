"""Whether a generic-SPMD kernel has any parallel loop. Its mode is the same with one and without."""

from kernelbot.model.processors import family_of

# In gfx9's encoding, as 32-bit words.
_IS_FIRST_THREAD = 0x7D940080  # v_cmp_eq_u32 vcc, 0, v0
_SKIP = 0xBF88  # s_cbranch_execz, above its distance in words
_END = 0xBF810000  # s_endpgm
_BARRIER = 0xBF8A0000  # s_barrier
_PROLOGUE = 64


def one_thread(target: str, code: memoryview) -> bool | None:
    """Where LLVM finds no `parallel`, a kernel first ends every thread but one. Otherwise they meet at barriers."""
    family = family_of(target)
    if family is None or family.rdna:
        return None
    words = code[: len(code) // 4 * 4].cast("I")
    for at, word in enumerate(words[:_PROLOGUE]):
        if word >> 16 == _SKIP:
            landing = at + 1 + (word & 0xFFFF)
            if _IS_FIRST_THREAD in words[:at] and landing < len(words) and words[landing] == _END:
                return True
            break
    return False if _BARRIER in words else None
