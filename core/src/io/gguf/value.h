#pragma once

#include <plait/io/gguf_value.h>

namespace plait::detail {

/// The bytes of a number or a bool; 0 for a string or an array.
std::size_t width_of(io::GgufType type);

/// A value's parts, for the code that reads and writes headers.
struct GgufValueAccess {
  static io::GgufValue scalar(io::GgufType type, std::string bytes);

  static auto& bytes(auto& value) { return value.bytes_; }
  static auto& ends(auto& value) { return value.ends_; }
  static auto& arrays(auto& value) { return value.arrays_; }
};

}  // namespace plait::detail
