"""How the default branch's kernels changed from commit to commit."""
