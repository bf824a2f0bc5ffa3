"""What `kernelbot doctor` looks at: each thing that would stop or weaken a comparison, with its fix."""
