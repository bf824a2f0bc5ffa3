"""Why a kernel costs what it does: `binaries.py` for builds that exist, and `commits.py` for sources."""
