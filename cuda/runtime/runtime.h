#pragma once

// Careful use of the CUDA runtime: its errors, its current device and graph capture.

#include <cuda_runtime_api.h>
#include <plait/device.h>
#include <plait/stream.h>

#include <cstddef>

#include "cuda/runtime/context_stack.h"

#ifdef PLAIT_CUDA_SIMULATOR
#include "tests/cuda_sim/simulator.h"
#endif

namespace plait::detail::gpu {

[[noreturn]] void throw_cuda_error(const char* operation, cudaError_t error);

inline void check(const char* operation, cudaError_t result) {
  if (result != cudaSuccess) throw_cuda_error(operation, result);
}

/// For a failure that plait deals with: the host program's next `cudaGetLastError` must not see it.
bool succeeded(cudaError_t result) noexcept;

/// `device` with its index filled in. Throws `ErrorCode::DeviceUnavailable` if it is not there.
CudaDevice require_device(const char* operation, Device device);

/// The index of a resolved CUDA device.
inline CudaDevice cuda_device(Device device) { return CudaDevice(device.index().value_or(0)); }

/// True once static objects are being destroyed, when CUDA calls are undefined, and in a forked
/// child, which inherits neither the GPU's memory nor pinned memory. Clean-up is then left out.
bool runtime_is_gone() noexcept;

/// Makes a GPU current for a scope.
class DeviceGuard {
 public:
  DeviceGuard(const char* operation, CudaDevice device) { check(operation, select(device)); }
  /// For clean-up, on a GPU that has been in use already.
  explicit DeviceGuard(CudaDevice device) noexcept { succeeded(select(device)); }
  ~DeviceGuard() {
    if (pushed_) pop_context();
  }
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  cudaError_t select(CudaDevice device) noexcept;

  bool pushed_ = false;
};

/// Allows allocation and event queries for a scope. Otherwise they would spoil a graph capture on
/// any stream of any thread.
class RelaxedCapture {
 public:
  RelaxedCapture() noexcept { succeeded(cudaThreadExchangeStreamCaptureMode(&mode_)); }
  ~RelaxedCapture() { succeeded(cudaThreadExchangeStreamCaptureMode(&mode_)); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// `stream`, or for a default-constructed one the default stream of `device`: in either case one
/// that knows its GPU. Throws if it belongs to another. The rest of the backend takes only these.
const Stream& bind(const char* operation, const Stream& stream, CudaDevice device);
const Stream& default_stream(CudaDevice device);

inline CudaDevice device_of(const Stream& bound) { return bound.device().value_or(CudaDevice(0)); }

/// Never null, whose meaning depends on how each file was compiled.
inline cudaStream_t handle_of(const Stream& stream) {
  return stream.handle() != nullptr ? stream.handle() : cudaStreamLegacy;
}

/// Whether work on `stream` would now go into a graph, or spoil one. Its GPU must be current.
bool is_capturing(cudaStream_t stream) noexcept;

/// Lets the simulator report a kernel that strays into memory which the allocator has kept back.
inline void mark_in_use([[maybe_unused]] const void* start, [[maybe_unused]] std::size_t bytes,
                        [[maybe_unused]] bool in_use) {
#ifdef PLAIT_CUDA_SIMULATOR
  cuda_sim::mark_in_use(start, bytes, in_use);
#endif
}

}  // namespace plait::detail::gpu
