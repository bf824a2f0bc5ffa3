"""The wording that findings and reports share."""

from pathlib import PurePosixPath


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
