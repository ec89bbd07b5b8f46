#pragma once

// One view of a safetensors file, an index of shards, a GGUF file and a .npy file.

#include <plait/io/gguf.h>
#include <plait/io/npy.h>
#include <plait/io/safetensors.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plait::detail::conversion {

/// One tensor of a file.
struct Item {
  /// What lies in the file.
  TensorSpec stored_spec() const { return blocks ? blocks->storage_spec() : spec; }

  std::string name = {};
  /// The bytes, if plait lacks the dtype; float32 for a block format that it reads.
  TensorSpec spec = {};
  /// Set only if plait lacks the safetensors dtype.
  const io::SafetensorsEntry* foreign = nullptr;
  std::size_t shard = 0;
  /// Set only if the GGUF type is not a dtype.
  std::shared_ptr<const io::GgufEntry> blocks = nullptr;
};

class Input {
 public:
  /// The contents decide the format.
  explicit Input(const std::filesystem::path& path);
  /// Only the tensors whose names start with `prefix`.
  Input(const io::SafetensorsFile& file, std::string_view prefix);

  const std::filesystem::path& path() const { return path_; }
  const std::optional<io::NpyFile>& npy() const { return npy_; }
  const std::optional<io::GgufFile>& gguf() const { return gguf_; }
  /// Null unless the input is an index.
  const io::SafetensorsIndex* index() const;
  /// Every file that was opened.
  std::vector<std::filesystem::path> files() const;
  /// Of a GGUF file, what can be text: all but its arrays.
  io::Metadata metadata() const;
  io::GgufMetadata gguf_metadata() const;

  /// In order of name. A .npy file's array is named after the file.
  const std::vector<Item>& items() const { return items_; }
  /// Null if there is no such tensor.
  const Item* find(std::string_view name) const;

  /// How many elements to take at a time, if each needs `bytes` in all of the caller's buffers.
  std::int64_t chunk_elements(std::int64_t bytes) const;
  /// Elements of `item.stored_spec()`.
  void read(const Item& item, std::int64_t first, const Tensor& part) const;

 private:
  void add_safetensors(const io::SafetensorsFile& file, std::string_view prefix);

  std::filesystem::path path_;
  std::optional<io::SafetensorsFile> safetensors_;
  std::optional<io::NpyFile> npy_;
  std::optional<io::GgufFile> gguf_;
  std::vector<Item> items_;
};

}  // namespace plait::detail::conversion
