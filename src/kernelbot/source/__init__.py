"""From kernels to their source."""
