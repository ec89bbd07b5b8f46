#include "cuda/memory/device_allocator.h"

#include <plait/cu.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <iterator>
#include <string_view>
#include <vector>

#include "core/src/base/message.h"
#include "core/src/base/rounding.h"
#include "cuda/runtime/recording.h"
#include "cuda/runtime/runtime.h"

namespace plait::detail::gpu {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20;
// What cudaMalloc promises, and what every block's size is a multiple of.
constexpr std::size_t kGranule = 256;
// The driver maps memory in pages of this size, so asking for less saves nothing.
constexpr std::size_t kPage = 2 * kMiB;
// A segment of the two lower tiers holds at least two of its largest blocks.
constexpr std::size_t kLargestSmall = kPage / 2;
constexpr std::size_t kLargestMedium = 10 * kMiB;
// While memory lasts, a large block is not cut from a segment more than this many times its size.
constexpr std::size_t kMostPinnedPerByte = 8;
constexpr std::size_t kLargestBlock = std::size_t{1} << 60;

std::size_t segment_size_for(std::size_t size) {
  if (size <= kLargestSmall) return 2 * kLargestSmall;
  return size <= kLargestMedium ? 2 * kLargestMedium
                                : static_cast<std::size_t>(round_up(size, kPage));
}

bool is_in_proportion(std::size_t size, std::size_t segment_size) {
  return segment_size <= std::max(segment_size_for(size), kMostPinnedPerByte * size);
}

bool wants_cache() {
  const char* const setting = std::getenv("PLAIT_CUDA_CACHE");
  return setting == nullptr || std::string_view(setting) != "0";
}

}  // namespace

bool DeviceAllocator::Pool::mark() noexcept {
  if (!is_unmarked) return true;
  const DeviceGuard guard(last_free.device());
  if (is_capturing(cudaStreamLegacy)) return false;
  // A new event takes a moment to pass, even on an idle stream.
  const RelaxedCapture relaxed;
  is_unmarked =
      !succeeded(cudaStreamQuery(cudaStreamLegacy)) && !last_free.advance(cudaStreamLegacy);
  return !is_unmarked;
}

DeviceAllocator::DeviceAllocator(CudaDevice device)
    : LedgerAllocator(kNoLimit),
      device_(device),
      name_(to_string(device)),
      caches_(wants_cache()) {}

DeviceAllocator::Tier DeviceAllocator::tier_of(std::size_t size) {
  return size <= kLargestSmall ? kSmall : size <= kLargestMedium ? kMedium : kLarge;
}

auto DeviceAllocator::unlisted_entry() -> IdleBlocks::node_type {
  IdleBlocks one = {{0, nullptr}};
  return one.extract(one.begin());
}

void* DeviceAllocator::allocate(std::size_t bytes, std::size_t alignment,
                                const Stream& stream) try {
  if (!std::has_single_bit(alignment) || alignment > kGranule) {
    fail(ErrorCode::InvalidArgument, "allocate", "the alignment must be a power of two up to ",
         kGranule, ", not ", alignment);
  }
  const Recording* const recording = Recording::of(stream);
  const Stream& bound = recording != nullptr ? recording->home : bind("allocate", stream, device_);
  const cudaStream_t handle = handle_of(bound);
  const DeviceGuard guard("allocate", device_);
  if (is_capturing(handle)) {
    fail(
        ErrorCode::Unsupported, "allocate",
        "a graph is being captured, and would go on using these ", bytes,
        " bytes after they are freed; make tensors before the capture, or use an Arena or a Graph");
  }
  release_finished();

  std::unique_lock lock(mutex_);
  if (bytes > kLargestBlock) ledger_.throw_out_of_memory(name_.c_str(), bytes);
  const std::size_t size = round_up(std::max<std::size_t>(bytes, 1), caches_ ? kGranule : 1);
  auto found = find_or_reserve(size, handle);
  if (found == blocks_.end()) {
    lock.unlock();
    wait_and_release_all();
    lock.lock();
    found = find_or_reserve(size, handle);
  }
  // Last of all, any gap that this stream has will do.
  for (int tier = 0; caches_ && tier < kTiers && found == blocks_.end(); ++tier) {
    found = best_fit(size, handle, static_cast<Tier>(tier), false);
  }
  if (found == blocks_.end()) ledger_.throw_out_of_memory(name_.c_str(), bytes);

  // CUDA may have given the handle of a destroyed stream, whose work goes on, to a new one.
  if (handle != cudaStreamLegacy) pools_.at(handle).last_free.hold_back(bound);
  void* block = take(found, size);
  mark_in_use(block, bytes, true);
  return block;
} catch (const std::bad_alloc&) {
  throw_heap_exhausted("allocate");
}

auto DeviceAllocator::find_or_reserve(std::size_t size, cudaStream_t stream) -> Blocks::iterator {
  const Tier tier = tier_of(size);
  if (!caches_) return reserve(size, stream, tier);
  auto found = best_fit(size, stream, tier, true);
  if (found == blocks_.end()) found = adopt(size, stream);
  if (found == blocks_.end()) found = reserve(segment_size_for(size), stream, tier);
  if (found != blocks_.end()) return found;
  release_segments_while([] { return true; });
  found = reserve(segment_size_for(size), stream, tier);
  return found != blocks_.end() ? found : reserve(size, stream, tier);
}

auto DeviceAllocator::best_fit(std::size_t size, cudaStream_t stream, Tier tier, bool choosy)
    -> Blocks::iterator {
  const auto pool = pools_.find(stream);
  if (pool == pools_.end()) return blocks_.end();
  const IdleBlocks& idle = pool->second.idle[tier];
  for (auto fit = idle.lower_bound({size, nullptr}); fit != idle.end(); ++fit) {
    const auto block = blocks_.find(fit->second);
    if (!choosy || is_in_proportion(size, block->second.segment_size)) return block;
  }
  return blocks_.end();
}

auto DeviceAllocator::adopt(std::size_t size, cudaStream_t stream) -> Blocks::iterator {
  const Tier tier = tier_of(size);
  for (auto& [owner, pool] : pools_) {
    const IdleBlocks& idle = pool.idle[tier];
    const auto whole = std::find_if(idle.lower_bound({size, nullptr}), idle.end(), [&](auto entry) {
      return entry.first == blocks_.at(entry.second).segment_size;
    });
    if (whole == idle.end()) continue;
    const auto [segment_size, start] = *whole;
    if (owner == stream || !is_in_proportion(size, segment_size) || !pool.mark() ||
        !pool.last_free.is_passed())
      continue;
    const auto block = blocks_.find(start);
    ensure_pool(stream);
    leave_pool(block);
    join_pool(block, stream);
    return block;
  }
  return blocks_.end();
}

auto DeviceAllocator::reserve(std::size_t segment_size, cudaStream_t stream, Tier tier)
    -> Blocks::iterator {
  if (!ledger_.may_reserve(segment_size)) return blocks_.end();
  const RelaxedCapture relaxed;
  void* memory = nullptr;
  const cudaError_t result = cudaMalloc(&memory, segment_size);
  if (result != cudaErrorMemoryAllocation) check("allocate", result);
  if (!succeeded(result)) return blocks_.end();
  auto* start = static_cast<std::byte*>(memory);
  try {
    blocks_.emplace(start, Block{segment_size, start, segment_size, stream, tier});
    ensure_pool(stream);
  } catch (const std::bad_alloc&) {
    blocks_.erase(start);
    succeeded(cudaFree(start));
    throw;
  }
  ledger_.reserved(segment_size);
  mark_in_use(start, segment_size, false);
  const auto whole = blocks_.find(start);
  join_pool(whole, stream);
  return whole;
}

void DeviceAllocator::ensure_pool(cudaStream_t stream) {
  pools_.try_emplace(stream, Pool{Fence(device_)});
}

void DeviceAllocator::join_pool(Blocks::iterator whole, cudaStream_t stream) noexcept {
  whole->second.stream = stream;
  ++pools_.at(stream).segments;
  mark_idle(whole);
}

void DeviceAllocator::leave_pool(Blocks::iterator whole) noexcept {
  mark_taken(whole);
  cudaStream_t stream = whole->second.stream;
  if (--pools_.at(stream).segments == 0) pools_.erase(stream);
}

void DeviceAllocator::mark_idle(Blocks::iterator block) noexcept {
  block->second.idle_since = clock_++;
  block->second.entry.value() = {block->second.size, block->first};
  idle_list(block->second).insert(std::exchange(block->second.entry, {}));
}

void DeviceAllocator::mark_taken(Blocks::iterator block) noexcept {
  block->second.entry = idle_list(block->second).extract({block->second.size, block->first});
}

void* DeviceAllocator::take(Blocks::iterator idle, std::size_t size) {
  auto& [start, block] = *idle;
  if (block.size > size) {
    Block rest = {block.size - size, block.segment, block.segment_size, block.stream, block.tier};
    mark_idle(blocks_.emplace_hint(std::next(idle), start + size, std::move(rest)));
  }
  mark_taken(idle);
  block.size = size;
  ledger_.allocated(size);
  return start;
}

void DeviceAllocator::give_back(Blocks::iterator taken) noexcept {
  ledger_.freed(taken->second.size);
  mark_in_use(taken->first, taken->second.size, false);
  const auto can_merge = [&](Blocks::iterator other) {
    return other->second.is_idle() && other->second.segment == taken->second.segment;
  };
  if (const auto next = std::next(taken); next != blocks_.end() && can_merge(next)) {
    mark_taken(next);
    taken->second.size += next->second.size;
    blocks_.erase(next);
  }
  if (taken != blocks_.begin() && can_merge(std::prev(taken))) {
    const auto previous = std::prev(taken);
    mark_taken(previous);
    previous->second.size += taken->second.size;
    blocks_.erase(std::exchange(taken, previous));
  }
  mark_idle(taken);
  shrink_to_limits();
}

void DeviceAllocator::shrink_to_limits() noexcept {
  release_segments_while([&] { return !caches_ || ledger_.over_a_limit(); });
}

template <class Predicate>
void DeviceAllocator::release_segments_while(Predicate needed) noexcept {
  if (blocks_.empty() || !needed()) return;  // an unused GPU is not given a context
  const DeviceGuard guard(device_);
  const RelaxedCapture relaxed;
  // Oldest first, to within a factor of two, which takes few passes and no memory.
  for (int bits = static_cast<int>(std::bit_width(clock_)); bits-- > 0;) {
    for (auto entry = blocks_.begin(); entry != blocks_.end();) {
      if (!needed()) return;
      const Block& block = entry->second;
      const bool old = (clock_ - block.idle_since) >> bits != 0;
      if (!old || !block.is_idle() || block.size != block.segment_size ||
          !pools_.at(block.stream).mark()) {
        ++entry;
        continue;
      }
      pools_.at(block.stream).last_free.wait();  // cudaFree does not promise to
      succeeded(cudaFree(block.segment));
      ledger_.released(block.size);
      leave_pool(entry);
      entry = blocks_.erase(entry);
    }
  }
}

void DeviceAllocator::deallocate(void* block, std::size_t /*bytes*/, std::size_t /*alignment*/,
                                 const Stream& /*stream*/) noexcept {
  if (runtime_is_gone()) return;
  {
    const std::lock_guard lock(mutex_);
    const auto taken = blocks_.find(static_cast<std::byte*>(block));
    if (taken == blocks_.end()) return;
    const cudaStream_t stream = taken->second.stream;
    Pool& pool = pools_.at(stream);
    pool.is_unmarked = stream == cudaStreamLegacy;
    if (pool.is_unmarked || pool.last_free.advance(stream)) return give_back(taken);
  }
  try {
    std::vector<Fence> fences;
    fences.push_back(Fence::blind(device_));
    release_after(std::move(fences), [this, block] { deallocate_finished(block); });
  } catch (const std::bad_alloc&) {
    if (Fence::blind(device_).wait()) deallocate_finished(block);
  }
}

void DeviceAllocator::deallocate_finished(void* block) noexcept {
  const std::lock_guard lock(mutex_);
  give_back(blocks_.find(static_cast<std::byte*>(block)));
}

void DeviceAllocator::admit(void* block, const Stream& bound) {
  const std::lock_guard lock(mutex_);
  const auto taken = blocks_.find(static_cast<std::byte*>(block));
  if (taken == blocks_.end()) return;
  Pool& pool = pools_.at(taken->second.stream);
  // Failing that, only a wait for the whole GPU is sure.
  if (!pool.mark()) Fence::blind(device_).hold_back(bound);
  pool.last_free.hold_back(bound);
}

AllocatorStats DeviceAllocator::stats() const {
  release_finished();
  return LedgerAllocator::stats();
}

void DeviceAllocator::trim() {
  if (runtime_is_gone()) return;
  wait_and_release_all();
  const std::lock_guard lock(mutex_);
  release_segments_while([] { return true; });
}

const std::shared_ptr<DeviceAllocator>& device_allocator(CudaDevice device) try {
  static const auto* const allocators = [] {
    std::vector<std::shared_ptr<DeviceAllocator>> all(cu::device_count());
    for (int i = 0; i < std::ssize(all); ++i) {
      all[i] = std::make_shared<DeviceAllocator>(CudaDevice(i));
    }
    return new auto(std::move(all));
  }();
  return (*allocators)[device.index()];
} catch (const std::bad_alloc&) {
  throw_heap_exhausted("cu::allocator");
}

}  // namespace plait::detail::gpu

std::shared_ptr<plait::CachingAllocator> plait::cu::allocator(CudaDevice device) {
  return detail::gpu::device_allocator(detail::gpu::require_device("cu::allocator", device));
}
