#pragma once

// Changing a config.json as text, so that every other value stays as it was written.

#include <optional>
#include <string>
#include <string_view>

namespace plait::models {

struct ConfigChanges {
  /// For `dtype` and `torch_dtype`, here and in the configs within; added if there is neither.
  std::optional<std::string> dtype = {};
  /// JSON text. Any earlier `quantization_config` goes, whether or not this takes its place.
  std::optional<std::string> quantization = {};
};

/// `text` must be a JSON object, as `JsonFile` takes it.
std::string change_config(std::string_view text, const ConfigChanges& changes);

/// With quotes and escapes.
std::string json_string(std::string_view text);

}  // namespace plait::models
