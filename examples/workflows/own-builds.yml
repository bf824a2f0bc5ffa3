# For a project whose own steps build it: kernelbot compares and times those binaries, and builds nothing.
# The check to require is `kernelbot`, and none of these jobs.
name: kernelbot

on:
  pull_request:

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  start:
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

  # This job runs the pull request's code on your runner, which needs a GPU. Require approval for the workflows of forks.
  build:
    runs-on: self-hosted
    timeout-minutes: 480
    permissions:
      contents: read
    steps:
      # Head is GitHub's test merge, and the base is that merge's first parent.
      - uses: actions/checkout@v6
        with:
          path: head
          fetch-depth: 2
          persist-credentials: false
      - id: base
        name: Find the base
        run: echo "commit=$(git -C head rev-parse HEAD^1)" >>"$GITHUB_OUTPUT"
      - uses: actions/checkout@v6
        with:
          path: base
          ref: ${{ steps.base.outputs.commit }}
          persist-credentials: false

      # Later steps get the stabilizing flag, if this compiler takes it. A project with only HIP kernels needs none.
      - uses: org/kernelbot@v1
        with:
          mode: flags
          compiler: amdflang

      - name: Build both sides
        run: |
          for side in base head; do
            cmake -S "$side" -B "$side/build" -DCMAKE_BUILD_TYPE=Release -DCMAKE_Fortran_COMPILER=amdflang
            cmake --build "$side/build" --parallel
          done

      # In turns, so that a GPU that warms up slows both sides alike.
      - name: Time six runs of each
        run: |
          rm -rf runs
          run=0
          for side in base head head base base head head base base head head base; do
            rocprofv3 --kernel-trace --memory-copy-trace -d "runs/$side/$((++run))" -- "$side/build/solver" "$side/small.in"
          done

      # Each binary lies in its checkout. For one that does not, add `base-source` or `head-source`.
      - uses: org/kernelbot@v1
        with:
          mode: build
          fail-job: never # The check carries the verdict.
          base: base/build/solver
          head: head/build/solver
          base-runs: runs/base
          head-runs: runs/head

  # Ends the check however the build ended, even if its runner died.
  publish:
    needs: [start, build]
    if: always()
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
