name: kernelbot
description: Stops AMD GPU kernel regressions at the pull request
branding:
  icon: cpu
  color: red

inputs:
  mode:
    description: "`all` in one job; or `start`, `build` and `publish` in a job each; or `accept` on a comment or label; or `flags` before the project's own build step"
    default: all
  token:
    description: Fetches the commits and writes the check and the comment. The build never gets it
    default: ${{ github.token }}
  key:
    description: Keeps the jobs of a matrix apart. The check is then named `kernelbot / KEY`
  comment:
    description: "`always`, `on-change` or `never`. Overrides .kernelbot.toml"
  publisher:
    description: "`service` builds and uploads only, and leaves the check and the comment to the App"
    default: action
  fail-job:
    description: "When `fail` and `error` fail the job: `auto` (where it wrote no check), `always` or `never`"
    default: auto
  status:
    description: "`true` also writes a commit status of the check's name, which needs `statuses: write`"
    default: "false"

  build:
    description: The command that builds the project. Overrides .kernelbot.toml
  setup:
    description: Runs first in the build's shell, such as `module load rocm`. Overrides .kernelbot.toml
  compiler:
    description: The GPU compiler that the build uses, such as `amdflang`. Overrides .kernelbot.toml
  binaries:
    description: Globs of the binaries to compare, one to a line. Overrides .kernelbot.toml
  stabilize:
    description: "`auto`, `require` or `off`. Overrides .kernelbot.toml"
  stabilize-option:
    description: The LLVM option that both device links get. Overrides .kernelbot.toml
  as-shipped:
    description: "When head is also built without the stabilizing flag: `auto`, `always` or `never`. Overrides .kernelbot.toml"
  timeout:
    description: The limit on each build, such as `2h30m`. Overrides .kernelbot.toml
  run:
    description: A short case that is run in each side's checkout, to time the kernels. Overrides .kernelbot.toml
  base:
    description: A binary, folder or saved scan of the base. With `head`, nothing is built
  head:
    description: A binary, folder or saved scan of head
  base-source:
    description: The folder that `base` was built from. By default the git checkout that it lies in
  head-source:
    description: The folder that `head` was built from. By default the git checkout that it lies in
  base-runs:
    description: A folder of the base's traces, with one subfolder for each run. With `head-runs`, it times `base` and `head`
  head-runs:
    description: A folder of head's traces

  container:
    description: "`docker`, `podman`, `apptainer`, or `none` to build on the runner itself"
    default: docker
  image:
    description: The project's own toolchain image, in place of the default base
  packages:
    description: Debian packages to add to the default image, separated by white space
  toolchain:
    description: Folders of the runner to mount read-only, one to a line. Their `bin` goes on PATH
  cache-dir:
    description: Where baselines are kept between runs, or `none`. By default `$XDG_CACHE_HOME/kernelbot`
  wheels:
    description: A folder of wheels on the runner, from which kernelbot installs without a network

  launcher:
    description: Wraps each build, such as `srun -A project -t 2:00:00`. Overrides .kernelbot.toml
  prepare:
    description: Runs outside the launcher, for downloads on the login node. Overrides .kernelbot.toml
  prepare-secret:
    description: Names of variables in `env` that only `prepare` gets, separated by white space. A fork's run never does
  work-dir:
    description: A folder for the checkouts that the compute nodes see too. Overrides .kernelbot.toml
  parallel:
    description: "`true` builds both sides at once. Overrides .kernelbot.toml"

outputs:
  verdict:
    description: "`pass`, `warn`, `fail` or `error`. Empty where nothing was to be compared, as on a push"
    value: ${{ steps.report.outputs.verdict }}
  base-kernels:
    description: The number of kernels in the base
    value: ${{ steps.report.outputs.base-kernels }}
  head-kernels:
    description: The number of kernels in head
    value: ${{ steps.report.outputs.head-kernels }}
  regressed:
    description: The number of kernels that regressed
    value: ${{ steps.report.outputs.regressed }}
  comment-url:
    description: The comment, if this job wrote one
    value: ${{ steps.report.outputs.comment-url }}
  check-url:
    description: The check run, if this job wrote one
    value: ${{ steps.report.outputs.check-url }}
  result:
    description: The path of result.json, in a job that built
    value: ${{ steps.report.outputs.result }}

# Each step runs `exec`, so that a cancellation's signal reaches kernelbot and no shell keeps a token.
runs:
  using: composite
  steps:
    - name: Install kernelbot, start the check and fetch the commits
      id: prepare
      shell: bash
      env:
        KERNELBOT_SOURCE: ${{ github.action_path }}
        KERNELBOT_WHEELS: ${{ inputs.wheels }}
        KERNELBOT_INPUTS: ${{ toJSON(inputs) }}
        KERNELBOT_JOB_TOKEN: ${{ github.token }}
        KERNELBOT_WORKFLOW_ENV: ${{ toJSON(env) }}
      run: |
        kernelbot=$(sh "$KERNELBOT_SOURCE/scripts/bootstrap" "${XDG_CACHE_HOME:-$HOME/.cache}/kernelbot-action" "$KERNELBOT_WHEELS")
        echo "kernelbot=$kernelbot" >>"$GITHUB_OUTPUT"
        exec "$kernelbot" action prepare

    - name: Build and compare, without a token
      if: steps.prepare.outputs.build == 'true'
      shell: bash
      env:
        KERNELBOT: ${{ steps.prepare.outputs.kernelbot }}
        KERNELBOT_RUN: ${{ steps.prepare.outputs.run }}
      run: exec "$KERNELBOT" action build "$KERNELBOT_RUN"

    - name: Report
      id: report
      if: always() && steps.prepare.outputs.run
      shell: bash
      env:
        KERNELBOT: ${{ steps.prepare.outputs.kernelbot }}
        KERNELBOT_RUN: ${{ steps.prepare.outputs.run }}
        KERNELBOT_SOURCE: ${{ github.action_path }}
        KERNELBOT_ACTION_REPOSITORY: ${{ github.action_repository }}
        KERNELBOT_ACTION_REF: ${{ github.action_ref }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: exec "$KERNELBOT" action report "$KERNELBOT_RUN"

    # Runners fetch every action that is named here before the job begins, whatever its `if`. A local one is read only
    # when it runs, so the step above writes it (src/kernelbot/action/upload.yml) just for a result that has to travel.
    - name: Upload the result
      if: always() && steps.report.outputs.upload == 'required'
      uses: ./.kernelbot-upload # zizmor: ignore[self-repository] It is in the workspace, not in this repository.
      with:
        name: ${{ steps.report.outputs.artifact }}
        path: ${{ steps.report.outputs.file }}

    # A step of its own, since a runner evaluates an expression in `continue-on-error` inside the action that is used.
    - name: Upload the result, if possible
      if: always() && steps.report.outputs.upload == 'optional'
      continue-on-error: true
      uses: ./.kernelbot-upload # zizmor: ignore[self-repository] It is in the workspace, not in this repository.
      with:
        name: ${{ steps.report.outputs.artifact }}
        path: ${{ steps.report.outputs.file }}

    - name: Tidy up
      if: always() && steps.report.outputs.artifact
      shell: bash
      run: rm -rf "$GITHUB_WORKSPACE/.kernelbot-upload"
