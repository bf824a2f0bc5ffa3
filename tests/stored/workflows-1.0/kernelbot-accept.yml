# The label `kernelbot:accept` accepts the regression that the check shows, and removing it takes that back.
# Keep this apart from the workflow that builds, where any label would cancel a build and start another.
name: kernelbot accept

on: # zizmor: ignore[dangerous-triggers] Nothing is checked out or built. Under `pull_request`, a fork's token cannot write.
  pull_request_target:
    types: [labeled, unlabeled]

permissions: {}

jobs:
  accept:
    if: github.event.label.name == 'kernelbot:accept'
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      checks: write
      contents: read
      pull-requests: write
    steps:
      - uses: org/kernelbot@v1
        with:
          mode: accept
