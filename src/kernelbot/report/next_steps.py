"""What a failed report tells its reader to do. In its sentences, backticks enclose code."""

ACCEPT_LABEL = "kernelbot:accept"
HOW_TO_ACCEPT = "To accept this regression, someone with write access {}."
BY_LABEL = f"adds the label `{ACCEPT_LABEL}`"
FROM_THE_QUEUE = HOW_TO_ACCEPT.format("updates the pull request's branch, and accepts it once its own check shows it")

GUIDE_TITLE = "A red check"
GUIDE_PAGE = "docs/red-check.md"


def how_to_accept(head: str | None = None) -> str:
    """Settings are no way, since the target branch's judge."""
    return HOW_TO_ACCEPT.format(f"{by_comment(head)}, or {BY_LABEL}")


def by_comment(head: str | None) -> str:
    """A command that names `head` cannot accept a later commit."""
    command = f"/kernelbot accept {head[:7]} REASON" if head else "/kernelbot accept REASON"
    return f"comments `{command}` on the pull request"
