"""What can be learnt afterwards of a build that kernelbot did not run: its sources, its commands and its flag."""
