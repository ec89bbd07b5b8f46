#!/usr/bin/env bash
# check-exports.sh LIBRARY...: fails if a shared plait exports a symbol that the public headers do not
# declare; the Python module may export its entry. The tests, linked to the same library, show that none
# is missing.
set -euo pipefail
headers=("$(dirname "$0")"/../../core/{,*/}include)

exported=$(nm --dynamic --defined-only --demangle --format=just-symbols "$@")
# Each part of a symbol's name must be a word of the headers' code. A type that they only name, as in
# `struct State;`, is private, and so are its members.
code=$(find "${headers[@]}" -name '*.h' -exec sed -E 's://.*::' {} +)
awk '
  NR == FNR {
    if ($0 ~ /^ +(struct|class) [A-Za-z]+;/) opaque[substr($2, 1, length($2) - 1)]
    for (n = split($0, words, /[^A-Za-z0-9_]+/); n > 0; n--) declared[words[n]]
    next
  }
  $0 == "PyInit__core" { next }
  {
    name = $0
    sub(/^(typeinfo name|typeinfo|vtable) for /, "", name)
    public = name ~ /^plait(::|_)/
    sub(/(::operator[^a-z_]|[[(<]).*/, "", name)
    for (n = split(name, parts, /::~?/); n > 0; n--) {
      if (!(parts[n] in declared) || parts[n] in opaque) public = 0
    }
    if (!public) { print "exported, but not public: " $0; leaks++ }
  }
  END { print FNR " symbols exported, " leaks + 0 " of them private"; exit leaks > 0 }
' <(echo "$code") <(echo "$exported")
