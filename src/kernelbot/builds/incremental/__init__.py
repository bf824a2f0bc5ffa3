"""Builds head in a checkout that is kept between runs, so that the project's build tool remakes only what changed.

A stale object would pass for a measurement. So a change is followed only where the compilers' record explains it, and
the next record has to show that all its readers were compiled again. Any other change gets a new checkout.
"""
