"""examples/cliff as AMD's linker built it, with the cap lowered to 24. A project's build copies the right binary."""

from tests.support import ROOT

FLAG = "-Xoffload-linker -mllvm -Xoffload-linker -attributor-max-pi-accesses=16384"
FIXTURES = {path.name: path for path in (ROOT / "tests/fixtures/cliff").iterdir()}

KIND = 'kind=plain; if [ -n "$KERNELBOT_LINK_FLAGS" ]; then kind=flagged; fi'
# As a driver records its device link.
_LINK = r'echo " \"ld.lld\" \"-plugin-opt=mcpu=gfx90a\" \"$(cat flags)\"" >>$CC_PRINT_OPTIONS_FILE'
BUILD = f"{KIND}; {_LINK}; if grep -q attributor flags; then kind=flagged; fi; cp $(cat count)-$kind app"


def sources(count, *, passes_the_flag=False):
    return FIXTURES | {"count": f"{count}\n", "flags": f"{FLAG}\n" if passes_the_flag else "\n"}
