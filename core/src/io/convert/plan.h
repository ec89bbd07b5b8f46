#pragma once

// What becomes of each tensor, decided from the headers before anything is written.

#include <plait/io/convert.h>
#include <plait/io/file_format.h>

#include <vector>

#include "core/src/io/convert/input.h"

namespace plait::detail::conversion {

enum class Action {
  Copy,
  /// To the new dtype, as `copy_` does.
  Round,
  /// To float8 codes, with new scales.
  Quantize,
  /// To one of GGUF's block formats.
  MakeBlocks,
  Drop,
};

struct Step {
  const Item* item;
  Action action = Action::Copy;
  /// If set, the item's values are its codes times these.
  const Item* scales = nullptr;
  /// What it becomes, unless it is copied or dropped.
  ScalarType dtype = kFloat32;
  nn::WeightFormat format = nn::WeightFormat::Dense;
  /// Whether `weights` would apply to it if its rows were whole blocks.
  bool misfits = false;
};

/// A step for each tensor that `options` select, in order of name.
std::vector<Step> plan_steps(const Input& input, const io::ConvertOptions& options,
                             io::FileFormat output);

}  // namespace plait::detail::conversion
