#include "cuda/runtime/context_stack.h"

#include <cuda.h>

#include <array>
#include <atomic>

#include "cuda/runtime/loaded_library.h"

namespace plait::detail::gpu {
namespace {

/// Not linked, so that programs start on a machine with no driver.
struct Driver : LoadedLibrary {
  Driver() : LoadedLibrary("libcuda.so.1") {
    find(get_device, "cuDeviceGet");
    find(retain, "cuDevicePrimaryCtxRetain");
    find(push, "cuCtxPushCurrent_v2");
    find(pop, "cuCtxPopCurrent_v2");
  }

  decltype(&cuDeviceGet) get_device = nullptr;
  decltype(&cuDevicePrimaryCtxRetain) retain = nullptr;
  decltype(&cuCtxPushCurrent_v2) push = nullptr;
  decltype(&cuCtxPopCurrent_v2) pop = nullptr;
};

const Driver& driver() {
  static const Driver instance;
  return instance;
}

// The contexts that the runtime uses. Like the runtime, plait keeps them until the process ends.
constinit std::array<std::atomic<CUcontext>, CudaDevice::kMaxIndex + 1> primary_contexts = {};

CUresult push(CudaDevice device) {
  CUcontext context = primary_contexts[device.index()];
  if (context == nullptr) {
    CUdevice handle = 0;
    if (const CUresult error = driver().get_device(&handle, device.index())) return error;
    if (const CUresult error = driver().retain(&context, handle)) return error;
    primary_contexts[device.index()] = context;
  }
  return driver().push(context);
}

}  // namespace

cudaError_t push_context(CudaDevice device) noexcept {
  if (!driver().is_whole()) return cudaErrorInsufficientDriver;
  return static_cast<cudaError_t>(push(device));  // the two number their errors alike
}

void pop_context() noexcept {
  CUcontext popped = nullptr;
  driver().pop(&popped);
}

}  // namespace plait::detail::gpu
