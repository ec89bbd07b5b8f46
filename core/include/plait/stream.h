#pragma once

#include <plait/attributes.h>
#include <plait/device.h>

#include <memory>
#include <optional>

struct CUstream_st;  // cudaStream_t points to one

namespace plait {

namespace detail {

/// What copies of one `Stream` share. The CUDA backend derives from it to own the handle.
struct StreamState {
  CUstream_st* handle;
  CudaDevice device;
};

struct EventState;

}  // namespace detail

struct EventOptions {
  /// Lets the event be given to `milliseconds_since`, and makes it a little dearer.
  bool timing = false;
};

/// A point in a stream, made by `Stream::record`. Copies name the same point, and threads may
/// share one.
class PLAIT_API Event {
 public:
  /// One that has already been reached.
  Event() noexcept = default;

  /// Whether the work before it has finished. Never blocks.
  bool is_reached() const;
  /// Blocks until it has.
  void synchronize() const;
  /// Waits for both events, which must have been recorded with `timing` on one GPU.
  double milliseconds_since(const Event& start) const;

 private:
  friend class Stream;

  std::shared_ptr<const detail::EventState> state_;
};

/// A queue of work on a GPU. Copies name the same queue, and threads may share one. Work on the CPU
/// ignores it. What needs a GPU that is not there throws `ErrorCode::DeviceUnavailable`.
class PLAIT_API Stream {
 public:
  /// CUDA's default stream, on whichever GPU the work is for.
  Stream() noexcept = default;

  /// A new stream, destroyed with its last copy. Like one from `cudaStreamCreate`, it takes turns
  /// with the default stream and runs beside all others.
  static Stream create(CudaDevice device);
  /// The host program's `cudaStream_t`, which must outlive the tensors used on it. A null handle
  /// names the default stream of that GPU.
  static Stream wrap(CUstream_st* handle, CudaDevice device);

  /// The `cudaStream_t`; null for the default stream.
  CUstream_st* handle() const noexcept { return state_ ? state_->handle : nullptr; }
  /// Empty for a default-constructed stream.
  std::optional<CudaDevice> device() const noexcept {
    return state_ ? std::optional(state_->device) : std::nullopt;
  }

  // On a default-constructed stream, these two mean the current GPU's; with no GPU they do nothing.

  /// Blocks until the work enqueued so far has finished.
  void synchronize() const;
  /// Marks the end of the work enqueued so far.
  Event record(const EventOptions& options = {}) const;

  /// Makes work enqueued from now on wait for the event, or for what `other` holds now, on any GPU.
  /// The host does not block. A default-constructed stream is taken to be on the other one's GPU.
  void wait(const Event& event) const;
  void wait(const Stream& other) const;

  friend bool operator==(const Stream& a, const Stream& b) noexcept {
    return a.handle() == b.handle() && a.device() == b.device();
  }

 private:
  std::shared_ptr<const detail::StreamState> state_;
};

}  // namespace plait
