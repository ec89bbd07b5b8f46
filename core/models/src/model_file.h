#pragma once

// Reading a model's files, with errors that name the file.

#include <plait/message.h>

#include <filesystem>
#include <functional>
#include <string>

namespace plait::models {

/// Runs `work`. An `Error` from it gains the operation and the file in front of its cause.
void reading(const char* operation, const std::filesystem::path& path,
             const std::function<void()>& work);

/// For use within `reading`, as the rest of this header is.
template <class... Parts>
[[noreturn]] void damaged(const Parts&... cause) {
  throw Error(ErrorCode::Parse, join_text(cause...));
}

template <class... Parts>
[[noreturn]] void unsupported(const Parts&... what) {
  throw Error(ErrorCode::Unsupported, join_text(what..., " is not supported"));
}

/// True for a link that dangles too, so that reading it says what is wrong.
bool is_present(const std::filesystem::path& path);

/// The whole of a regular file of at most 256 MiB.
std::string read_file(const std::filesystem::path& path);

}  // namespace plait::models
