#pragma once

#include <plait/attributes.h>
#include <plait/device.h>
#include <plait/stream.h>

#include <cstddef>
#include <cstdint>
#include <memory>

namespace plait {

/// Where tensors get their memory. A tensor's storage keeps its allocator alive, and may give its
/// block back from any thread. Functions that later releases add here will have defaults.
class PLAIT_API Allocator {
 public:
  virtual ~Allocator() = default;

  /// Returns `bytes` (never 0) at a multiple of `alignment`, a power of two, for use on `stream`.
  /// Throws, or returns null, when it cannot.
  virtual void* allocate(std::size_t bytes, std::size_t alignment, const Stream& stream) = 0;

  /// Takes back a block, with the arguments that it was allocated with.
  virtual void deallocate(void* block, std::size_t bytes, std::size_t alignment,
                          const Stream& stream) noexcept = 0;

  /// The device whose memory this is.
  virtual Device device() const { return Device::cpu(); }
};

struct AllocatorStats {
  std::size_t allocated_bytes = 0;       ///< in blocks that are in use, rounding included
  std::size_t peak_allocated_bytes = 0;  ///< the most that `allocated_bytes` has been
  std::size_t cached_bytes = 0;          ///< idle, and kept for reuse
  std::size_t reserved_bytes = 0;        ///< held from the system: allocated plus cached
  std::uint64_t allocations = 0;         ///< blocks handed out
  std::uint64_t system_allocations = 0;  ///< times that the cache had nothing suitable
};

/// A thread-safe allocator that keeps freed blocks for reuse. Out of memory, it gives them back and
/// tries again before it throws `ErrorCode::OutOfMemory`. It may gain pure virtual functions, so
/// derive your own from `Allocator`.
class PLAIT_API CachingAllocator : public Allocator {
 public:
  static constexpr std::size_t kNoLimit = SIZE_MAX;

  virtual AllocatorStats stats() const = 0;

  /// The most that `reserved_bytes` may grow to. There is none at first.
  virtual std::size_t limit() const = 0;
  virtual void set_limit(std::size_t bytes) = 0;

  /// The most that stays cached; blocks beyond it go back to the system.
  virtual std::size_t cache_limit() const = 0;
  virtual void set_cache_limit(std::size_t bytes) = 0;

  /// Gives every idle block back to the system.
  virtual void trim() = 0;
};

/// The allocator of CPU tensors: 64-byte aligned, with large blocks on huge pages. Its cache limit
/// starts at 1 GiB.
PLAIT_API std::shared_ptr<CachingAllocator> cpu_allocator();

}  // namespace plait
