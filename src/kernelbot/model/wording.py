"""The wording that findings and reports share."""


def code(text: str) -> str:
    """Mark `text` as code inside prose."""
    return "`" + text.replace("`", "'") + "`"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
