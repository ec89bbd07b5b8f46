#include "cuda/runtime/runtime.h"

#include <plait/cu.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "core/src/base/message.h"

namespace plait::detail::gpu {
namespace {

std::atomic<bool> gone = false;

struct Availability {
  int count = 0;
  std::string reason;
};

std::string describe(cudaError_t error) {
  return join_text(cudaGetErrorName(error), " (", cudaGetErrorString(error), ")");
}

/// As `CUDA 13.0`; empty if there is no driver.
std::string driver_version() {
  int version = 0;
  if (!succeeded(cudaDriverGetVersion(&version)) || version == 0) return {};
  return join_text("CUDA ", version / 1000, ".", version % 1000 / 10);
}

std::string about_driver() {
  const std::string version = driver_version();
  return version.empty() ? version : join_text("; the driver is for ", version);
}

std::string reason_for(cudaError_t error) {
  switch (error) {
    case cudaErrorInsufficientDriver:
      if (driver_version().empty()) return "there is no NVIDIA driver";
      return join_text("the NVIDIA driver is for ", driver_version(), ", and too old for CUDA ",
                       CUDART_VERSION / 1000);
    case cudaErrorStubLibrary:
      return "libcuda is the toolkit's stub, not a driver; take its folder off the library path";
    case cudaSuccess:
    case cudaErrorNoDevice:
      return "the driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES";
    default:
      return join_text("CUDA did not start: ", describe(error), about_driver());
  }
}

Availability probe() {
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (!succeeded(error) || count == 0) return {0, reason_for(error)};
  // Registered after the runtime's own clean-up, so it runs before that, and before any static
  // object that is older than the runtime is destroyed.
  const auto leave = [] { gone = true; };
  std::atexit(leave);
  pthread_atfork(nullptr, nullptr, leave);
  return {std::min(count, CudaDevice::kMaxIndex + 1), {}};
}

// Like all of the backend's state, never destroyed: static tensors may outlive it otherwise.
const Availability& availability() try {
  static const auto* const instance = new Availability(probe());
  return *instance;
} catch (const std::bad_alloc&) {
  throw_heap_exhausted("cu::device_count");
}

const char* remedy_for(cudaError_t error) {
  // By number, as the headers of CUDA 12.0 lack their names.
  constexpr int kContained = 226;
  constexpr int kTensorMemoryLeak = 721;
  constexpr int kMpsClientTerminated = 810;
  if (const int code = error;
      code == kContained || code == kTensorMemoryLeak || code == kMpsClientTerminated) {
    return "; the driver has ended this process's work, and it can no longer use CUDA";
  }
  switch (error) {
    case cudaErrorIllegalAddress:
    case cudaErrorAssert:
    case cudaErrorIllegalInstruction:
    case cudaErrorMisalignedAddress:
    case cudaErrorHardwareStackError:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
      return "; an earlier kernel faulted and this process can no longer use CUDA, so find the "
             "kernel with compute-sanitizer";
    case cudaErrorLaunchTimeout:
      return "; a kernel outlasted the display's watchdog and this process can no longer use CUDA";
    case cudaErrorInitializationError:
      return "; a child forked after CUDA has started cannot use it, so fork sooner or spawn";
    case cudaErrorDevicesUnavailable:
      return "; the GPU may be in exclusive mode and taken, so check nvidia-smi";
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion:
      return "; build plait with this GPU in CMAKE_CUDA_ARCHITECTURES";
    case cudaErrorInvalidResourceHandle:
      return "; a wrapped stream must still exist, on the GPU given to Stream::wrap";
    case cudaErrorStreamCaptureUnsupported:
    case cudaErrorStreamCaptureInvalidated:
    case cudaErrorStreamCaptureImplicit:
      return "; while a graph is captured, give every call that stream and wait for nothing";
    case cudaErrorMemoryAllocation:
      return "; free some tensors, or trim() the allocator";
    default:
      return "";
  }
}

}  // namespace

void throw_cuda_error(const char* operation, cudaError_t error) try {
  succeeded(error);
  const ErrorCode code = error == cudaErrorMemoryAllocation     ? ErrorCode::OutOfMemory
                         : error == cudaErrorDevicesUnavailable ? ErrorCode::DeviceUnavailable
                                                                : ErrorCode::Cuda;
  fail(code, operation, describe(error), remedy_for(error), about_driver());
} catch (const std::bad_alloc&) {
  throw_heap_exhausted(operation);
}

bool succeeded(cudaError_t result) noexcept {
  if (result != cudaSuccess) cudaGetLastError();
  return result == cudaSuccess;
}

CudaDevice require_device(const char* operation, Device device) {
  const auto& [count, reason] = availability();
  if (count == 0) fail(ErrorCode::DeviceUnavailable, operation, "CUDA is not available: ", reason);
  int index = device.index().value_or(-1);
  if (index < 0) check(operation, cudaGetDevice(&index));
  if (index >= count) {
    fail(ErrorCode::DeviceUnavailable, operation, "there is no cuda:", index,
         "; the last GPU is cuda:", count - 1);
  }
  return CudaDevice(index);
}

bool runtime_is_gone() noexcept { return gone; }

cudaError_t DeviceGuard::select(CudaDevice device) noexcept {
  int current = 0;
  if (const cudaError_t error = cudaGetDevice(&current)) return error;
  if (current == device.index()) return cudaSuccess;
  const cudaError_t result = push_context(device);
  pushed_ = result == cudaSuccess;
  return result;
}

const Stream& default_stream(CudaDevice device) try {
  static const auto* const streams = [] {
    std::vector<Stream> all(availability().count);
    for (int i = 0; i < std::ssize(all); ++i) all[i] = Stream::wrap({}, CudaDevice(i));
    return new auto(std::move(all));
  }();
  return (*streams)[device.index()];
} catch (const std::bad_alloc&) {
  throw_heap_exhausted("Stream");
}

const Stream& bind(const char* operation, const Stream& stream, CudaDevice device) {
  if (!stream.device()) return default_stream(device);
  if (stream.device() != device) {
    fail(ErrorCode::InvalidArgument, operation, "the stream belongs to ", Device(device_of(stream)),
         ", but the work is for ", Device(device), "; pass a stream of that GPU");
  }
  return stream;
}

bool is_capturing(cudaStream_t stream) noexcept {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  const cudaError_t result = cudaStreamIsCapturing(stream, &status);
  if (!succeeded(result)) return result == cudaErrorStreamCaptureImplicit;
  return status != cudaStreamCaptureStatusNone;
}

}  // namespace plait::detail::gpu

namespace plait::cu {

using namespace detail::gpu;

int device_count() { return availability().count; }

std::string unavailable_reason() { return availability().reason; }

CudaDevice current_device() { return require_device("cu::current_device", Device::cuda()); }

DeviceProperties device_properties(CudaDevice device) {
  constexpr const char* kName = "cu::device_properties";
  cudaDeviceProp found = {};
  check(kName, cudaGetDeviceProperties(&found, require_device(kName, device).index()));
  return {.name = found.name,
          .compute_capability = 10 * found.major + found.minor,
          .multiprocessors = found.multiProcessorCount,
          .memory_bytes = found.totalGlobalMem,
          .l2_cache_bytes = static_cast<std::size_t>(found.l2CacheSize)};
}

void synchronize(CudaDevice device) {
  const DeviceGuard guard("cu::synchronize", require_device("cu::synchronize", device));
  check("cu::synchronize", cudaDeviceSynchronize());
}

}  // namespace plait::cu
