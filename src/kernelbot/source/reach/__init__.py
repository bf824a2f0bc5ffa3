"""What the source of a kernel depends on. Start at `tracer.py`."""
