#pragma once

#include <plait/allocator.h>

#include <array>
#include <cstddef>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "core/src/memory/memory_ledger.h"
#include "cuda/runtime/fence.h"

namespace plait::detail::gpu {

/// Cuts blocks from segments of one GPU's memory, and merges them again when they are freed.
///
/// Each segment belongs to one stream's pool. A freed block can serve that stream again at once,
/// since new work queues behind the old; a segment moves to another pool when it is wholly idle and
/// its work has finished.
class DeviceAllocator final : public LedgerAllocator {
 public:
  explicit DeviceAllocator(CudaDevice device);

  void* allocate(std::size_t bytes, std::size_t alignment, const Stream& stream) override;
  void deallocate(void* block, std::size_t bytes, std::size_t alignment,
                  const Stream& stream) noexcept override;
  Device device() const override { return device_; }

  AllocatorStats stats() const override;
  void trim() override;

  /// Takes back a block that no enqueued work uses.
  void deallocate_finished(void* block) noexcept;
  /// Call before `block` is first used on a stream that it was not allocated for: work on its
  /// previous contents may still be queued. Does nothing if the block is not from here.
  void admit(void* block, const Stream& bound);

 private:
  /// Blocks of very different sizes never share a segment, so that a few small ones that live long
  /// cannot keep a large segment from being released.
  enum Tier { kSmall, kMedium, kLarge, kTiers };

  using IdleBlocks = std::set<std::pair<std::size_t, std::byte*>>;  // by size, then address

  struct Pool {
    /// Where its stream stood when a block was last freed. The default stream is never destroyed,
    /// so there the mark is left until something needs it.
    Fence last_free;
    bool is_unmarked = false;
    std::array<IdleBlocks, kTiers> idle = {};
    int segments = 0;

    /// False if `last_free` cannot be brought up to date, as during a capture.
    bool mark() noexcept;
  };

  struct Block {
    std::size_t size;
    std::byte* segment;
    std::size_t segment_size;
    cudaStream_t stream;  // names its pool
    Tier tier;
    /// Its place among the idle blocks, kept while it is in use, so that freeing takes no memory.
    IdleBlocks::node_type entry = unlisted_entry();
    std::uint64_t idle_since = 0;

    bool is_idle() const { return entry.empty(); }
  };

  using Blocks = std::map<std::byte*, Block>;

  static Tier tier_of(std::size_t size);
  static IdleBlocks::node_type unlisted_entry();

  // All of these need the lock. Those that find an idle block return `blocks_.end()` for none.
  // Those that are not noexcept have lost nothing if they throw.
  Blocks::iterator find_or_reserve(std::size_t size, cudaStream_t stream);
  Blocks::iterator best_fit(std::size_t size, cudaStream_t stream, Tier tier, bool choosy);
  Blocks::iterator adopt(std::size_t size, cudaStream_t stream);
  Blocks::iterator reserve(std::size_t segment_size, cudaStream_t stream, Tier tier);
  void ensure_pool(cudaStream_t stream);
  void join_pool(Blocks::iterator whole, cudaStream_t stream) noexcept;
  void leave_pool(Blocks::iterator whole) noexcept;
  void* take(Blocks::iterator idle, std::size_t size);
  void give_back(Blocks::iterator taken) noexcept;
  void mark_idle(Blocks::iterator block) noexcept;
  void mark_taken(Blocks::iterator block) noexcept;
  void shrink_to_limits() noexcept override;
  template <class Predicate>
  void release_segments_while(Predicate needed) noexcept;
  IdleBlocks& idle_list(const Block& block) { return pools_.at(block.stream).idle[block.tier]; }

  const CudaDevice device_;
  const std::string name_;
  /// Without it each block is a `cudaMalloc` of its exact size, whose overruns memcheck can see.
  const bool caches_;
  Blocks blocks_;
  std::uint64_t clock_ = 0;  // counts the blocks that have become idle
  std::map<cudaStream_t, Pool> pools_;
};

/// `device` must exist.
const std::shared_ptr<DeviceAllocator>& device_allocator(CudaDevice device);

}  // namespace plait::detail::gpu
