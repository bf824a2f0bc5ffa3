# Compares the GPU kernels of each pull request with those of its base. The build is described in .kernelbot.toml.
# The check to require is `kernelbot`, and none of these jobs.
name: kernelbot

# Add no `paths` filter here: a required check would wait for ever. Set `paths` in .kernelbot.toml.
on:
  pull_request:
  push: # Stores the baseline, so that a pull request costs one build.
    branches: ["main"]
  workflow_dispatch:

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  start:
    if: github.event_name != 'push'
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      checks: write
      contents: read
      pull-requests: read
      statuses: write
    steps:
      - uses: org/kernelbot@v1
        with:
          mode: start
          status: true

  # This job runs the pull request's code on your runner. Require approval for the workflows of forks.
  build:
    runs-on: self-hosted
    timeout-minutes: 1380 # For up to four builds, and any wait in a queue.
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: org/kernelbot@v1
        with:
          mode: build
          fail-job: never # The check carries the verdict.
          container: docker
          # toolchain: /opt/compilers # Folders to mount besides ROCm.

  # Ends the check however the build ended, even if its runner died.
  publish:
    needs: [start, build]
    if: always() && github.event_name != 'push'
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      actions: read
      checks: write
      contents: read
      pull-requests: write
      statuses: write
    steps:
      - uses: org/kernelbot@v1
        with:
          mode: publish
          status: true
