"""Whose settings judge a change, and whether they work."""
