# Publishes for forks and Dependabot, whose own runs cannot write, and ends any check that a run left open.
# It runs none of the pull request's code, and takes effect once it is on the default branch.
name: kernelbot forks

on: # zizmor: ignore[dangerous-triggers] Nothing is checked out, and the result is judged again.
  workflow_run:
    workflows: [kernelbot]
    types: [in_progress, completed]

permissions: {}

jobs:
  relay:
    if: >-
      github.event.workflow_run.event == 'pull_request' && (
        github.event.action == 'completed' ||
        github.event.workflow_run.head_repository.full_name != github.repository
      )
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
          mode: ${{ github.event.action == 'completed' && 'publish' || 'start' }}
          status: true
