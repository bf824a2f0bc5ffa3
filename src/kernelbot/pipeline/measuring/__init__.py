"""Which builds a comparison needs, and which of them the cache can stand in for."""
