"""Findings about what the instructions do. Each is one function under `@symptom`, from a change to the sign in it."""
