# The examples follow release tags, which users may pin further. What the action itself uses is pinned by hash.
rules:
  unpinned-uses:
    config:
      policies:
        org/kernelbot: ref-pin
        actions/checkout: ref-pin
