"""Why a kernel costs what it does.

`builds` gets the binaries, `choosing` the kernels in them, `reading` their code and `sources` their text. `aligning`
sets the two sides beside each other, and `answer` draws the conclusion. `outline`, `listing` and `formats` show it.
"""
