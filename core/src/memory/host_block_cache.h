#pragma once

#include <plait/allocator.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include "core/src/memory/memory_ledger.h"

namespace plait::detail {

/// A caching allocator of memory that the host can write; a subclass says where it comes from.
///
/// Sizes are rounded up to one of eight steps between powers of two, so at most an eighth is
/// wasted. Each size has a list of idle blocks, linked through the blocks themselves, so that
/// freeing never allocates. Blocks are not split or merged. The one that has been idle longest is
/// the first to go back to the system.
class HostBlockCache : public LedgerAllocator {
 public:
  /// Alignments above this are refused.
  static constexpr std::size_t kMaxAlignment = 4096;

  void* allocate(std::size_t bytes, std::size_t alignment, const Stream& stream) override;
  void deallocate(void* block, std::size_t bytes, std::size_t alignment,
                  const Stream& stream) noexcept override;
  void trim() override;

  /// For `pthread_atfork`: a child must not inherit the lock from a thread that it does not have.
  std::mutex& mutex() { return mutex_; }

 protected:
  /// `memory` names the kind in messages.
  HostBlockCache(const char* memory, std::size_t cache_limit)
      : LedgerAllocator(cache_limit), memory_(memory) {}

  /// Returns null when the system has none. Its first user has `wanted` of the bytes. Both are
  /// called with the lock held.
  virtual void* acquire(std::size_t bytes, std::size_t alignment, std::size_t wanted) = 0;
  virtual void release(void* block, std::size_t bytes) noexcept = 0;

 private:
  static constexpr int kSizeClasses = 8 * 56;

  /// Lies inside an idle block.
  struct Idle {
    Idle* older;
    Idle* newer;
    std::uint64_t since;
  };
  struct IdleList {
    Idle* newest;
    Idle* oldest;
  };

  static std::size_t offset_of_links(std::size_t size);
  void shrink_to_limits() noexcept final;
  void* reserve(std::size_t size, std::size_t requested);
  static void* take(IdleList& list, Idle* idle, std::size_t size) noexcept;
  /// Releases idle blocks, oldest first, while `needed()`.
  template <class Predicate>
  void evict_while(Predicate needed) noexcept;

  const char* memory_;
  std::array<IdleList, kSizeClasses> idle_ = {};
  std::uint64_t clock_ = 0;  // counts frees
};

}  // namespace plait::detail
