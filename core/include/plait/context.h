#pragma once

#include <plait/allocator.h>
#include <plait/executor.h>
#include <plait/stream.h>

#include <memory>

namespace plait {

/// Lets a program stop a long call, through `Context::cancellation`.
class PLAIT_API Cancellation {
 public:
  virtual ~Cancellation() = default;

  /// Asked on the calling thread, many times a second, by long arithmetic on the CPU and by saving.
  /// If it is true, the call throws `ErrorCode::Cancelled`. A file then stays as it was, but an
  /// output tensor may be partly written.
  virtual bool is_requested() = 0;
};

/// Where and how one call does its work: `x.clone({.stream = s})`.
struct Context {
  /// For work on a GPU.
  Stream stream = {};
  /// For work on the CPU; null means the default pool. It is used only during the call.
  Executor* executor = nullptr;
  /// Serves the result, and temporaries on its own device; null means the device's default.
  std::shared_ptr<Allocator> allocator = {};
  /// Lets a copy between host and GPU return before it has finished.
  bool non_blocking = false;
  /// It is used only during the call.
  Cancellation* cancellation = nullptr;

  /// Asks `cancellation`, for a loop whose operations are each too short to ask for themselves.
  PLAIT_API void throw_if_cancelled() const;
};

}  // namespace plait
