name: kernelbot upload
description: Uploads a result. The kernelbot action puts this in the workspace for one step
inputs:
  name:
    description: The artifact's name
  path:
    description: The result
runs:
  using: composite
  steps:
    - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ inputs.name }}
        path: ${{ inputs.path }}
        if-no-files-found: error
        overwrite: true # A re-run finds the first attempt's artifact.
