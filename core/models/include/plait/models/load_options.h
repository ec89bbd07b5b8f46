#pragma once

#include <plait/device.h>
#include <plait/nn/weight.h>

#include <optional>
#include <string>

namespace plait::models {

struct LoadOptions {
  Device device = Device::cpu();
  /// `q8_0`, `q4_0`, `q4_k` or `q6_k` quantizes the matrices while they are loaded; empty leaves
  /// them as they are. Rows that are not whole blocks of 256 get q4_0 in place of q4_k, and q8_0 in
  /// place of q6_k. Those that are not whole blocks of 32 stay as they are.
  std::string weights = {};
  /// Unset means `Fast` with quantized weights, and `Exact` otherwise.
  std::optional<Precision> precision = {};
  /// Leaves the tokenizer unread. The model then takes ids, and no text.
  bool ids_only = false;
};

}  // namespace plait::models
