"""AMD's GPUs. A new one is a row here."""

from typing import NamedTuple

KIB = 1024


class Family(NamedTuple):
    """What one SIMD and its compute unit offer. On RDNA the VGPR figures are for wave32, and wave64 halves them."""

    max_waves: int
    vgpr_file: int
    vgpr_granule: int  # The hardware allocates in these steps.
    vgpr_block: int  # The kernel descriptor counts in these.
    lds_pool: int
    rdna: bool = False  # SGPRs never limit it.
    has_wgp: bool = False  # Two compute units can pool their SIMDs, LDS and barriers.


GCN = Family(10, 256, 4, 4, 64 * KIB)
CDNA2 = Family(8, 512, 8, 8, 64 * KIB)
CDNA4 = Family(8, 512, 8, 8, 160 * KIB)
RDNA1 = Family(20, 1024, 8, 8, 128 * KIB, rdna=True, has_wgp=True)
RDNA2 = Family(16, 1024, 16, 8, 128 * KIB, rdna=True, has_wgp=True)
RDNA3 = Family(16, 1536, 24, 8, 128 * KIB, rdna=True, has_wgp=True)
GFX125 = Family(16, 1024, 16, 16, 320 * KIB, rdna=True)

# Each processor with its number in a code object's `e_flags`. A generic target counts as its smallest member.
_PROCESSORS: dict[Family | None, dict[str, int]] = {
    GCN: {
        "gfx801": 0x28, "gfx802": 0x29, "gfx803": 0x2A, "gfx805": 0x3C, "gfx810": 0x2B, "gfx900": 0x2C, "gfx902": 0x2D,
        "gfx904": 0x2E, "gfx906": 0x2F, "gfx908": 0x30, "gfx909": 0x31, "gfx90c": 0x32, "gfx9-generic": 0x51,
    },
    CDNA2: {"gfx90a": 0x3F, "gfx940": 0x40, "gfx941": 0x4B, "gfx942": 0x4C, "gfx9-4-generic": 0x5F},
    CDNA4: {"gfx950": 0x4F},
    RDNA1: {"gfx1010": 0x33, "gfx1011": 0x34, "gfx1012": 0x35, "gfx1013": 0x42, "gfx10-1-generic": 0x52},
    RDNA2: {
        "gfx1030": 0x36, "gfx1031": 0x37, "gfx1032": 0x38, "gfx1033": 0x39, "gfx1034": 0x3E, "gfx1035": 0x3D,
        "gfx1036": 0x45, "gfx1102": 0x47, "gfx1103": 0x44, "gfx1150": 0x43, "gfx1152": 0x55, "gfx1153": 0x58,
        "gfx10-3-generic": 0x53, "gfx11-generic": 0x54,
    },
    RDNA3: {
        "gfx1100": 0x41, "gfx1101": 0x46, "gfx1151": 0x4A, "gfx1200": 0x48, "gfx1201": 0x4E, "gfx12-generic": 0x59,
    },
    GFX125: {"gfx1250": 0x49, "gfx1251": 0x5A},
    # These have a name, and no known occupancy.
    None: {
        "gfx600": 0x20, "gfx601": 0x21, "gfx602": 0x3A, "gfx700": 0x22, "gfx701": 0x23, "gfx702": 0x24, "gfx703": 0x25,
        "gfx704": 0x26, "gfx705": 0x3B,
    },
}  # fmt: skip

NAMES = {number: name for members in _PROCESSORS.values() for name, number in members.items()}
_FAMILIES = {name: family for family, members in _PROCESSORS.items() for name in members}


def family_of(target: str) -> Family | None:
    """The family of a target such as `gfx90a:xnack-`, or None for a processor that is not listed."""
    return _FAMILIES.get(target.partition(":")[0])
