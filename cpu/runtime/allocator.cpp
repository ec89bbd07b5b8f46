#include <plait/allocator.h>
#include <pthread.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "core/src/memory/host_block_cache.h"

namespace plait {
namespace {

constexpr std::size_t kHugePage = 2 << 20;
constexpr std::size_t kDefaultCacheLimit = 1 << 30;

/// Maps one huge page too many and cuts off both ends, since `mmap` takes no alignment.
void* map_huge(std::size_t bytes) {
  void* mapping =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const std::size_t lead = (0 - reinterpret_cast<std::uintptr_t>(mapping)) % kHugePage;
  std::byte* block = static_cast<std::byte*>(mapping) + lead;
  if (lead > 0) munmap(mapping, lead);
  munmap(block + bytes, kHugePage - lead);
#ifdef MADV_HUGEPAGE
  madvise(block, bytes, MADV_HUGEPAGE);
#endif
  return block;
}

class CpuAllocator final : public detail::HostBlockCache {
 public:
  CpuAllocator() : HostBlockCache("cpu", kDefaultCacheLimit) {}

  void trim() override {
    HostBlockCache::trim();
#ifdef __GLIBC__
    malloc_trim(0);  // or the small blocks would only move to malloc's own cache
#endif
  }

 private:
  void* acquire(std::size_t bytes, std::size_t alignment) override {
    return bytes >= kHugePage ? map_huge(bytes) : std::aligned_alloc(alignment, bytes);
  }

  void release(void* block, std::size_t bytes) noexcept override {
    if (bytes >= kHugePage) {
      munmap(block, bytes);
    } else {
      std::free(block);
    }
  }
};

// Never destroyed, so that static tensors can outlive `main`.
CpuAllocator& allocator() {
  static CpuAllocator* const instance = [] {
    const auto unlock = [] { allocator().mutex().unlock(); };
    auto* created = new CpuAllocator;
    pthread_atfork([] { allocator().mutex().lock(); }, unlock, unlock);
    return created;
  }();
  return *instance;
}
// A child forked while another thread made it would wait for that thread for ever.
[[maybe_unused]] const CpuAllocator& made_before_any_fork = allocator();

}  // namespace

std::shared_ptr<CachingAllocator> cpu_allocator() {
  // It owns nothing, so its copies count no references.
  return {std::shared_ptr<void>(), &allocator()};
}

}  // namespace plait
