"""The domain: typed, immutable data and what can be known from it without I/O."""
