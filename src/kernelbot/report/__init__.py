"""Turns scans and results into text."""
