#pragma once

#include <plait/io/convert.h>
#include <plait/io/file_format.h>

#include <set>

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
  /// Also removes the shards of an earlier output that the new one has no use for.
  void commit();

 private:
  void remove_stale_shards() const;

  std::optional<io::SafetensorsWriter> safetensors_;
  std::optional<io::NpyWriter> npy_;
  std::optional<io::GgufWriter> gguf_;
  std::filesystem::path index_;
  std::set<std::filesystem::path> old_shards_;
};

}  // namespace plait::detail::conversion
