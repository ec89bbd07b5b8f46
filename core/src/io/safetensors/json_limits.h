#pragma once

// The limits on the JSON of a safetensors header or index, for reading and writing alike.

#include <cstdint>
#include <string>
#include <string_view>

namespace plait::detail {

/// The reference implementation's limit. An index gets the same.
inline constexpr std::int64_t kMaxHeaderBytes = 100'000'000;
/// The largest mixture-of-experts checkpoints have a few hundred thousand.
inline constexpr std::size_t kMaxTensors = 1'000'000;
inline constexpr std::string_view kMetadataKey = "__metadata__";

enum class JsonKind { Header, Index };

/// Each names a limit that was passed, in a clause about the file.
std::string too_many_bytes(std::uint64_t size);
std::string too_many_entries();
std::string too_many_axes(std::string_view tensor);

/// The first limit that `json` passes; empty if there is none. It only counts brackets and commas,
/// which is ten times as fast as parsing.
std::string find_excess(std::string_view json, JsonKind kind);

}  // namespace plait::detail
