#include <plait/cu.h>
#include <plait/stream.h>

#include <utility>

#include "core/src/base/message.h"
#include "cuda/runtime/runtime.h"

namespace plait {

using namespace detail::gpu;

struct detail::EventState {
  EventState(CudaDevice gpu, bool timed) : device(gpu), timing(timed) {
    check("Stream::record",
          cudaEventCreateWithFlags(&handle, timed ? cudaEventDefault : cudaEventDisableTiming));
  }
  ~EventState() {
    if (runtime_is_gone()) return;
    const DeviceGuard guard(device);
    succeeded(cudaEventDestroy(handle));
  }
  EventState(const EventState&) = delete;
  EventState& operator=(const EventState&) = delete;

  cudaEvent_t handle = nullptr;
  CudaDevice device;
  bool timing;
};

namespace {

// CUDA lets a destroyed stream finish its work.
struct OwnedStream : detail::StreamState {
  explicit OwnedStream(CudaDevice gpu) : StreamState{nullptr, gpu} {
    const DeviceGuard guard("Stream::create", device);
    check("Stream::create", cudaStreamCreateWithFlags(&handle, cudaStreamDefault));
  }
  ~OwnedStream() {
    if (runtime_is_gone()) return;
    const DeviceGuard guard(device);
    succeeded(cudaStreamDestroy(handle));
  }
  OwnedStream(const OwnedStream&) = delete;
  OwnedStream& operator=(const OwnedStream&) = delete;
};

CudaDevice own_or_current_device(const Stream& stream) {
  return stream.device() ? device_of(stream) : cu::current_device();
}

}  // namespace

Stream Stream::create(CudaDevice device) try {
  Stream stream;
  stream.state_ = std::make_shared<OwnedStream>(require_device("Stream::create", device));
  return stream;
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("Stream::create");
}

Stream Stream::wrap(CUstream_st* handle, CudaDevice device) try {
  Stream stream;
  stream.state_ = std::make_shared<detail::StreamState>(detail::StreamState{
      handle == cudaStreamLegacy ? nullptr : handle, require_device("Stream::wrap", device)});
  return stream;
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("Stream::wrap");
}

void Stream::synchronize() const {
  if (cu::device_count() == 0) return;
  const DeviceGuard guard("Stream::synchronize", own_or_current_device(*this));
  check("Stream::synchronize", cudaStreamSynchronize(handle_of(*this)));
}

Event Stream::record(const EventOptions& options) const try {
  Event event;
  if (cu::device_count() == 0) return event;
  const CudaDevice gpu = own_or_current_device(*this);
  const DeviceGuard guard("Stream::record", gpu);
  event.state_ = std::make_shared<detail::EventState>(gpu, options.timing);
  check("Stream::record", cudaEventRecord(event.state_->handle, handle_of(*this)));
  return event;
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("Stream::record");
}

void Stream::wait(const Event& event) const {
  if (!event.state_) return;
  const DeviceGuard guard("Stream::wait", device().value_or(event.state_->device));
  check("Stream::wait", cudaStreamWaitEvent(handle_of(*this), event.state_->handle, 0));
}

void Stream::wait(const Stream& other) const {
  if (other == *this) return;
  wait((other.device() ? other : default_stream(device_of(*this))).record());
}

bool Event::is_reached() const {
  if (!state_) return true;
  const DeviceGuard guard(state_->device);
  const cudaError_t result = cudaEventQuery(state_->handle);
  if (result != cudaErrorNotReady) check("Event::is_reached", result);
  return succeeded(result);
}

void Event::synchronize() const {
  if (!state_) return;
  const DeviceGuard guard(state_->device);
  check("Event::synchronize", cudaEventSynchronize(state_->handle));
}

double Event::milliseconds_since(const Event& start) const {
  constexpr const char* kName = "Event::milliseconds_since";
  if (!state_ || !start.state_ || !state_->timing || !start.state_->timing ||
      state_->device != start.state_->device) {
    detail::fail(ErrorCode::InvalidArgument, kName,
                 "both events must come from record({.timing = true}) on one GPU");
  }
  start.synchronize();
  synchronize();
  const DeviceGuard guard(state_->device);
  float milliseconds = 0;
  check(kName, cudaEventElapsedTime(&milliseconds, start.state_->handle, state_->handle));
  return milliseconds;
}

}  // namespace plait
