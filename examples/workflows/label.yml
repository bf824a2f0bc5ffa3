# Wakes the workflow `kernelbot accept` when the label `kernelbot:accept` is added or removed, since a fork's own run
# cannot write. Keep this apart from the workflow that builds, where any label would cancel a build and start another.
name: kernelbot label

on:
  pull_request:
    types: [labeled, unlabeled]

permissions: {}

jobs:
  notice:
    if: github.event.label.name == 'kernelbot:accept'
    runs-on: ubuntu-latest
    timeout-minutes: 5
    steps:
      - run: echo "The workflow 'kernelbot accept' takes it from here."
