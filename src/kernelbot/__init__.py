"""Stops AMD GPU kernel regressions at the pull request.

The commands, their JSON, the action and `kernelbot.api` are the public interface. Every other module is internal.
"""

__version__ = "1.3.0"
__all__ = ["__version__"]
