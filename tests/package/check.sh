#!/usr/bin/env bash
# check.sh BUILD_FOLDER [CMAKE_OPTION...]: installs that build, moves the installation, and builds
# and runs a program against it outside the checkout.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

diff <(tail -n +2 "$here/user.cpp") <(sed -n '/^```cpp$/,/^```$/{/^```/!p}' "$here/../../README.md")

cmake --install "$1" --prefix "$work/first" >/dev/null
mv "$work/first" "$work/prefix"

# Under an older standard, each header gives one error, which names the remedy.
find "$work/prefix/include/plait" -name '*.h' | while read -r header; do
  errors=$("${CXX:-c++}" -std=c++17 -fsyntax-only -I"$work/prefix/include" -include "$header" \
    "$here/user.cpp" 2>&1 | grep 'error:' || true)
  [[ $errors == *-std=c++20* && $errors != *$'\n'* ]] || { echo "$header: $errors"; exit 1; }
done

models=$(sed -n 's/^PLAIT_BUILD_MODELS:BOOL=//p' "$1/CMakeCache.txt")
onnx=$(sed -n 's/^PLAIT_BUILD_ONNX:BOOL=//p' "$1/CMakeCache.txt")
cp -r "$here" "$work/user"
cd "$work"
cmake -S user -B build -DCMAKE_PREFIX_PATH="$work/prefix" -DWITH_MODELS="$models" -DWITH_ONNX="$onnx" \
  "${@:2}" >/dev/null
# As on a machine that lacks the libraries under plait::models.
cmake -S user -B bare -DCMAKE_PREFIX_PATH="$work/prefix" -DPLAIT_{pcre2-8,utf8proc}_LIBRARY=OFF \
  "${@:2}" >/dev/null
cmake --build build
ctest --test-dir build --output-on-failure --no-tests=error
# It only copies, so it links none of the arithmetic.
if nm -C build/user | grep -E 'cpu::(row|product|reduce|elementwise)_kernel'; then exit 1; fi
prefix/bin/plait inspect build/batch.safetensors | grep -w batch
