#include "core/src/memory/host_block_cache.h"

#include <algorithm>
#include <bit>
#include <new>

#include "core/src/base/message.h"
#include "core/src/memory/poison.h"
#include "core/src/memory/storage.h"

namespace plait::detail {
namespace {

constexpr std::size_t kUnit = kStorageAlignment;
constexpr std::size_t kLargestBlock = std::size_t{1} << 60;

// Classes count units as a float with three mantissa bits does: 1, 2, .. 16, 18, .. 32, 36, ..
int size_class_of(std::size_t bytes, std::size_t alignment) {
  const std::size_t last_unit = ((std::max<std::size_t>(bytes, 1) - 1) | (alignment - 1)) / kUnit;
  const int shift = std::max(static_cast<int>(std::bit_width(last_unit)), 4) - 4;
  return 8 * shift + static_cast<int>(last_unit >> shift);
}

std::size_t size_of_class(int size_class) {
  const int shift = std::max(size_class / 8, 1) - 1;
  return (static_cast<std::size_t>(size_class - 8 * shift + 1) << shift) * kUnit;
}

}  // namespace

// The leak checker follows no poisoned pointer, so the links are left readable. They lie away from
// the first element, where stale pointers mostly point.
std::size_t HostBlockCache::offset_of_links(std::size_t size) {
  return std::min(size, 2 * kUnit) - sizeof(Idle);
}

void* HostBlockCache::allocate(std::size_t bytes, std::size_t alignment, const Stream& /*stream*/) {
  // Without the popcnt instruction, std::has_single_bit is a call that shows in a small tensor.
  if (alignment - 1 >= kMaxAlignment || (alignment & (alignment - 1)) != 0) {
    fail(ErrorCode::InvalidArgument, "allocate", "the alignment must be a power of two up to ",
         kMaxAlignment, ", not ", alignment);
  }
  const std::lock_guard lock(mutex_);
  if (bytes > kLargestBlock) ledger_.throw_out_of_memory(memory_, bytes);
  const int size_class = size_class_of(bytes, alignment);
  const std::size_t size = size_of_class(size_class);
  IdleList& list = idle_[size_class];
  void* block = list.newest != nullptr ? take(list, list.newest, size) : reserve(size, bytes);
  ledger_.allocated(size);
  poison(block, size);
  unpoison(block, bytes);
  return block;
}

void HostBlockCache::deallocate(void* block, std::size_t bytes, std::size_t alignment,
                                const Stream& /*stream*/) noexcept {
  const int size_class = size_class_of(bytes, alignment);
  const std::size_t size = size_of_class(size_class);
  const std::lock_guard lock(mutex_);
  ledger_.freed(size);
  if (ledger_.over_a_limit()) [[unlikely]] {
    // The block just freed is the likeliest to be wanted again, so the others go first.
    if (size <= ledger_.cache_limit) shrink_to_limits();
    if (ledger_.over_a_limit()) {
      unpoison(block, size);
      release(block, size);
      ledger_.released(size);
      return;
    }
  }
  poison(block, size);
  void* const links = static_cast<std::byte*>(block) + offset_of_links(size);
  unpoison(links, sizeof(Idle));
  IdleList& list = idle_[size_class];
  Idle* const idle = new (links) Idle{list.newest, nullptr, clock_++};
  (list.newest != nullptr ? list.newest->newer : list.oldest) = idle;
  list.newest = idle;
}

void* HostBlockCache::reserve(std::size_t size, std::size_t requested) {
  // A block is aligned as far as its size allows, so it suits any request of its class.
  const std::size_t alignment = std::min(size & (0 - size), kMaxAlignment);
  evict_while([&] { return !ledger_.may_reserve(size); });
  if (!ledger_.may_reserve(size)) ledger_.throw_out_of_memory(memory_, requested);
  void* block = acquire(size, alignment, requested);
  if (block == nullptr) {
    evict_while([] { return true; });
    block = acquire(size, alignment, requested);
  }
  if (block == nullptr) ledger_.throw_out_of_memory(memory_, requested);
  ledger_.reserved(size);
  return block;
}

void* HostBlockCache::take(IdleList& list, Idle* idle, std::size_t size) noexcept {
  (idle->newer != nullptr ? idle->newer->older : list.newest) = idle->older;
  (idle->older != nullptr ? idle->older->newer : list.oldest) = idle->newer;
  void* block = reinterpret_cast<std::byte*>(idle) - offset_of_links(size);
  unpoison(block, size);
  return block;
}

template <class Predicate>
void HostBlockCache::evict_while(Predicate needed) noexcept {
  const auto idle_since = [](const IdleList& list) {
    return list.oldest != nullptr ? list.oldest->since : UINT64_MAX;
  };
  while (needed()) {
    const auto list = std::ranges::min_element(idle_, {}, idle_since);
    if (list->oldest == nullptr) return;
    const std::size_t size = size_of_class(static_cast<int>(list - idle_.begin()));
    release(take(*list, list->oldest, size), size);
    ledger_.released(size);
  }
}

void HostBlockCache::shrink_to_limits() noexcept {
  evict_while([&] { return ledger_.over_a_limit(); });
}

void HostBlockCache::trim() {
  const std::lock_guard lock(mutex_);
  evict_while([] { return true; });
}

}  // namespace plait::detail
