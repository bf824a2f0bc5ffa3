"""How long kernels take: traces, profiles, and whether two sets of runs differ."""
