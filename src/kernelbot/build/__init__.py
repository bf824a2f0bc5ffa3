"""Builds commits and measures them."""
