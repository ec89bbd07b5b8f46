# Sourced by the checks of packages.

# What the model of models_user.cpp says, as tests/core/models/scripted_model.h makes it.
answer=', two, thré'

# prints PATTERN COMMAND...: it succeeds, and its whole output matches.
prints() {
  local output
  output=$("${@:2}")
  [[ $output == $1 ]] || { echo "${*:2}: expected $1, but it printed: $output" && exit 1; }
}

# refuses TEXT COMMAND...: it fails, and says this, however its lines are broken.
refuses() {
  local output
  if output=$("${@:2}" 2>&1 | tr -s ' \n' ' '); then echo "${*:2}: it should have failed" && exit 1; fi
  [[ $output == *"$1"* ]] || { echo "${*:2}: expected $1, but it said: $output" && exit 1; }
}
