#pragma once

// Errors in plait's form, for libraries built on it. plait.h does not include this header.

#include <plait/attributes.h>
#include <plait/error.h>
#include <plait/tensor.h>

#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>

namespace plait {
namespace detail {

/// Refers to a value of any type, so that code is made per type, and not per list of types.
class MessagePart {
 public:
  explicit MessagePart(const char* text) noexcept : value_(text), append_(append_text) {}
  template <class T>
  explicit MessagePart(const T& value) noexcept : value_(&value), append_(append_value<T>) {}

  void append_to(std::string& message) const { append_(message, value_); }

 private:
  static void append_text(std::string& message, const void* text) {
    message += static_cast<const char*>(text);
  }

  template <class T>
  static void append_value(std::string& message, const void* erased) {
    const T& value = *static_cast<const T*>(erased);
    if constexpr (std::is_convertible_v<const T&, std::string_view>) {
      message += value;
    } else if constexpr (std::is_same_v<T, Tensor>) {
      message += to_string(value.spec());
    } else if constexpr (std::is_floating_point_v<T>) {
      message += to_string(Scalar(value));
    } else {
      using std::to_string;
      message += to_string(value);
    }
  }

  const void* value_;
  void (*append_)(std::string&, const void*);
};

PLAIT_API std::string join_parts(std::initializer_list<MessagePart> parts);
[[noreturn]] PLAIT_API void throw_error(ErrorCode code, const char* operation,
                                        std::initializer_list<MessagePart> parts);

}  // namespace detail

/// Users' text in double quotes, shortened if long, with control characters and invalid UTF-8
/// escaped, so that it stays on its line and cannot drive a terminal.
PLAIT_API std::string quote(std::string_view text);

/// The parts with nothing between them. Each is text, a number, or of a type with a `to_string` in
/// its namespace. A tensor appears as its spec, never its values.
template <class... Parts>
std::string join_text(const Parts&... parts) {
  return detail::join_parts({detail::MessagePart(parts)...});
}

/// Throws an `Error` that reads "operation: parts..", joined as by `join_text`. Pass text from a
/// user or a file through `quote`. Out of line, so that a check costs its caller one branch.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, const char* operation,
                                                 const Parts&... parts) {
  detail::throw_error(code, operation, {detail::MessagePart(parts)...});
}

}  // namespace plait
