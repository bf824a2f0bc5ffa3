"""What can go wrong between kernelbot and GitHub."""

from kernelbot.model.errors import BadInput, KernelbotError


class GitHubError(KernelbotError):
    """A request did not succeed."""


class Unavailable(GitHubError):
    """GitHub stayed down or rate-limited through every attempt. The same call may succeed later."""


class Unauthorized(GitHubError):
    """GitHub does not know the token, or no longer."""


class Forbidden(GitHubError):
    """The token lacks a permission."""


class NotFound(GitHubError):
    """What was asked for does not exist, has expired, or is hidden from the token."""


class Rejected(GitHubError):
    """GitHub will not take what the request holds, however often it is sent."""


class StatusBehind(GitHubError):
    """The commit status could not be brought in line with its check, so the two may disagree."""


class WrongCommit(BadInput):
    """A result belongs to another commit than the one that would get its check."""


class Refused(KernelbotError):
    """A regression cannot be accepted, by this person or at this time."""
