# The comment `/kernelbot accept REASON` or the label `kernelbot:accept`, from someone with write access, accepts the
# regression that the check shows. Removing the label takes that back. This takes effect once it is on the default branch.
name: kernelbot accept

on: # zizmor: ignore[dangerous-triggers] Nothing is checked out or built, and the label is read from GitHub's API.
  issue_comment:
    types: [created]
  workflow_run:
    workflows: [kernelbot label]
    types: [completed]

permissions: {}

jobs:
  accept:
    if: >-
      (github.event.issue.pull_request && contains(github.event.comment.body, '/kernelbot')) ||
      (github.event.workflow_run.event == 'pull_request' && github.event.workflow_run.conclusion != 'skipped')
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      checks: write
      contents: read
      pull-requests: write
      statuses: write
    steps:
      - uses: org/kernelbot@v1
        with:
          mode: accept
          status: true
