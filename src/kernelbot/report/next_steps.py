"""What a failed report tells its reader to do. In its sentences, backticks enclose code."""

ACCEPT_LABEL = "kernelbot:accept"
HOW_TO_ACCEPT = "To accept this regression, someone with write access {}."
BY_LABEL = f"adds the label `{ACCEPT_LABEL}`"

GUIDE_TITLE = "A red check"
GUIDE_PAGE = "docs/red-check.md"


def how_to_accept(head: str | None = None) -> str:
    """A command that names `head` cannot accept a later commit. Settings are no way: the target branch's judge."""
    command = f"/kernelbot accept {head[:7]} REASON" if head else "/kernelbot accept REASON"
    return HOW_TO_ACCEPT.format(f"comments `{command}` on the pull request, or {BY_LABEL}")
