"""Builds head in a checkout that is kept between runs, so that the project's build tool remakes only what changed.

A stale object would pass for a measurement. So whatever a build tool is known to overlook is either pointed out to it
(`dependents`), or answered with a new checkout (`doubts`). `rebuild.py` is the way through.
"""
