"""Stops AMD GPU kernel regressions at the pull request.

The commands, their JSON and the action are the public interface. Every module below this one is internal.
"""

__version__ = "1.0.0"
__all__ = ["__version__"]
