"""Finds the first commit at which the policy fails. `command.py` is the way through."""
