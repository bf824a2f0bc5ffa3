"""The earlier name of `profiles.committed_profile`."""

from kernelbot.timing.profiles import committed_profile as profile

__all__ = ["profile"]
