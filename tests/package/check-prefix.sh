#!/usr/bin/env bash
# check-prefix.sh PREFIX: builds and runs programs against the plait that is installed there, by CMake
# and by pkg-config. It works in the current folder, and leaves a tiny model in model/.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
source "$here/expect.sh"
prefix=$1
PKG_CONFIG_LIBDIR=$(find "$prefix" -name pkgconfig)
export PKG_CONFIG_LIBDIR
libraries=$(pkg-config --variable=libdir plait)

"$here/check-exports.sh" "$libraries"/libplait*.so

configure() { cmake -S "$here" -B "$1" -DCMAKE_PREFIX_PATH="$prefix" --no-warn-unused-cli "${@:2}"; }
configure build -DCOMPONENTS='models;onnx;c' >/dev/null
cmake --build build
ctest --test-dir build --output-on-failure --no-tests=error
# It only copies, so it links none of the arithmetic.
if nm -C build/user | grep -E 'cpu::(row|product|reduce|elementwise)_kernel'; then exit 1; fi

refuses "no plait::modles: the components are models, onnx and c" configure other -DCOMPONENTS=modles
# As on a machine that lacks the libraries under plait::models.
configure other -DCOMPONENTS=onnx -DPLAIT_{pcre2-8,utf8proc}_LIBRARY=OFF >/dev/null
if [[ ! -e $libraries/libplait.so ]]; then
  refuses "no plait::models: it needs these libraries: pcre2-8, utf8proc" \
    configure other -DCOMPONENTS=models
fi

# by_pkg_config COMPILER SOURCE PACKAGE OUTPUT
by_pkg_config() {
  "$1" -c "$here/$2" -I"$here/../.." -Wall -Werror $(pkg-config --cflags "$3") -o program.o
  "$1" program.o $(pkg-config --libs "$3") -o dynamic
  "$1" -static program.o $(pkg-config --static --libs "$3") -o static
  LD_LIBRARY_PATH=$libraries prints "$4" ./dynamic
  prints "$4" ./static
}
by_pkg_config "${CXX:-c++}" user.cpp plait '*33]] f16?3, 4]'
by_pkg_config "${CXX:-c++}" onnx_user.cpp plait-onnx ''
by_pkg_config "${CXX:-c++}" models_user.cpp plait-models "$answer"
by_pkg_config "${CC:-cc}" c_user.c plait-c "$answer"

prints '*batch*' "$prefix/bin/plait" inspect batch.safetensors
prints "$answer" "$prefix/bin/plait" generate model 'Count on from one'
