"""What `kernelbot init` and `kernelbot doctor` know."""
