#include <plait/plait.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <random>

#include "core/src/memory/poison.h"
#include "tests/support/expect_error.h"
#include "tests/support/fault_sweep.h"
#include "tests/support/heap_counter.h"

namespace plait::test {
namespace {

constexpr std::size_t kMiB = 1 << 20;

Tensor bytes(std::size_t count, const std::shared_ptr<Allocator>& allocator = nullptr) {
  return empty({count}, {.dtype = kUInt8, .allocator = allocator});
}

class CpuAllocator : public ::testing::Test {
 protected:
  CpuAllocator() { allocator->trim(); }
  ~CpuAllocator() override {
    allocator->set_limit(CachingAllocator::kNoLimit);
    allocator->set_cache_limit(usual_cache_limit);
  }

  const std::shared_ptr<CachingAllocator> allocator = cpu_allocator();
  const std::size_t usual_cache_limit = allocator->cache_limit();
  const std::size_t in_use = allocator->stats().allocated_bytes;
};

TEST_F(CpuAllocator, AlignsAndWastesAtMostAnEighth) {
  for (std::size_t size = 1; size < 40 * kMiB; size = size * 5 / 4 + 1) {
    const Tensor x = bytes(size);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(x.data_ptr()) % (size < 2 * kMiB ? 64 : 2 * kMiB),
              0U);
    const std::size_t taken = allocator->stats().allocated_bytes - in_use;
    EXPECT_TRUE(taken >= size && taken <= size + size / 8 + 64) << size << " took " << taken;
  }
  void* page = allocator->allocate(100, 4096, {});
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(page) % 4096, 0U);
  allocator->deallocate(page, 100, 4096, {});
  EXPECT_ERROR(InvalidArgument, "power of two", allocator->allocate(1, 48, {}));
}

TEST_F(CpuAllocator, ReusesBlocksUntilTrimUnmapsThem) {
  void* block = bytes(4 * kMiB).mutable_data_ptr();
  const AllocatorStats before = allocator->stats();
  EXPECT_EQ(before.cached_bytes, 4 * kMiB);
  EXPECT_EQ(bytes(4 * kMiB - 100).data_ptr(), block);
  EXPECT_EQ(allocator->stats().system_allocations, before.system_allocations);
  EXPECT_EQ(allocator->stats().allocations, before.allocations + 1);
  EXPECT_EQ(msync(block, 4 * kMiB, MS_ASYNC), 0);
  allocator->trim();
  EXPECT_EQ(allocator->stats().reserved_bytes, in_use);
  EXPECT_EQ(msync(block, 4 * kMiB, MS_ASYNC), -1);
}

TEST_F(CpuAllocator, AtItsLimitGivesUpTheCacheBeforeItThrows) {
  allocator->set_limit(in_use + 10 * kMiB);
  bytes(6 * kMiB);
  const Tensor kept = bytes(8 * kMiB);
  EXPECT_EQ(allocator->stats().cached_bytes, 0U);
  EXPECT_ERROR(OutOfMemory, "raise the limit", bytes(3 * kMiB));
  EXPECT_EQ(bytes(kMiB).nbytes(), kMiB);
}

TEST_F(CpuAllocator, CacheStaysWithinItsLimit) {
  allocator->set_cache_limit(3 * kMiB);
  std::mt19937 random(41);
  std::vector<Tensor> live(16);
  for (int i = 0; i < 3000; ++i) {
    live[random() % live.size()] = bytes(random() % (4 * kMiB) >> (random() % 16));
    ASSERT_LE(allocator->stats().cached_bytes, 3 * kMiB);
  }
  live.clear();
  EXPECT_EQ(allocator->stats().allocated_bytes, in_use);
  allocator->set_cache_limit(0);
  EXPECT_EQ(allocator->stats().cached_bytes, 0U);
}

TEST_F(CpuAllocator, AFullCacheGivesUpWhatHasBeenIdleLongest) {
  allocator->set_cache_limit(16 * kMiB);
  std::vector<Tensor> many(400);
  for (Tensor& tensor : many) tensor = bytes(64 << 10);
  many.clear();
  const auto step = [] {
    const Tensor used[] = {bytes(4 * kMiB), bytes(4 * kMiB), bytes(4 * kMiB), bytes(64 << 10)};
  };
  step();
  const std::uint64_t before = allocator->stats().system_allocations;
  for (int i = 0; i < 5; ++i) step();
  EXPECT_EQ(allocator->stats().system_allocations, before);
}

TEST_F(CpuAllocator, ServesScratchUnlessTheContextHasAnAllocatorWithRoom) {
  // Converting as it transposes takes a buffer.
  const Tensor x = arange(90'000).to(kFloat64).view({300, 300}).transpose(0, 1);
  const Tensor out = empty({300, 300});
  const auto blocks_taken = [&](const Context& context) {
    allocator->trim();
    const std::uint64_t before = allocator->stats().system_allocations;
    out.zero_().copy_(x, context);
    EXPECT_EQ(out.data_ptr<float>()[1], 300);
    return allocator->stats().system_allocations - before;
  };
  const auto roomy = std::make_shared<Arena>(8 * kMiB);
  EXPECT_EQ(blocks_taken({.allocator = roomy}), 0U);
  EXPECT_TRUE(roomy->peak() > 0 && roomy->used() == 0);
  EXPECT_EQ(blocks_taken({.allocator = std::make_shared<Arena>(64)}), 1U);
  allocator->set_limit(allocator->stats().allocated_bytes);  // which leaves scratch out
  EXPECT_EQ(blocks_taken({}), 1U);
}

TEST_F(CpuAllocator, AfterASoakOfRandomSizesTrimGivesThePagesBack) {
#ifdef PLAIT_ASAN
  GTEST_SKIP() << "AddressSanitizer keeps freed memory for a while";
#endif
  const auto resident_bytes = [] {
    std::size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return pages * static_cast<std::size_t>(getpagesize());
  };
  constexpr std::size_t kCacheLimit = 32 * kMiB;
  constexpr std::size_t kSlack = 6 * kMiB;  // code, stacks and the like that the test pages in
  const std::size_t before = resident_bytes();
  allocator->set_cache_limit(kCacheLimit);
  std::mt19937 random(43);
  std::vector<Tensor> live(200);
  for (int i = 0; i < 4000; ++i) {
    live[random() % live.size()] = bytes(random() % (6 * kMiB) >> (random() % 12)).fill_(1);
    ASSERT_LE(allocator->stats().cached_bytes, kCacheLimit);
  }
  EXPECT_GT(resident_bytes(), before + kCacheLimit);
  EXPECT_LT(resident_bytes(), before + 2 * allocator->stats().reserved_bytes);
  live.clear();
  allocator->trim();
  EXPECT_EQ(allocator->stats().reserved_bytes, in_use);
  EXPECT_LT(resident_bytes(), before + kSlack);
}

TEST_F(CpuAllocator, PoisonsSlackAndCachedBlocks) {
#ifdef PLAIT_ASAN
  Tensor x = bytes(100);
  const std::uint8_t* data = x.data_ptr<std::uint8_t>();
  EXPECT_FALSE(__asan_address_is_poisoned(data + 99));
  EXPECT_TRUE(__asan_address_is_poisoned(data + 100));
  x = {};
  EXPECT_TRUE(__asan_address_is_poisoned(data + 50));
#else
  GTEST_SKIP() << "only a build with AddressSanitizer poisons memory";
#endif
}

/// Counts its live blocks, and fails when told to.
struct OwnAllocator : Allocator {
  void* allocate(std::size_t count, std::size_t alignment, const Stream& stream) override {
    if (full) return nullptr;
    ++live;
    ++total;
    return cpu_allocator()->allocate(count, alignment, stream);
  }
  void deallocate(void* block, std::size_t count, std::size_t alignment,
                  const Stream& stream) noexcept override {
    --live;
    cpu_allocator()->deallocate(block, count, alignment, stream);
  }
  int live = 0;
  int total = 0;
  bool full = false;
};

TEST(Assignment, ThatRunsOutOfMemoryChangesNothing) {
  const Tensor seven_axes = ones({1, 1, 1, 1, 1, 1, 2});
  for (const int failing : {0, 1}) {
    Tensor target = arange(5);
    bool refused = false;
    try {
      const FailingAllocations failure(failing, failing);
      target = seven_axes;
    } catch (const Error& error) {
      refused = error.code() == ErrorCode::OutOfMemory;
    }
    EXPECT_TRUE(refused);
    EXPECT_EQ(target.to_vector<int>(), (std::vector{0, 1, 2, 3, 4}));
  }
}

TEST(Allocator, IsKeptAliveByItsTensors) {
  auto allocator = std::make_shared<OwnAllocator>();
  const std::weak_ptr<OwnAllocator> watcher = allocator;
  Tensor view = bytes(8, allocator).slice(0, 1);
  allocator.reset();
  ASSERT_FALSE(watcher.expired());
  EXPECT_EQ(watcher.lock()->live, 1);
  view = {};
  EXPECT_TRUE(watcher.expired());
}

TEST(Allocator, OfAContextServesResultsAndTemporaries) {
  const auto allocator = std::make_shared<OwnAllocator>();
  const Context context{.allocator = allocator};
  const Tensor x = arange(4);
  const Tensor results[] = {x.clone(context), x.to(kInt8, context), cat({x, x}, 0, context)};
  EXPECT_EQ(allocator->live, 3);
  x.copy_(x.flip({0}), context);
  EXPECT_EQ(allocator->total, 4);
  allocator->full = true;
  EXPECT_ERROR(OutOfMemory, "16 bytes", x.copy_(x.flip({0}), context));
  EXPECT_EQ(x.to_vector<int>(), (std::vector{3, 2, 1, 0}));
  EXPECT_EQ(allocator->live, 3);
}

TEST(Allocator, OfAnotherDeviceIsLeftOutOfAnOverlappingCopy) {
  if (cu::device_count() == 0) GTEST_SKIP() << cu::unavailable_reason();
  const Tensor x = arange(3);
  x.copy_(x.flip({0}), {.allocator = std::make_shared<Arena>(nullptr, 0, Device::cuda(0))});
  EXPECT_EQ(x.to_vector<int>(), (std::vector{2, 1, 0}));
}

TEST(Arena, ServesItsBufferAndReclaimsFromTheEnd) {
  alignas(64) std::byte buffer[256];
  const auto arena = std::make_shared<Arena>(buffer, sizeof(buffer));
  Tensor first = bytes(10, arena);
  Tensor second = bytes(100, arena);
  EXPECT_EQ(second.data_ptr(), buffer + 64);
  EXPECT_ERROR(OutOfMemory, "164 of 256 used", bytes(65, arena));
  first = {};
  EXPECT_EQ(arena->used(), 164U);
  second = {};
  EXPECT_EQ(arena->used(), 0U);
  EXPECT_EQ(bytes(256, arena).fill_(1).data_ptr(), buffer);
  EXPECT_EQ(arena->peak(), 256U);
  EXPECT_EQ(ones({3}, {.allocator = std::make_shared<Arena>(12)}).to_vector<int>(),
            std::vector(3, 1));
}

TEST(Faults, EachAllocationMayFail) { EXPECT_EQ(fail_each_allocation(Device::cpu()), ""); }

TEST(FaultsDeathTest, EachAllocationOfTheFirstCallsMayFail) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // a new process
  const auto first_calls = [] {
    const bool has_threads = num_threads() > 0;
    set_num_threads(3);
    const TensorCell cell(ones({400, 400}).transpose(0, 1).contiguous());
    return has_threads && cell.borrow()->select(0, 399).select(0, 399).item<float>() == 1;
  };
  EXPECT_EXIT(fail_each_first_allocation(first_calls), testing::ExitedWithCode(0), "");
}

TEST(Heap, IsNotTouchedByViewsCopiesOrFills) {
  const Tensor x = ones({2, 3, 4, 5, 6, 7});
  const Tensor big = ones({700, 700});
  const Tensor out = empty({700, 700}, {.dtype = kBFloat16});
  const auto work = [&] {
    x.view({-1, 7}).reshape({6, -1}).flatten().unsqueeze(0).squeeze().expand({2, -1}).fill_(2);
    x.permute({5, 4, 3, 2, 1, 0}).transpose(0, 1).flip({2}).narrow(0, 1, 2).select(1, 0).zero_();
    x.as_strided({4}, {2}).reinterpret(kInt32).as_read_only();
    x.slice(5, 0, 6, 2).copy_(x.slice(5, 1, 6, 2));
    out.copy_(big).copy_(big.transpose(0, 1)).copy_(big.select(0, 0)).fill_(1);
  };
  work();
  EXPECT_EQ(heap_allocations_in(work), 0);
  EXPECT_GT(heap_allocations_in([] { empty(Dims::filled(7, 1)); }), 0);
}

TEST(UsersAllocator, ThatFailsOrMisalignsIsRefused) {
  struct Faulty : Allocator {
    void* allocate(std::size_t, std::size_t, const Stream&) override {
      if (throws) throw std::bad_alloc();
      return block;
    }
    void deallocate(void* given, std::size_t, std::size_t, const Stream&) noexcept override {
      returned = given;
    }
    bool throws = false;
    void* block = nullptr;
    void* returned = nullptr;
  };
  const auto faulty = std::make_shared<Faulty>();
  for (const bool throws : {true, false}) {
    faulty->throws = throws;
    EXPECT_ERROR(OutOfMemory, "no room for 16 bytes", bytes(16, faulty));
  }
  alignas(64) std::byte buffer[64];
  faulty->block = buffer + 4;
  EXPECT_ERROR(InvalidArgument, "ignored the alignment", bytes(16, faulty));
  EXPECT_EQ(faulty->returned, faulty->block);
}

}  // namespace
}  // namespace plait::test
