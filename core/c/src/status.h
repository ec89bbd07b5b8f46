#pragma once

// From exceptions to a status and a message.

#include <plait/c.h>
#include <plait/message.h>

#include <stdexcept>

namespace plait::c {

/// The one failure that the C++ interface has no code for.
struct BadHandle : std::runtime_error {
  using runtime_error::runtime_error;
};

/// As `fail`, but `guard` names the function.
template <class... Parts>
[[noreturn]] void refuse(ErrorCode code, const Parts&... parts) {
  throw Error(code, join_text(parts...));
}

plait_status call_guarded(const char* function, void (*call)(const void*), const void* body);

/// Runs the body of a C function. What it throws becomes the status and the thread's last error.
template <class Body>
plait_status guard(const char* function, const Body& body) {
  return call_guarded(
      function, [](const void* erased) { (*static_cast<const Body*>(erased))(); }, &body);
}

}  // namespace plait::c
