#pragma once

#include <plait/models/load_options.h>

#include "arguments.h"
#include "cancellation.h"

namespace plait::c {

/// For a `LanguageModel` or an `Embedder`.
template <class Model>
Model load_model(const char* path, const plait_model_options* options) {
  const plait_model_options given = read_options(options);
  models::LoadOptions load = {.device = device_of(given.device)};
  if (given.weights != nullptr) load.weights = given.weights;
  if (given.precision != nullptr) load.precision = parse_precision(given.precision);
  return Model::load(text_of(path, "path"), load, CallContext(given.cancellation));
}

}  // namespace plait::c
