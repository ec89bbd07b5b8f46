#pragma once

#include <plait/io/convert.h>
#include <plait/io/file_format.h>

#include "core/src/io/convert/input.h"

namespace plait::detail::conversion {

/// What the ending of `path` asks for, or else one file in the input's format.
io::FileFormat output_format(const std::filesystem::path& path, const Input& input);

/// A writer of `output_format`.
class Output {
 public:
  /// The metadata and shards follow those of `input`. Throws if writing would lose part of that.
  Output(const std::filesystem::path& path, std::vector<Item> items, const Input& input,
         const io::ConvertOptions& options);

  void append(const std::string& name, const Tensor& part);
  void commit();

 private:
  std::optional<io::SafetensorsWriter> safetensors_;
  std::optional<io::NpyWriter> npy_;
  std::optional<io::GgufWriter> gguf_;
};

}  // namespace plait::detail::conversion
