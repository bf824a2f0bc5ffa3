"""The settings: their schema, their file and its checker."""
