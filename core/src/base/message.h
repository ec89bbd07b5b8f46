#pragma once

// Building the one line of an Error.

#include <plait/error.h>
#include <plait/tensor.h>

#include <new>
#include <string>
#include <string_view>
#include <type_traits>

namespace plait::detail {

/// Users' text in double quotes, shortened if long, with control characters and invalid UTF-8
/// escaped, so that it stays on its line and cannot drive a terminal.
std::string quote(std::string_view text);

/// A tensor appears as its spec, never its values.
template <class Part>
void append(std::string& message, const Part& part) {
  if constexpr (std::is_convertible_v<const Part&, std::string_view>) {
    message += part;
  } else if constexpr (std::is_same_v<Part, Tensor>) {
    message += to_string(part.spec());
  } else if constexpr (std::is_floating_point_v<Part>) {
    message += to_string(Scalar(part));
  } else {
    using std::to_string;
    message += to_string(part);
  }
}

template <class... Parts>
std::string join_text(const Parts&... parts) {
  std::string message;
  (append(message, parts), ...);
  return message;
}

/// Throws "operation: parts..". Out of line, so that a check costs its caller one branch.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, const char* operation,
                                                 const Parts&... parts) {
  throw Error(code, join_text(operation, ": ", parts...));
}

/// Throws `ErrorCode::OutOfMemory` in place of a `std::bad_alloc`, which whatever uses the heap
/// catches. With no room even for the message, that lacks the operation.
[[noreturn, gnu::cold]] void throw_heap_exhausted(const char* operation);

}  // namespace plait::detail
