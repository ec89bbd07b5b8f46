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
  cpu:
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    # The oldest toolchain that plait supports, and the one whose clang-format the sources follow.
    container: debian:12
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: g++, static and shared, and its consumers
            run: |
              PLAIT_PRESET=dev tools/test
              tests/package/check.sh build/dev
              tools/matrix shared consumers
          - name: Sanitizers
            run: |
              PLAIT_PRESET=sanitize tools/test
              cmake --preset tsan && cmake --build --preset tsan && ctest --preset tsan
          - name: clang, with current Highway and Eigen
            run: tools/matrix clang
          - name: aarch64 under qemu
            run: tools/matrix aarch64
          - name: Python and lint
            run: |
              apt-get install -y -qq --no-install-recommends clang-format clang-tidy
              micromamba create --yes --quiet --prefix "$PWD/build/peers" --channel conda-forge --file .ci/peers.txt
              PLAIT_PRESET=dev tools/test
              .ci/python build/peers
              tools/lint
              tools/matrix workflow
    env:
      CCACHE_NOHASHDIR: 1
    steps:
      # Without git, the checkout would be no repository.
      - run: apt-get update -qq && apt-get install -y -qq --no-install-recommends bzip2 ca-certificates ccache git
      - uses: actions/checkout@v4
      - run: |
          git config --global --add safe.directory '*'
          ccache --set-config "base_dir=$PWD"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: ${{ matrix.run }}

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
