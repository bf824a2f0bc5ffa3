"""Repositories, clones, checkouts, changes and submodules."""
