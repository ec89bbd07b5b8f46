#pragma once

// What becomes of each tensor, decided from the headers before anything is written.

#include <plait/io/convert.h>

#include <vector>

#include "core/src/io/convert/input.h"

namespace plait::detail::conversion {

enum class Action {
  Copy,
  /// To the new dtype, as `copy_` does.
  Round,
  /// To float8 codes, with new scales.
  Quantize,
  Drop,
};

struct Step {
  const Item* item;
  Action action = Action::Copy;
  /// If set, the item's values are its codes times these.
  const Item* scales = nullptr;
};

/// A step for each tensor that `options` select, in order of name.
std::vector<Step> plan_steps(const Input& input, const io::ConvertOptions& options);

}  // namespace plait::detail::conversion
