"""Pairs kernels and judges the pairs. Everything here is pure."""
