#include <plait/allocator.h>
#include <pthread.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "core/src/memory/host_block_cache.h"
#include "core/src/memory/scratch.h"

namespace plait {
namespace {

constexpr std::size_t kHugePage = 2 << 20;
constexpr std::size_t kDefaultCacheLimit = 1 << 30;

/// Maps one huge page too many and cuts off both ends, since `mmap` takes no alignment. Past the
/// last huge page that `wanted` fills the pages stay small, so that what is unused is not resident.
void* map_huge(std::size_t bytes, [[maybe_unused]] std::size_t wanted) {
  void* mapping =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const std::size_t lead = (0 - reinterpret_cast<std::uintptr_t>(mapping)) % kHugePage;
  std::byte* block = static_cast<std::byte*>(mapping) + lead;
  if (lead > 0) munmap(mapping, lead);
  munmap(block + bytes, kHugePage - lead);
#ifdef MADV_HUGEPAGE
  madvise(block, wanted / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return block;
}

class CpuAllocator final : public detail::HostBlockCache {
 public:
  explicit CpuAllocator(CpuAllocator* trimmed_with_it = nullptr)
      : HostBlockCache("cpu", kDefaultCacheLimit), companion_(trimmed_with_it) {}

  AllocatorStats stats() const override {
    AllocatorStats all = HostBlockCache::stats();
    if (companion_ != nullptr) {
      all.system_allocations += companion_->HostBlockCache::stats().system_allocations;
    }
    return all;
  }

  void trim() override {
    if (companion_ != nullptr) companion_->HostBlockCache::trim();
    HostBlockCache::trim();
#ifdef __GLIBC__
    malloc_trim(0);  // or the small blocks would only move to malloc's own cache
#endif
  }

 private:
  void* acquire(std::size_t bytes, std::size_t alignment, std::size_t wanted) override {
    void* block =
        bytes >= kHugePage ? map_huge(bytes, wanted) : std::aligned_alloc(alignment, bytes);
    if (block == nullptr && companion_ != nullptr) companion_->HostBlockCache::trim();
    return block;
  }

  void release(void* block, std::size_t bytes) noexcept override {
    if (bytes >= kHugePage) {
      munmap(block, bytes);
    } else {
      std::free(block);
    }
  }

  CpuAllocator* companion_;
};

struct Allocators {
  CpuAllocator scratch;
  CpuAllocator tensors{&scratch};
};

// Never destroyed, so that static tensors can outlive `main`.
Allocators& allocators() {
  static Allocators* const instance = [] {
    auto* created = new Allocators;
    const auto lock = [] {
      allocators().tensors.mutex().lock();
      allocators().scratch.mutex().lock();
    };
    const auto unlock = [] {
      allocators().scratch.mutex().unlock();
      allocators().tensors.mutex().unlock();
    };
    pthread_atfork(lock, unlock, unlock);
    return created;
  }();
  return *instance;
}
// A child forked while another thread made them would wait for that thread for ever.
[[maybe_unused]] const Allocators& made_before_any_fork = allocators();

}  // namespace

std::shared_ptr<CachingAllocator> cpu_allocator() {
  // It owns nothing, so its copies count no references.
  return {std::shared_ptr<void>(), &allocators().tensors};
}

Allocator& detail::scratch_allocator() { return allocators().scratch; }

}  // namespace plait
