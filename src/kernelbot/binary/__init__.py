"""Reads kernels out of binaries."""
