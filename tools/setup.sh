# Sourced by tools/run, tools/test, tools/matrix and .ci/run: installs what a build needs, and runs it.
# Everything goes to standard error, so that a program's own output stays clean.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
preset=${PLAIT_PRESET:-release}
build=$root/build/$preset

# make is for the projects of plait's users, where it is CMake's default.
library_packages=(g++ cmake ninja-build make libhwy-dev nlohmann-json3-dev libcli11-dev libpcre2-dev
  libutf8proc-dev libprotozero-dev)
test_packages=(libgtest-dev libeigen3-dev libbenchmark-dev)

list_packages() {
  cat >&2 <<'END'
plait needs a C++20 compiler, CMake 3.22, Ninja, Highway 1.0.3, nlohmann-json, CLI11, PCRE2,
utf8proc and protozero. Its tests and benchmarks also need GoogleTest, Eigen and Google Benchmark.
  Fedora  dnf install gcc-c++ cmake ninja-build highway-devel json-devel cli11-devel \
            pcre2-devel utf8proc-devel protozero-devel gtest-devel eigen3-devel google-benchmark-devel
  Arch    pacman -S gcc cmake ninja highway nlohmann-json cli11 pcre2 libutf8proc protozero \
            gtest eigen benchmark
  conda   conda install -c conda-forge cxx-compiler cmake ninja libhwy nlohmann_json cli11 \
            pcre2 libutf8proc protozero gtest eigen benchmark
END
}

# install PACKAGE...: on Debian and Ubuntu, installs those that are missing. Elsewhere, and with
# PLAIT_NO_INSTALL=1, it leaves the machine alone, and the build says if something is missing.
install() {
  if [[ ${PLAIT_NO_INSTALL:-} == 1 ]] || ! command -v apt-get >/dev/null; then return; fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing with apt-get (PLAIT_NO_INSTALL=1 skips this): ${missing[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  if ! { "${as_root[@]}" apt-get update -qq &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -y -qq --no-install-recommends "${missing[@]}"; } >&2; then
    echo "That failed. Run this as root, then try again: apt-get install ${missing[*]}" >&2
    exit 1
  fi
}

# configure CMAKE_OPTION...: CUDA takes minutes to compile, so the default preset builds it only on a
# machine with NVIDIA's driver, or with PLAIT_CUDA=ON.
configure() {
  local log cuda=OFF options=("$@")
  if command -v nvidia-smi >/dev/null; then cuda=AUTO; fi
  if [[ $preset == release ]]; then options+=("-DPLAIT_CUDA=${PLAIT_CUDA:-$cuda}"); fi
  if ! log=$(cmake -S "$root" --preset "$preset" "${options[@]}" 2>&1); then
    echo "$log" >&2
    list_packages
    exit 1
  fi
}

# compile TARGET: silent when there is nothing to do.
compile() {
  if [[ $(ninja -C "$build" -n "$1") != *"no work to do"* ]]; then
    cmake --build "$build" --target "$1" >&2
  fi
}
