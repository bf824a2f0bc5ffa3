"""How a comparison tells what it is doing."""


class Progress:
    """Says nothing. With `parallel`, two threads call it."""

    def note(self, message: str) -> None:
        """A step that is worth a line."""

    def status(self, side: str, text: str | None) -> None:
        """What a side is doing this moment. None once it has ended."""


def clock(elapsed: float) -> str:
    minutes, seconds = divmod(int(elapsed), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
