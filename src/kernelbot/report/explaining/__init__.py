"""From an explanation to text. `outline.py` decides what is said, and a module for each format lays it out."""
