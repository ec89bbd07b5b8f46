#pragma once

// Errors inside the library give only their cause. The model adds the file or the node.

#include <plait/message.h>

namespace plait::onnx {

[[noreturn]] void throw_cause(ErrorCode code, const std::string& cause);

template <class... Parts>
[[noreturn, gnu::cold]] void damaged(const Parts&... cause) {
  throw_cause(ErrorCode::Parse, join_text("is damaged: ", cause...));
}

template <class... Parts>
[[noreturn, gnu::cold]] void refuse(const Parts&... cause) {
  throw_cause(ErrorCode::InvalidArgument, join_text(cause...));
}

template <class... Parts>
[[noreturn, gnu::cold]] void unsupported(const Parts&... what) {
  throw_cause(ErrorCode::Unsupported, join_text(what..., " is not supported"));
}

/// `name` as it is if it is a plain word, and else quoted.
std::string plain(std::string_view name);

/// With commas between them. Past a hundred, the rest are counted.
std::string listed(const std::vector<std::string>& names);

}  // namespace plait::onnx
