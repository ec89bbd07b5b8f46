#include "core/src/memory/storage.h"

#include <new>
#include <utility>

#include "core/src/backend/backend.h"
#include "core/src/base/message.h"

namespace plait::detail {

StorageRef allocate_storage(const char* operation, std::int64_t nbytes, Device device,
                            const std::shared_ptr<Allocator>& allocator, const Stream& stream) try {
  if (allocator && resolve_device(operation, allocator->device()) != device) {
    fail(ErrorCode::InvalidArgument, operation, "the allocator serves ", allocator->device(),
         ", but the tensor is to be on ", device);
  }
  auto* storage = new Storage({nullptr, 0, device});
  StorageRef reference(storage);
  if (allocator || !device.is_cpu()) {
    storage->allocator = allocator ? allocator : CudaBackend::default_allocator(device);
  } else {
    // It is never destroyed, and asking for it each time is a tenth of a small tensor's cost.
    static Allocator* const host = CpuBackend::default_allocator(device).get();
    storage->allocator = {std::shared_ptr<void>(), host};
  }
  if (!device.is_cpu()) storage->stream = stream;
  if (nbytes == 0) return reference;

  void* block = nullptr;
  try {
    block = storage->allocator->allocate(static_cast<std::size_t>(nbytes), kStorageAlignment,
                                         storage->stream);
  } catch (const std::bad_alloc&) {
    block = nullptr;  // reported below, as a null result is
  }
  if (block == nullptr) {
    fail(ErrorCode::OutOfMemory, operation, "the allocator has no room for ", nbytes, " bytes");
  }
  storage->data = static_cast<std::byte*>(block);
  storage->nbytes = nbytes;
  // Less than was asked for only costs speed, down to what the widest element needs.
  if (reinterpret_cast<std::uintptr_t>(block) % alignof(double) != 0) {
    fail(ErrorCode::InvalidArgument, operation, "the allocator ignored the alignment of ",
         kStorageAlignment, " bytes");
  }
  return reference;
} catch (const std::bad_alloc&) {
  throw_heap_exhausted(operation);
}

StorageRef wrap_storage(std::byte* data, std::int64_t nbytes, Device device,
                        std::shared_ptr<const void> owner) try {
  auto* storage = new Storage({data, nbytes, device});
  storage->owner = std::move(owner);
  return StorageRef(storage);
} catch (const std::bad_alloc&) {
  throw_heap_exhausted("from_blob");
}

void destroy(StorageHeader* header) noexcept {
  auto* storage = static_cast<Storage*>(header);
  if (!storage->other_streams.empty()) CudaBackend::retire(*storage);
  if (storage->allocator && storage->data != nullptr) {
    storage->allocator->deallocate(storage->data, static_cast<std::size_t>(storage->nbytes),
                                   kStorageAlignment, storage->stream);
  }
  delete storage;
}

}  // namespace plait::detail
