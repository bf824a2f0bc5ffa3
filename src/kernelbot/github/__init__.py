"""Publishes results on GitHub."""
