#pragma once

#include <plait/allocator.h>

#include <algorithm>
#include <cstddef>
#include <mutex>

namespace plait::detail {

/// The counts and limits that every caching allocator keeps. Its owner does the locking.
class MemoryLedger {
 public:
  explicit MemoryLedger(std::size_t initial_cache_limit) : cache_limit(initial_cache_limit) {}

  std::size_t limit = CachingAllocator::kNoLimit;
  std::size_t cache_limit;

  AllocatorStats stats() const {
    AllocatorStats stats = stats_;
    stats.cached_bytes = cached();
    return stats;
  }
  std::size_t cached() const { return stats_.reserved_bytes - stats_.allocated_bytes; }

  bool may_reserve(std::size_t bytes) const {
    return bytes <= limit && stats_.reserved_bytes <= limit - bytes;
  }
  bool over_a_limit() const { return cached() > cache_limit || stats_.reserved_bytes > limit; }

  /// Memory came from the system, or went back to it.
  void reserved(std::size_t bytes) {
    stats_.reserved_bytes += bytes;
    ++stats_.system_allocations;
  }
  void released(std::size_t bytes) { stats_.reserved_bytes -= bytes; }

  /// A block went to a caller, or came back.
  void allocated(std::size_t bytes) {
    stats_.allocated_bytes += bytes;
    stats_.peak_allocated_bytes = std::max(stats_.peak_allocated_bytes, stats_.allocated_bytes);
    ++stats_.allocations;
  }
  void freed(std::size_t bytes) { stats_.allocated_bytes -= bytes; }

  /// `memory` names the kind, such as "cpu".
  [[noreturn]] void throw_out_of_memory(const char* memory, std::size_t bytes) const;

 private:
  AllocatorStats stats_;
};

/// The half of a caching allocator that only reads and sets its ledger.
class LedgerAllocator : public CachingAllocator {
 public:
  AllocatorStats stats() const override;
  std::size_t limit() const override { return get(&MemoryLedger::limit); }
  void set_limit(std::size_t bytes) override { set(&MemoryLedger::limit, bytes); }
  std::size_t cache_limit() const override { return get(&MemoryLedger::cache_limit); }
  void set_cache_limit(std::size_t bytes) override { set(&MemoryLedger::cache_limit, bytes); }

 protected:
  explicit LedgerAllocator(std::size_t cache_limit) : ledger_(cache_limit) {}

  /// Releases idle memory while the ledger is over a limit. It is called with the lock held.
  virtual void shrink_to_limits() noexcept = 0;

  mutable std::mutex mutex_;
  MemoryLedger ledger_;

 private:
  std::size_t get(std::size_t MemoryLedger::*limit) const;
  void set(std::size_t MemoryLedger::*limit, std::size_t bytes);
};

}  // namespace plait::detail
