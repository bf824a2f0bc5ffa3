"""Text for people: the cleaning of untrusted strings, and the wording that findings and reports share."""

import re
from pathlib import PurePosixPath

# A runner obeys `::name::` at the start of a line and `##[name]` anywhere. `<!--` could forge a hidden comment.
# Between spaces, as in a Fortran declaration, `::` names no command.
_COMMAND = re.compile(r"^ *(?=:: )|(?<!\S)(?=::(?! ))|(?<=##)(?=\[)|(?<=<)(?=!--)")


def plain(text: str, width: int | None = None) -> str:
    """One line, on which no terminal or runner will act, of at most `width` characters."""
    text = printable(text[: None if width is None else width + 1])
    if "::" in text or "##[" in text or "<!--" in text:
        text = _COMMAND.sub(r"\g<0>\\", text)
    return text if width is None or len(text) <= width else text[: width - 1] + "…"


def printable(text: str) -> str:
    """One line without control characters. It is enough for text that no log or comment will hold as it is."""
    return text if text.isprintable() else "".join(map(_visible, text))


def _visible(character: str) -> str:
    if character.isprintable():
        return character
    return " " if character.isspace() else character.encode("unicode_escape").decode()


def code(text: str) -> str:
    """Mark `text` as code inside prose."""
    return "`" + text.replace("`", "'") + "`"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def place(file: str | None, line: int | None) -> str:
    """`flow.f90:12`, `flow.f90`, `line 12` or nothing."""
    if file:
        return PurePosixPath(file).name + (f":{line}" if line else "")
    return f"line {line}" if line else ""
