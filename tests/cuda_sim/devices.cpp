// Devices, contexts, errors and the controls that tests use.
#include <cublas_v2.h>
#include <cuda.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <utility>

#include "tests/cuda_sim/machine.h"

struct CUctx_st {
  int device;
};

namespace cuda_sim {
namespace {

constexpr int kNoContext = -1;
constexpr int kDeepestPush = 8;
constexpr int kMultiprocessors = 2;

// The thread's stack of contexts, each given as its device.
thread_local int contexts[kDeepestPush + 1] = {kNoContext};
thread_local int pushes = 0;
thread_local int runtime_depth = 0;
bool has_shut_down = false;
thread_local cudaError_t last_error = cudaSuccess;

Order order_from_environment() {
  const char* variable = std::getenv("PLAIT_SIM_ORDER");
  const std::string_view name = variable != nullptr ? variable : "oldest";
  if (name == "oldest") return Order::OldestFirst;
  if (name == "newest") return Order::NewestFirst;
  if (name == "eager") return Order::Eager;
  fail("PLAIT_SIM_ORDER must be oldest, newest or eager");
}

bool exists(int device) { return device >= 0 && device < kDeviceCount; }

template <class T>
T replace(T& setting, T value) {
  const std::lock_guard lock(machine().mutex);
  return std::exchange(setting, value);
}

void start_context(int device) {
  const std::lock_guard lock(machine().mutex);
  if (has_shut_down) fail("a CUDA call after the runtime has shut down");
  machine().counters.contexts |= 1U << device;
}

}  // namespace

void shut_down() {
  has_shut_down = true;
  hide_pinned_memory();
}

InsideRuntime::InsideRuntime() { ++runtime_depth; }
InsideRuntime::~InsideRuntime() { --runtime_depth; }
bool InsideRuntime::holds() { return runtime_depth > 0; }

void fail(const char* mistake) {
  std::fprintf(stderr, "cuda-sim: %s\n", mistake);
  std::abort();
}

Machine& machine() {
  // Never destroyed, so that it can report the calls that come after its shutdown.
  static auto* const instance = [] {
    const InsideRuntime inside;
    std::atexit(shut_down);
    auto* made = new Machine;
    made->order = order_from_environment();
    return made;
  }();
  return *instance;
}

int current_device() { return std::max(contexts[pushes], 0); }

void require_context() { start_context(contexts[pushes] = current_device()); }

bool hook_fails_allocation() {
  return machine().allocation_hook != nullptr && machine().allocation_hook();
}

void* find_function(const char* name) {
  // The header has a second overload of it, for old code.
  cublasStatus_t (*gemm)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                         const void*, const void*, cudaDataType, int, long long, const void*,
                         cudaDataType, int, long long, const void*, void*, cudaDataType, int,
                         long long, int, cublasComputeType_t, cublasGemmAlgo_t) =
      cublasGemmStridedBatchedEx;
  const std::pair<std::string_view, void*> functions[] = {
      {"cuDeviceGet", reinterpret_cast<void*>(cuDeviceGet)},
      {"cuDevicePrimaryCtxRetain", reinterpret_cast<void*>(cuDevicePrimaryCtxRetain)},
      {"cuCtxPushCurrent_v2", reinterpret_cast<void*>(cuCtxPushCurrent_v2)},
      {"cuCtxPopCurrent_v2", reinterpret_cast<void*>(cuCtxPopCurrent_v2)},
      {"cublasCreate_v2", reinterpret_cast<void*>(cublasCreate_v2)},
      {"cublasSetMathMode", reinterpret_cast<void*>(cublasSetMathMode)},
      {"cublasSetStream_v2", reinterpret_cast<void*>(cublasSetStream_v2)},
      {"cublasGemmStridedBatchedEx", reinterpret_cast<void*>(gemm)}};
  for (const auto& [known, address] : functions) {
    if (known == name) return address;
  }
  fail("a function of the driver or of cuBLAS is not simulated");
}

cudaError_t remember(cudaError_t error) {
  if (error != cudaSuccess) last_error = error;
  return error;
}

Order set_order(Order order) { return replace(machine().order, order); }
void fail_allocations(int count) { replace(machine().failing_allocations, count); }
void set_allocation_hook(bool (*fails)()) { replace(machine().allocation_hook, fails); }
void fail_next_launch(cudaError_t error) { replace(machine().next_launch_error, error); }
void set_permanent_error(cudaError_t error) { replace(machine().permanent_error, error); }

Counters counters() {
  const std::lock_guard lock(machine().mutex);
  return machine().counters;
}

}  // namespace cuda_sim

using namespace cuda_sim;

cudaError_t cudaGetDeviceCount(int* count) {
  machine();
  *count = kDeviceCount;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device();
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (!exists(device)) return remember(cudaErrorInvalidDevice);
  start_context(contexts[pushes] = device);
  return cudaSuccess;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return exists(ordinal) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* pctx, CUdevice dev) {
  static CUctx_st primary[kDeviceCount] = {{0}, {1}};
  if (hook_fails_allocation()) return CUDA_ERROR_OUT_OF_MEMORY;
  start_context(dev);
  *pctx = &primary[dev];
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext ctx) {
  if (pushes == kDeepestPush) fail("contexts are pushed and not popped");
  start_context(contexts[++pushes] = ctx->device);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext* /*pctx*/) {
  if (pushes-- == 0) fail("a context is popped that was not pushed");
  return CUDA_SUCCESS;
}

/// The second GPU stands for one from before Ampere.
static int major_of(int device) { return device == 1 ? 7 : 9; }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  if (!exists(device)) return remember(cudaErrorInvalidDevice);
  *prop = {};
  std::snprintf(prop->name, sizeof(prop->name), "Simulated GPU");
  prop->major = major_of(device);
  prop->totalGlobalMem = kDeviceBytes;
  prop->multiProcessorCount = kMultiprocessors;
  prop->l2CacheSize = 64 << 10;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  if (!exists(device)) return remember(cudaErrorInvalidDevice);
  switch (attr) {
    case cudaDevAttrMultiProcessorCount:
      *value = kMultiprocessors;
      break;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
      *value = kMostSharedBytes;
      break;
    case cudaDevAttrComputeCapabilityMajor:
      *value = major_of(device);
      break;
    default:
      fail("this attribute of a device is not simulated");
  }
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  *driverVersion = 13020;
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorName(cudaError_t error) {
  switch (error) {
    case cudaSuccess:
      return "cudaSuccess";
    case cudaErrorMemoryAllocation:
      return "cudaErrorMemoryAllocation";
    case cudaErrorIllegalAddress:
      return "cudaErrorIllegalAddress";
    case cudaErrorNoKernelImageForDevice:
      return "cudaErrorNoKernelImageForDevice";
    default:
      thread_local char name[32];
      std::snprintf(name, sizeof(name), "cudaError %d", static_cast<int>(error));
      return name;
  }
}

const char* cudaGetErrorString(cudaError_t) { return "simulated error"; }
