name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  checks:
    name: .ci/run
    runs-on: ubuntu-24.04
    # The oldest toolchain that plait supports, and the one whose clang-format the sources follow.
    container: debian:12
    timeout-minutes: 120
    steps:
      # Without git, the checkout would be no repository.
      - run: apt-get update -qq && apt-get install -y -qq --no-install-recommends bzip2 ca-certificates curl git
      - name: Install the CUDA toolkit
        run: |
          curl -fsSLO https://developer.download.nvidia.com/compute/cuda/repos/debian12/x86_64/cuda-keyring_1.1-1_all.deb
          dpkg -i cuda-keyring_1.1-1_all.deb && apt-get update -qq
          apt-get install -y -qq --no-install-recommends cuda-minimal-build-13-0 libcublas-dev-13-0
          echo /usr/local/cuda/bin >>"$GITHUB_PATH"
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # lint compares with an earlier commit
      - run: git config --global --add safe.directory '*'
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run ${{ github.event_name != 'pull_request' && '--full' || '' }}

  gpu:
    name: CUDA on a GPU
    # Set the repository variable PLAIT_GPU_RUNNER to the label of a self-hosted runner that has a GPU,
    # the CUDA toolkit and the packages of tools/test. Without it the job is skipped, and does not
    # wait for a runner. Pull requests never start it, since they may come from anyone.
    if: vars.PLAIT_GPU_RUNNER != '' && github.event_name != 'pull_request'
    runs-on: [self-hosted, "${{ vars.PLAIT_GPU_RUNNER }}"]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: tools/gpu-check build/gpu-report
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: gpu-report
          path: build/gpu-report
