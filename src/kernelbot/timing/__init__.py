"""Runs a case under the tracer, and reads traces and profiles. `compare.timing` decides from their summaries."""
