"""Why a kernel costs what it does.

`builds` gets the binaries, `choosing` the kernels in them, `reading` their code and `sources` their text. `functions`,
`arrays`, `peak` and `variables` each work out one part of a side. `edits` and `aligning` set the two sides beside each
other, and `answer` draws the conclusion. `outline`, `listing` and `formats` show it.
"""
