#!/usr/bin/env bash
# check-packages.sh: the .deb, the repaired wheel and pip's build from a git URL each answer a prompt,
# away from the checkout. .ci/python must have run: this takes its wheel and its build tools.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
source "$root/tests/package/expect.sh"
builder=$root/build/ci-python/builder/bin
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# With the flags of the dev preset, whose objects are in ccache.
(cd "$root" && rm -f build/deb/*.deb &&
  cmake --preset deb --log-level=WARNING -DCMAKE_CXX_COMPILER_LAUNCHER="$root/tools/cached" \
    -DPLAIT_WERROR=ON -DPLAIT_CUDA=OFF && cmake --build --preset deb)
deb=("$root"/build/deb/plait_*.deb)
prints '*libpcre2-dev*libutf8proc-dev*libc6*libpcre2-8-0*' dpkg-deb --field "${deb[0]}" Depends
apt-get install --simulate --quiet "${deb[0]}"
dpkg-deb --extract "${deb[0]}" deb
"$root/tests/package/check-prefix.sh" "$work/deb/usr"

# Stands in for the hub's client, and gives the model that check-prefix.sh left.
mkdir hub
printf '#!/bin/sh\necho "%s"\n' "$work/model" >hub/hf
chmod +x hub/hf
prints "$answer" env PATH="$work/hub" deb/usr/bin/plait generate owner/model 'Count on'
refuses 'pip install huggingface_hub' env PATH=/none deb/usr/bin/plait generate owner/model 'Count on'

# answers_in ENVIRONMENT PIP_ARGUMENT...
answers_in() {
  "$builder/python" -m venv --without-pip "$1"
  "$builder/pip" --python "$1/bin/python" install --quiet --no-index "${@:2}"
  prints "$answer" env PATH="$work/$1/bin" plait generate model 'Count on'
  prints "$answer" "$1/bin/python" -c 'import plait
assert plait.onnx.Model
print(plait.models.LanguageModel.load("model").generate("one"))'
}

"$builder/pip" install --quiet auditwheel
PATH=$builder:$PATH auditwheel repair --wheel-dir repaired "$root"/build/ci-python/plait-*.whl
answers_in from-wheel repaired/plait-*-manylinux_*.whl

# An isolated build would have its tools at a new path each time, and so miss ccache.
"$builder/pip" wheel --quiet --no-build-isolation --wheel-dir cloned \
  -Cbuild-dir=build/wheel -Ccmake.args=--preset=dev "git+file://$root"
answers_in from-git cloned/plait-*.whl
