#pragma once

#include <plait/attributes.h>

#include <iosfwd>
#include <stdexcept>
#include <string>

namespace plait {

/// Like every enumeration here, it may gain values at the end.
enum class ErrorCode {
  InvalidArgument,
  OutOfRange,
  Overlap,
  ReadOnly,
  Borrow,
  OutOfMemory,
  DeviceUnavailable,
  Cuda,
  Parse,
  Io,
  Unsupported,
  Cancelled,
};

/// What plait throws. The message is one line, for people: programs should test `code()`. A call
/// that refuses its arguments has written nothing. Out of memory, what makes text or a standard
/// container may throw `std::bad_alloc` instead.
class PLAIT_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message);

  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

enum class ParseErrorKind { Malformed, UnknownName, BadDimension };

/// Thrown by the `parse_*` functions, with `ErrorCode::Parse`.
class PLAIT_API ParseError : public Error {
 public:
  using Kind = ParseErrorKind;

  ParseError(Kind kind, std::string found, const std::string& message);

  Kind kind() const noexcept { return kind_; }
  /// The part of the input that could not be read, as it was typed.
  const std::string& found() const noexcept { return found_; }

 private:
  Kind kind_;
  std::string found_;
};

PLAIT_API std::string to_string(ErrorCode code);
PLAIT_API std::ostream& operator<<(std::ostream& out, ErrorCode code);

}  // namespace plait
