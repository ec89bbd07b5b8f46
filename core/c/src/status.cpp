#include "status.h"

#include <cxxabi.h>
#include <plait/utf8.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <new>

namespace plait::c {
namespace {

// Of a fixed size, so that running out of memory can be reported, and so can a failure in a
// thread's or the program's last destructors.
thread_local char last_error[4096];

plait_status report(plait_status status, const char* function, const char* message) {
  constexpr char kCut[] = "...";
  const int wanted = std::snprintf(last_error, sizeof last_error, "%s: %s", function, message);
  if (static_cast<std::size_t>(wanted) >= sizeof last_error) {
    char* end = std::end(last_error) - sizeof kCut;
    while (end > last_error && is_continuation(*end)) --end;
    std::memcpy(end, kCut, sizeof kCut);
  }
  std::ranges::replace(last_error, '\n', ' ');
  return status;
}

plait_status status_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::InvalidArgument:
      return PLAIT_ERROR_INVALID_ARGUMENT;
    case ErrorCode::OutOfRange:
      return PLAIT_ERROR_OUT_OF_RANGE;
    case ErrorCode::Overlap:
      return PLAIT_ERROR_OVERLAP;
    case ErrorCode::ReadOnly:
      return PLAIT_ERROR_READ_ONLY;
    case ErrorCode::Borrow:
      return PLAIT_ERROR_BUSY;
    case ErrorCode::OutOfMemory:
      return PLAIT_ERROR_OUT_OF_MEMORY;
    case ErrorCode::DeviceUnavailable:
      return PLAIT_ERROR_DEVICE_UNAVAILABLE;
    case ErrorCode::Cuda:
      return PLAIT_ERROR_CUDA;
    case ErrorCode::Parse:
      return PLAIT_ERROR_PARSE;
    case ErrorCode::Io:
      return PLAIT_ERROR_IO;
    case ErrorCode::Unsupported:
      return PLAIT_ERROR_UNSUPPORTED;
    case ErrorCode::Cancelled:
      return PLAIT_ERROR_CANCELLED;
  }
  return PLAIT_ERROR_UNEXPECTED;
}

}  // namespace

// A thread's exit is caught as a reference to nothing.
__attribute__((no_sanitize("null"))) plait_status call_guarded(const char* function,
                                                               void (*call)(const void*),
                                                               const void* body) {
  try {
    call(body);
    return PLAIT_OK;
  } catch (const Error& error) {
    return report(status_of(error.code()), function, error.what());
  } catch (const BadHandle& error) {
    return report(PLAIT_ERROR_BAD_HANDLE, function, error.what());
  } catch (const std::bad_alloc&) {
    return report(PLAIT_ERROR_OUT_OF_MEMORY, function, "out of memory");
  } catch (const std::exception& error) {
    return report(PLAIT_ERROR_UNEXPECTED, function, error.what());
#ifdef __GLIBCXX__
  } catch (const abi::__forced_unwind&) {
    // A callback has ended its thread, as Python does at exit. glibc aborts if that is stopped.
    throw;
#endif
  } catch (...) {
    return report(PLAIT_ERROR_UNEXPECTED, function, "an exception of an unknown type was thrown");
  }
}

}  // namespace plait::c

const char* plait_last_error() { return plait::c::last_error; }
