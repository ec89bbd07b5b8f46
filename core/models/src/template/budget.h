#pragma once

// The limits of a parse or a rendering, and its errors.

#include <plait/message.h>

#include <cstdint>

namespace plait::models::jinja {

inline constexpr std::size_t kMaxSourceBytes = 1 << 20;
/// Of brackets and blocks in the source. Each level takes a dozen of the parser's frames.
inline constexpr int kMaxNesting = 64;
/// Of the syntax tree, and of evaluation through macro calls. It fits a stack of 512 KiB.
inline constexpr int kMaxDepth = 512;

/// What the work on this thread may still spend, for as long as the object lives. Every operation
/// on a value is charged, so it is found here and not passed to each.
class Budget {
 public:
  Budget(std::int64_t steps, std::int64_t bytes);
  Budget(const Budget&) = delete;
  ~Budget();

  static Budget& current();

  const std::int64_t max_steps;
  const std::int64_t max_bytes;
  std::int64_t steps = 0;
  int depth = 0;
  /// Of the source, for errors. It is 0 while the variables are read.
  int line = 0;
};

void spend(std::size_t steps);

/// One more level of recursion, of at most `limit`.
class Deeper {
 public:
  explicit Deeper(int limit);
  Deeper(const Deeper&) = delete;
  ~Deeper() { --Budget::current().depth; }
};

template <class... Parts>
[[noreturn]] void stop(ErrorCode code, const Parts&... parts) {
  const int line = Budget::current().line;
  fail(code, "chat template", line > 0 ? join_text("line ", line, ": ") : "", parts...);
}

/// For what fails in Jinja too.
template <class... Parts>
[[noreturn]] void reject(const Parts&... parts) {
  stop(ErrorCode::InvalidArgument, parts...);
}

template <class... Parts>
[[noreturn]] void unsupported(const Parts&... parts) {
  stop(ErrorCode::Unsupported, parts..., " is not supported");
}

[[noreturn]] void refuse_depth(int limit);

}  // namespace plait::models::jinja
