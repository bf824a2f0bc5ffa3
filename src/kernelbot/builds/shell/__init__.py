"""Runs shell commands: their environment, their output and their end."""
