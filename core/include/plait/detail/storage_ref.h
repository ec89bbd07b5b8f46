#pragma once

#include <plait/attributes.h>
#include <plait/device.h>

#include <cstddef>
#include <cstdint>
#include <utility>

namespace plait::detail {

/// The part of a tensor's storage that inline code needs.
struct StorageHeader {
  std::byte* data;
  std::int64_t nbytes;
  Device device;
  std::int64_t references = 1;
};

PLAIT_API void destroy(StorageHeader* storage) noexcept;

/// A counted reference to storage. Unlike `std::shared_ptr` it is one word, and dropping the only
/// reference takes no atomic write, which shows in the cost of a small tensor.
class StorageRef {
 public:
  StorageRef() noexcept = default;
  /// Takes over the reference that new storage starts with.
  explicit StorageRef(StorageHeader* storage) noexcept : storage_(storage) {}

  StorageRef(const StorageRef& other) noexcept : storage_(other.storage_) {
    if (storage_ != nullptr) __atomic_fetch_add(&storage_->references, 1, __ATOMIC_RELAXED);
  }
  StorageRef(StorageRef&& other) noexcept : storage_(std::exchange(other.storage_, nullptr)) {}
  StorageRef& operator=(StorageRef other) noexcept {
    std::swap(storage_, other.storage_);
    return *this;
  }
  ~StorageRef() {
    if (storage_ == nullptr) return;
    if (__atomic_load_n(&storage_->references, __ATOMIC_ACQUIRE) == 1 ||
        __atomic_sub_fetch(&storage_->references, 1, __ATOMIC_ACQ_REL) == 0) {
      destroy(storage_);
    }
  }

  StorageHeader* get() const noexcept { return storage_; }

 private:
  StorageHeader* storage_ = nullptr;
};

}  // namespace plait::detail
