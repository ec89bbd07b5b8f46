#include <plait/allocator.h>
#include <plait/error.h>
#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "core/src/memory/host_block_cache.h"
#include "core/src/memory/poison.h"
#include "core/src/memory/storage.h"
#include "cpu/runtime/scratch.h"

namespace plait {
namespace {

constexpr std::size_t kHugePage = 2 << 20;
constexpr std::size_t kDefaultCacheLimit = 1 << 30;
// Enough for the tiles of a few hundred threads.
constexpr std::size_t kScratchCacheLimit = 64 << 20;
constexpr std::size_t kMinScratch = 512 << 10;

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
  explicit CpuAllocator(std::size_t cache_limit, CpuAllocator* trimmed_with_it = nullptr)
      : HostBlockCache("cpu", cache_limit), companion_(trimmed_with_it) {}

  void trim() override {
    if (companion_ != nullptr) companion_->HostBlockCache::trim();
    HostBlockCache::trim();
#ifdef __GLIBC__
    malloc_trim(0);  // or the small blocks would only move to malloc's own cache
#endif
  }

 private:
  void* acquire(std::size_t bytes, std::size_t alignment) override {
    void* block = bytes >= kHugePage ? map_huge(bytes) : std::aligned_alloc(alignment, bytes);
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
  CpuAllocator scratch{kScratchCacheLimit};
  CpuAllocator tensors{kDefaultCacheLimit, &scratch};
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

// Sizes are rounded up coarsely, so that one block serves copies of all shapes.
cpu::Scratch::Scratch(std::int64_t bytes)
    : bytes_(std::bit_ceil(std::max(static_cast<std::size_t>(bytes), kMinScratch))) {
  const auto allocate = [&] {
    return allocators().scratch.allocate(bytes_, detail::kStorageAlignment, {});
  };
  try {
    data_ = allocate();
  } catch (const Error&) {
    allocators().tensors.trim();
    data_ = allocate();
  }
  detail::poison(data() + bytes, bytes_ - static_cast<std::size_t>(bytes));
}

cpu::Scratch::~Scratch() {
  allocators().scratch.deallocate(data_, bytes_, detail::kStorageAlignment, {});
}

}  // namespace plait
