#pragma once

// What a folder's two conversions, to another folder and to GGUF, check and match alike.

#include <fnmatch.h>
#include <plait/message.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

namespace plait::models {

inline constexpr const char* kConvert = "convert";

template <class... Parts>
[[noreturn]] void refuse_argument(const Parts&... why) {
  fail(ErrorCode::InvalidArgument, kConvert, why...);
}

inline void check_is_folder(const std::filesystem::path& path) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) return;
  refuse_argument(quote(path.string()), " is not a model's folder");
}

/// As `io::ConvertOptions::keep` matches: a whole name, or a shell pattern.
inline bool matches(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

inline bool matches_any(const std::vector<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](auto& pattern) { return matches(pattern, name); });
}

}  // namespace plait::models
