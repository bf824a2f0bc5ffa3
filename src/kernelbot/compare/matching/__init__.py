"""Pairs the kernels of two snapshots. Start at `match.py`."""
