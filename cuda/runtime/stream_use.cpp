#include "cuda/runtime/stream_use.h"

#include <plait/cu.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "core/src/base/message.h"
#include "core/src/tensor/tensor_access.h"
#include "cuda/memory/device_allocator.h"
#include "cuda/runtime/fence.h"
#include "cuda/runtime/recording.h"
#include "cuda/runtime/runtime.h"

namespace plait::detail::gpu {
namespace {

// Guards `other_streams` of every storage. It is held for a short search.
constinit std::mutex uses_mutex;

// An allocator is told the storage's own stream when it gets the block back, and looks after that.
// An owner is told nothing.
bool is_implied(const Storage& storage, const Stream& bound) {
  return !storage.owner && storage.device == device_of(bound) &&
         storage.stream.handle() == bound.handle();
}

const Stream& own_stream(const Storage& storage) {
  return storage.stream.device() ? storage.stream : default_stream(cuda_device(storage.device));
}

/// Returns whether the block was left to be released later; if not, its work has finished. If it
/// throws, for lack of memory, it has changed nothing.
bool defer_or_wait(const Storage& storage) {
  std::vector<Fence> fences(storage.other_streams.begin(), storage.other_streams.end());
  void* block = storage.data;
  if (storage.device.is_cuda()) {
    DeviceAllocator* own = device_allocator(cuda_device(storage.device)).get();
    if (own == storage.allocator.get()) {
      fences.emplace_back(own_stream(storage));
      release_after(std::move(fences), [=] { own->deallocate_finished(block); });
      return true;
    }
  }
  // Other owners expect their memory back when the tensor goes, so the host waits, if it can.
  if (storage.allocator != cu::pinned_allocator() &&
      std::ranges::none_of(fences, &Fence::is_blind)) {
    for (const Fence& fence : fences) fence.wait();
    return false;
  }
  release_after(std::move(fences),
                [block, bytes = static_cast<std::size_t>(storage.nbytes), stream = storage.stream,
                 owner = storage.owner, allocator = storage.allocator] {
                  if (allocator) allocator->deallocate(block, bytes, kStorageAlignment, stream);
                });
  return true;
}

}  // namespace

void record_use(const Tensor& tensor, const Stream& bound) try {
  Storage& storage = TensorAccess::storage(tensor);
  if (Recording* const recording = Recording::of(bound)) {
    recording->tensors.push_back(tensor);
    // One that was made in the capture was allocated for the home stream.
    if (storage.stream == bound) storage.stream = recording->home;
    return record_use(tensor, recording->home);
  }
  if (storage.data == nullptr || is_implied(storage, bound)) return;
  const std::lock_guard lock(uses_mutex);
  if (std::ranges::count(storage.other_streams, bound) != 0) return;
  if (storage.device.is_cuda()) {
    device_allocator(cuda_device(storage.device))->admit(storage.data, bound);
  }
  storage.other_streams.push_back(bound);
} catch (const std::bad_alloc&) {
  throw_heap_exhausted("cu::record_stream");
}

void wait_for_uses(const Tensor& tensor, const Stream& bound) {
  // A per-thread stream may have been another thread's; the default stream waits for those of all.
  const auto wait_for = [&](const Stream& used) {
    bound.wait(used.handle() == cudaStreamPerThread ? default_stream(device_of(used)) : used);
  };
  const Storage& storage = TensorAccess::storage(tensor);
  wait_for(own_stream(storage));
  const std::lock_guard lock(uses_mutex);
  std::ranges::for_each(storage.other_streams, wait_for);
}

void retire(Storage& storage) noexcept {
  if (runtime_is_gone() || (!storage.allocator && !storage.owner)) return;
  try {
    if (!defer_or_wait(storage)) return;
    storage.allocator = nullptr;
    storage.owner = nullptr;
  } catch (const std::exception&) {
    const auto wait_for = [](const Stream& used) { return Fence(used).wait(); };
    if (std::ranges::all_of(storage.other_streams, wait_for)) return;
    // With no heap, and in a capture, the memory can be neither awaited nor listed: it is lost.
    std::construct_at(&storage.allocator);
    std::construct_at(&storage.owner);
  }
}

}  // namespace plait::detail::gpu

void plait::cu::record_stream(const Tensor& tensor, const Stream& stream) {
  using namespace detail::gpu;
  detail::TensorAccess::check_strided("cu::record_stream", tensor);
  if (stream.device()) return record_use(tensor, stream);
  const Device device = tensor.is_cuda() ? tensor.device() : Device::cuda();
  record_use(tensor, default_stream(require_device("cu::record_stream", device)));
}
