"""Guesses from a project's files how it is built for the GPU. There is a module for each build system."""
