#pragma once

#include <plait/allocator.h>
#include <plait/detail/storage_ref.h>
#include <plait/stream.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace plait::detail {

/// What every block is asked to be aligned to: a cache line.
inline constexpr std::size_t kStorageAlignment = 64;

/// The memory that views share: a block from `allocator`, or foreign memory kept by `owner`.
struct Storage : StorageHeader {
  // Not an aggregate, which g++ would clear with `rep stos`: that shows in a small tensor's cost.
  explicit Storage(const StorageHeader& header) : StorageHeader(header) {}

  std::shared_ptr<Allocator> allocator = {};
  Stream stream = {};  // the one that the block was allocated for
  std::shared_ptr<const void> owner = {};
  std::vector<Stream> other_streams = {};  // on which it has been used; the CUDA backend adds them
};

/// `device` is resolved. A null `allocator` means the device's default.
StorageRef allocate_storage(const char* operation, std::int64_t nbytes, Device device,
                            const std::shared_ptr<Allocator>& allocator, const Stream& stream);

StorageRef wrap_storage(std::byte* data, std::int64_t nbytes, Device device,
                        std::shared_ptr<const void> owner);

}  // namespace plait::detail
