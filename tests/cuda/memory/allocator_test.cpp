#include <cuda_runtime_api.h>

#include <map>
#include <thread>

#include "tests/cuda/cuda_test.h"
#include "tests/cuda/test_kernels.h"
#include "tests/support/expect_error.h"
#include "tests/support/view_check.h"

namespace plait::test {
namespace {

class CudaDeviceAllocator : public CudaTest {
 protected:
  void SetUp() override {
    CudaTest::SetUp();
    if (cu::device_count() == 0) return;
    allocator = cu::allocator(kGpu);
    allocator->trim();
    cu::pinned_allocator()->trim();
    ASSERT_EQ(reserved(), 0);
  }

  std::int64_t reserved() const {
    return static_cast<std::int64_t>(allocator->stats().reserved_bytes);
  }

  std::shared_ptr<CachingAllocator> allocator;
};

using CudaPinnedAllocator = CudaDeviceAllocator;

const std::byte* address(const Tensor& tensor) {
  return static_cast<const std::byte*>(tensor.data_ptr());
}

TEST_F(CudaDeviceAllocator, AFreedBlockServesItsStreamAgainAtOnce) {
  const Stream stream = Stream::create(kGpu);
  const void* first = gpu_bytes(1000, stream).fill_(1, {.stream = stream}).data_ptr();
  const AllocatorStats before = allocator->stats();
  const Tensor second = gpu_bytes(900, stream);
  const AllocatorStats after = allocator->stats();
  EXPECT_EQ(second.data_ptr(), first);
  EXPECT_EQ(after.system_allocations, before.system_allocations);
  EXPECT_EQ(after.allocations, before.allocations + 1);
  EXPECT_EQ(after.allocated_bytes, 1024);
  EXPECT_EQ(after.cached_bytes, 2 * kMiB - 1024);
}

TEST_F(CudaDeviceAllocator, SplitsASegmentAndMergesItAgain) {
  const std::byte* start = address(gpu_bytes(60 * kMiB));
  Tensor parts[] = {gpu_bytes(20 * kMiB), gpu_bytes(20 * kMiB), gpu_bytes(20 * kMiB)};
  for (int i = 0; i < 3; ++i) EXPECT_EQ(address(parts[i]), start + i * 20 * kMiB);
  for (const int i : {0, 2, 1}) parts[i] = {};
  EXPECT_EQ(address(gpu_bytes(60 * kMiB)), start);
  EXPECT_EQ(reserved(), 60 * kMiB);
}

TEST_F(CudaDeviceAllocator, SmallerBlocksDoNotPinALargeSegment) {
  gpu_bytes(200 * kMiB);
  const Tensor kept[] = {gpu_bytes(100), gpu_bytes(3 * kMiB), gpu_bytes(12 * kMiB)};
  allocator->trim();
  EXPECT_EQ(reserved(), (2 + 20 + 12) * kMiB);
}

TEST_F(CudaDeviceAllocator, TrimGivesMemoryBackToTheDriver) {
  const void* block = gpu_bytes(30 * kMiB).data_ptr();
  cudaPointerAttributes attributes = {};
  cudaPointerGetAttributes(&attributes, block);
  EXPECT_EQ(attributes.type, cudaMemoryTypeDevice);
  allocator->trim();
  EXPECT_EQ(reserved(), 0);
  attributes = {};
  if (cudaPointerGetAttributes(&attributes, block) != cudaSuccess) cudaGetLastError();
  EXPECT_EQ(attributes.type, cudaMemoryTypeUnregistered);
}

TEST_F(CudaDeviceAllocator, AtItsLimitItReleasesIdleSegmentsThenUsesGapsThenRefuses) {
  allocator->set_limit(40 * kMiB);
  gpu_bytes(2 * kMiB);
  gpu_bytes(40 * kMiB);
  const Tensor large = gpu_bytes(30 * kMiB);
  const Tensor small = gpu_bytes(100);
  EXPECT_EQ(address(small), address(large) + 30 * kMiB);
  EXPECT_ERROR(OutOfMemory, "raise the limit of 41943040", gpu_bytes(11 * kMiB));
  EXPECT_EQ(reserved(), 40 * kMiB);
}

TEST_F(CudaDeviceAllocator, ALimitBelowOneSegmentStillServesWhatFits) {
  allocator->set_limit(4096);
  EXPECT_TRUE(is_all(ones({1024}, on_gpu()), 1));
  EXPECT_ERROR(OutOfMemory, "no cuda:0 memory for 4097 bytes", gpu_bytes(4097));
}

TEST_F(CudaDeviceAllocator, AtItsLimitItWaitsForBlocksThatAreStillInUse) {
  allocator->set_limit(12 * kMiB);
  const Stream stream = Stream::create(kGpu);
  keep_busy(stream);
  gpu_bytes(12 * kMiB).slice(0, 0, 64).fill_(1, {.stream = stream});
  EXPECT_TRUE(is_all(gpu_bytes(12 * kMiB).slice(0, 0, 64).fill_(2), 2));
}

TEST_F(CudaDeviceAllocator, KeepsNoMoreThanItsCacheLimit) {
  allocator->set_cache_limit(16 * kMiB);
  gpu_bytes(12 * kMiB);
  EXPECT_EQ(reserved(), 12 * kMiB);
  gpu_bytes(30 * kMiB).slice(0, 0, 64).fill_(1);
  EXPECT_LE(reserved(), 16 * kMiB);
}

TEST_F(CudaDeviceAllocator, AFullCacheGivesUpWhatHasBeenIdleLongest) {
  for (const std::int64_t stale : {12, 14}) {  // whichever has the lower address
    allocator->set_cache_limit(CachingAllocator::kNoLimit);
    Tensor segments[] = {gpu_bytes(12 * kMiB), gpu_bytes(14 * kMiB)};
    segments[stale == 12 ? 0 : 1] = {};
    segments[stale == 12 ? 1 : 0] = {};
    allocator->set_cache_limit(20 * kMiB);
    EXPECT_EQ(reserved(), (26 - stale) * kMiB);
    allocator->trim();
  }
}

TEST_F(CudaDeviceAllocator, MoreThanTheGpuHasIsRefusedAndLeavesNoErrorBehind) {
  const auto all = static_cast<std::int64_t>(cu::device_properties(kGpu).memory_bytes);
  EXPECT_ERROR(OutOfMemory, "free some tensors", gpu_bytes(16 * all));
  EXPECT_ERROR(OutOfMemory, "no cuda:0 memory", allocator->allocate(SIZE_MAX, 64, {}));
  EXPECT_ERROR(InvalidArgument, "up to 256", allocator->allocate(64, 512, {}));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_TRUE(is_all(ones({5}, on_gpu()), 1));
}

TEST_F(CudaDeviceAllocator, ShortLivedStreamsShareOneSegment) {
  for (int i = 0; i < 20; ++i) {
    const Stream stream = Stream::create(kGpu);
    full({100}, i, on_gpu(kInt32, stream));
    stream.synchronize();
  }
  EXPECT_EQ(reserved(), 2 * kMiB);
}

TEST_F(CudaDeviceAllocator, RandomTrafficOnSeveralStreamsNeverMixesUpTwoTensors) {
  const Stream streams[] = {Stream::create(kGpu), Stream::create(kGpu), Stream::create(kGpu)};
  struct Live {
    Tensor ends;
    Stream stream;
    int value;
  };
  std::map<std::int64_t, Live> live;
  Random random(1);
  for (int step = 0; step < 600; ++step) {
    const std::int64_t slot = pick(random, 0, 23);
    if (const auto old = live.find(slot); old != live.end() && step % 4 == 0) {
      ASSERT_TRUE(is_all(old->second.ends, old->second.value, old->second.stream)) << step;
    }
    const Stream& home = streams[pick(random, 0, 2)];
    const Stream& user = step % 3 == 0 ? streams[pick(random, 0, 2)] : home;
    const std::int64_t count = pick(random, 2, std::int64_t{1} << pick(random, 4, 20));
    const Tensor ends = empty({count}, on_gpu(kInt32, home)).slice(0, 0, count, count - 1);
    live.insert_or_assign(slot, Live{ends.fill_(step, {.stream = user}), user, step});
  }
  live.clear();
  allocator->trim();
  EXPECT_EQ(allocator->stats().allocated_bytes, 0);
  EXPECT_EQ(reserved(), 0);
}

TEST_F(CudaDeviceAllocator, ThreadsShareItAndOneSourceTensor) {
  const Tensor shared = arange(300, on_gpu());
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int t = 0; t < 4; ++t) {
    threads.emplace_back([&shared, t] {
      const Context context = {.stream = Stream::create(kGpu), .non_blocking = true};
      for (int i = 0; i < 25; ++i) {
        const Tensor mine = shared.clone(context);
        mine.slice(0, 1).copy_(full({299}, t, {.dtype = kInt32}), context);
        EXPECT_TRUE(is_all(mine.slice(0, 1), t, context.stream));
      }
    });
  }
}

TEST_F(CudaPinnedAllocator, GivesHostTensorsThatCudaKnowsAsPinned) {
  const Tensor x = full({100}, 3, pinned());
  EXPECT_TRUE(x.is_cpu());
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(x.data_ptr()) % 64, 0);
  EXPECT_TRUE(cu::is_pinned(x.slice(0, 10)));
  EXPECT_TRUE(cu::is_pinned(from_blob(x.data_ptr<std::int32_t>() + 10, {5})));
  EXPECT_FALSE(cu::is_pinned(x.clone()));
  EXPECT_FALSE(cu::is_pinned(x.to(kGpu)));
}

TEST_F(CudaPinnedAllocator, DoesNotRoundUpToAPowerOfTwo) {
  const Tensor x = empty({259 * kMiB / 2}, pinned(kUInt8));
  EXPECT_LE(cu::pinned_allocator()->stats().reserved_bytes, 146 * kMiB);
}

TEST_F(CudaPinnedAllocator, ADroppedSliceIsNotReusedWhileTheGpuReadsIt) {
  const Stream stream = Stream::create(kGpu);
  const Tensor on_device = empty({500}, on_gpu(kInt32, stream));
  full({1000}, 0, pinned());  // the first allocation may wait for the GPU
  keep_busy(stream);
  on_device.copy_(full({1000}, 1, pinned()).slice(0, 500),
                  {.stream = stream, .non_blocking = true});
  const Tensor next = full({1000}, 2, pinned());
  EXPECT_TRUE(is_all(on_device, 1, stream));
}

TEST_F(CudaPinnedAllocator, AtItsLimitItWaitsForADroppedDestination) {
  cu::pinned_allocator()->set_limit(4096);
  const Stream stream = Stream::create(kGpu);
  const Tensor on_device = ones({1000}, on_gpu(kInt32, stream));
  keep_busy(stream);
  empty({1000}, pinned()).copy_(on_device, {.stream = stream, .non_blocking = true});
  const Tensor next = full({1000}, 2, pinned());
  stream.synchronize();
  EXPECT_TRUE(is_all(next, 2));
  EXPECT_ERROR(OutOfMemory, "no pinned memory", empty({1000}, pinned()));
}

}  // namespace
}  // namespace plait::test
