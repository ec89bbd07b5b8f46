#pragma once

#include "core/src/io/convert/input.h"

namespace plait::detail::conversion {

/// A writer of the format that the ending of `path` asks for.
class Output {
 public:
  /// The metadata and shards follow those of `input`. Throws if writing would lose part of that.
  Output(const std::filesystem::path& path, std::vector<Item> items, const Input& input);

  void append(const std::string& name, const Tensor& part);
  void commit();

 private:
  std::optional<io::SafetensorsWriter> safetensors_;
  std::optional<io::NpyWriter> npy_;
};

}  // namespace plait::detail::conversion
