"""A project for a real Make, whose "compiler" copies a file and records that it ran. It needs no GPU toolchain.

Each source names the fixture that the program becomes, so a stale object gives the wrong verdict. The "compiler" logs
its command and the headers in `$(HEADERS)` as clang does.
"""

import os
from pathlib import Path

from tests.support import commit, git
from tests.support.projects import BASE, REGRESSED, Project, settings

FINE, HEAVY = "fine\n", "heavy\n"

MAKEFILE = """\
app: $(patsubst %.f90,%.o,$(wildcard *.f90))
\t@echo link >>$(RECORD)
\tif grep -q heavy $^ $(EXTRA); then cp $(HEAVY) $@; else cp $(FINE) $@; fi
%.o: %.f90
\t@echo $< >>$(RECORD)
\t@echo ' "clang" "-cc1" "-o" "$@" "$<"' >>$(CC_PRINT_OPTIONS_FILE)
\t@for header in $(HEADERS); do echo $$header >>$(CC_PRINT_HEADERS_FILE); done
\tcat $< $(HEADERS) >$@
\t@! grep -q typo $< || { echo "$<:1:1: error: typo"; false; }
\t@! test -e $(PAUSE) || { echo fine >$@; touch $(PAUSE).reached; sleep 600; }
"""


class Made(Project):
    """`main` has `a.f90` and `b.f90`, and the working tree is where a test makes its edits."""

    def __init__(self, folder):
        self.folder, self.root, self._record = folder, folder / "project", folder / "builds"
        self.pause = folder / "pause"
        self.make = f"make RECORD={self._record} FINE={BASE} HEAVY={REGRESSED} PAUSE={self.pause}"
        self.settings = {"build": self.make, "binaries": ["app"], "stabilize": "off"}
        files = {"Makefile": MAKEFILE, "a.f90": FINE, "b.f90": FINE, ".kernelbot.toml": settings(**self.settings)}
        self.base = commit(self.root, files | {"prebuilt": "\0base"})
        git(self.root, "switch", "-c", "change")
        # The fixtures' kernels have no source here. With no edit that could reach them, the base would be refreshed.
        self.change({"prebuilt": "\0head"})

    def edit(self, files):
        """None deletes a file."""
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(exist_ok=True)
            path.unlink() if text is None else path.write_text(text)

    def again(self, files=None, *flags, **keywords):
        """Compares incrementally after these edits. `made` is what Make then did, for the base too."""
        self.edit(files or {})
        self.builds()
        return self.compare("--incremental", *flags, **keywords) | {"made": self.builds()}


def kept_checkouts():
    links = Path(os.environ["XDG_CACHE_HOME"], "kernelbot/checkouts").iterdir()
    return [link.resolve() / "checkout" for link in links if link.is_symlink()]
