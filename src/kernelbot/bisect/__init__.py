"""Finds the first commit at which the policy fails. `bisect.py` is the way through."""
