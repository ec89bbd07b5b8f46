#pragma once

// The header of one file, and its limits, for reading and writing alike.

#include <plait/io/gguf.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/src/io/input_file.h"

namespace plait::detail::gguf {

inline constexpr std::string_view kMagic = "GGUF";
inline constexpr const char* kAlignmentKey = "general.alignment";

/// Of keys and arrays within arrays together, each of which takes over 100 bytes of memory.
inline constexpr std::uint64_t kMaxValues = 100'000;
inline constexpr int kMaxNesting = 16;
/// The format's limit for a key. A tensor's name that is read gets the same.
inline constexpr std::size_t kMaxKeyBytes = 65'535;
/// A huge page. Each tensor is padded to the alignment, so it must not be just any number.
inline constexpr std::int64_t kMaxAlignment = 2 << 20;

/// What `metadata` asks for; 0 if that breaks `alignment_rule()`.
std::int64_t alignment_of(const io::GgufMetadata& metadata);
std::string alignment_rule();

/// An entry, and where its bytes start in the file.
struct PlacedEntry {
  io::GgufEntry entry;
  std::int64_t offset = 0;
  std::size_t part = 0;
};

struct Header {
  io::GgufMetadata metadata;
  std::vector<PlacedEntry> tensors;
};

/// Checks everything but that the tensors' names differ, which concerns all parts of a split file.
Header read_header(const InputFile& file);

/// The start of a file, padding included, in which sound entries lie at `offsets` after it.
std::string format_header(std::span<const io::GgufEntry> entries,
                          std::span<const std::int64_t> offsets, const io::GgufMetadata& metadata);

}  // namespace plait::detail::gguf
