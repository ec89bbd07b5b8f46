#pragma once

// What the reader and the writer both know: the dtypes and the JSON.

#include <plait/io/safetensors.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/src/io/input_file.h"
#include "core/src/io/safetensors/json_limits.h"

namespace plait::detail {

/// A file starts with the length of its header, in this many bytes.
inline constexpr std::int64_t kLengthBytes = 8;

inline constexpr std::string_view kShardEnding = ".safetensors";
inline constexpr std::string_view kIndexEnding = ".index.json";

/// Tensors lie in a file in rising order of this, which keeps each aligned without gaps.
std::size_t file_order(std::string_view dtype);

/// Why no file can hold `entry`, as a clause about the tensor; empty if one can.
std::string find_fault(const io::SafetensorsEntry& entry);

/// An entry, and where its bytes start after the header.
struct PlacedEntry {
  io::SafetensorsEntry entry;
  std::int64_t offset = 0;
};

struct Header {
  std::vector<PlacedEntry> tensors;
  io::Metadata metadata;
};

using NamedText = std::vector<std::pair<std::string, std::string>>;

struct IndexContents {
  /// Tensor names and shard names, as listed.
  NamedText weight_map;
  io::Metadata metadata;
};

/// These check the form of the JSON, and leave its sense to the caller. `file` is for messages.
Header parse_header(const InputFile& file, std::string_view json);
IndexContents parse_index(const InputFile& file, std::string_view json);

/// The start of a file, length and padding included, in which `tensors` follow each other.
std::string format_header(std::span<const io::SafetensorsEntry* const> tensors,
                          const io::Metadata& metadata);
std::string format_index(std::span<const io::SafetensorsEntry> entries,
                         const io::SafetensorsIndex& index);

/// Whether an index may name this shard: it must lie in or below the index's folder.
bool is_shard_path(std::string_view text);

}  // namespace plait::detail
