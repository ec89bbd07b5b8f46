// Page-locked host memory, cached like the CPU's. Only tensors know which streams use a block, so
// it is stream_use.cpp that keeps one from coming back here too early.

#include <plait/cu.h>
#include <plait/error.h>

#include <cstring>
#include <memory>

#include "core/src/base/message.h"
#include "core/src/memory/host_block_cache.h"
#include "core/src/tensor/tensor_access.h"
#include "cuda/runtime/fence.h"
#include "cuda/runtime/runtime.h"

namespace plait::detail::gpu {
namespace {

// Locked pages are taken from the whole machine, so idle ones are not kept without bound.
constexpr std::size_t kInitialCacheLimit = std::size_t{1} << 30;

class PinnedAllocator final : public HostBlockCache {
 public:
  PinnedAllocator() : HostBlockCache("pinned", kInitialCacheLimit) {}

  void* allocate(std::size_t bytes, std::size_t alignment, const Stream& stream) override {
    if (runtime_is_gone()) {
      fail(ErrorCode::DeviceUnavailable, "allocate",
           "there is no pinned memory in a forked child or after main; use cpu_allocator()");
    }
    release_finished();
    try {
      return HostBlockCache::allocate(bytes, alignment, stream);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::OutOfMemory) throw;
    }
    wait_and_release_all();
    return HostBlockCache::allocate(bytes, alignment, stream);
  }

  // An idle block is written to, and pinned memory goes with the runtime.
  void deallocate(void* block, std::size_t bytes, std::size_t alignment,
                  const Stream& stream) noexcept override {
    if (!runtime_is_gone()) HostBlockCache::deallocate(block, bytes, alignment, stream);
  }

  AllocatorStats stats() const override {
    release_finished();
    return HostBlockCache::stats();
  }

  void trim() override {
    if (runtime_is_gone()) return;
    wait_and_release_all();
    HostBlockCache::trim();
  }

 private:
  /// Lies just before each block.
  struct Origin {
    void* start;
    int device;  // whose context it belongs to
  };

  static void* origin_of(void* block) { return static_cast<std::byte*>(block) - sizeof(Origin); }

  // cudaHostAlloc documents no alignment, so each block is placed inside a slightly larger one.
  void* acquire(std::size_t bytes, std::size_t alignment, std::size_t /*wanted*/) override {
    const RelaxedCapture relaxed;
    Origin origin = {};
    check("allocate", cudaGetDevice(&origin.device));
    std::size_t space = bytes + alignment;
    const cudaError_t result =
        cudaHostAlloc(&origin.start, sizeof(Origin) + space, cudaHostAllocPortable);
    if (result != cudaErrorMemoryAllocation) check("allocate", result);
    if (!succeeded(result)) return nullptr;
    void* block = static_cast<std::byte*>(origin.start) + sizeof(Origin);
    std::align(alignment, bytes, block, space);
    std::memcpy(origin_of(block), &origin, sizeof(Origin));
    return block;
  }

  void release(void* block, std::size_t /*bytes*/) noexcept override {
    Origin origin = {};
    std::memcpy(&origin, origin_of(block), sizeof(Origin));
    const DeviceGuard guard(CudaDevice(origin.device));
    const RelaxedCapture relaxed;
    succeeded(cudaFreeHost(origin.start));
  }
};

}  // namespace
}  // namespace plait::detail::gpu

namespace plait::cu {

std::shared_ptr<CachingAllocator> pinned_allocator() try {
  detail::gpu::require_device("cu::pinned_allocator", CudaDevice(0));
  static const auto* const instance =
      new std::shared_ptr<CachingAllocator>(std::make_shared<detail::gpu::PinnedAllocator>());
  return *instance;
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("cu::pinned_allocator");
}

bool is_pinned(const Tensor& tensor) {
  detail::TensorAccess::check_strided("cu::is_pinned", tensor);
  if (!tensor.is_cpu() || device_count() == 0) return false;
  const detail::Storage& storage = detail::TensorAccess::storage(tensor);
  if (storage.allocator == pinned_allocator()) return true;
  if (storage.data == nullptr) return false;
  cudaPointerAttributes attributes = {};
  return detail::gpu::succeeded(cudaPointerGetAttributes(&attributes, storage.data)) &&
         attributes.type == cudaMemoryTypeHost;
}

}  // namespace plait::cu
