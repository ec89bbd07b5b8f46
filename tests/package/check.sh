#!/usr/bin/env bash
# check.sh BUILD_FOLDER: installs that build outside the checkout, moves the installation, and uses it.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cmake --install "$1" --prefix "$work/first" >/dev/null
mv "$work/first" "$work/prefix"

# Under an older standard, each C++ header gives one error, which names the remedy.
find "$work/prefix/include/plait" -name '*.h' ! -name c.h | while read -r header; do
  errors=$("${CXX:-c++}" -std=c++17 -fsyntax-only -I"$work/prefix/include" -include "$header" \
    "$here/user.cpp" 2>&1 | grep 'error:' || true)
  [[ $errors == *-std=c++20* && $errors != *$'\n'* ]] || { echo "$header: $errors"; exit 1; }
done

mkdir "$work/use" && cd "$work/use"
"$here/check-prefix.sh" "$work/prefix"
