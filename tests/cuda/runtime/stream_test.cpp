// Order, lifetime and graph capture. On a GPU, keep_busy lets the host overtake the device.

#include <cuda_runtime_api.h>
#include <plait/arena.h>
#include <plait/interop/dlpack.h>

#include <cstdlib>
#include <functional>
#include <thread>

#include "tests/cuda/cuda_test.h"
#include "tests/cuda/test_kernels.h"
#include "tests/support/expect_error.h"

namespace plait::test {
namespace {

class CudaStreams : public CudaTest {
 protected:
  void SetUp() override {
    CudaTest::SetUp();
    if (cu::device_count() == 0) return;
    first = Stream::create(kGpu);
    second = Stream::create(kGpu);
    // Loading a kernel or reserving a segment may wait for the GPU, and hide what a test is after.
    for (const Stream& stream : {first, second})
      ones({kCount}, on_gpu(kInt32, stream)).clone({.stream = stream});
    cu::synchronize(kGpu);
  }

  static constexpr std::int64_t kCount = 1000;
  Stream first;
  Stream second;
};

using CudaLifetime = CudaStreams;

TEST_F(CudaStreams, TheGpuDescribesItself) {
  const cu::DeviceProperties gpu = cu::device_properties(cu::current_device());
  EXPECT_FALSE(gpu.name.empty());
  EXPECT_GE(gpu.compute_capability, 70);
  EXPECT_GT(gpu.memory_bytes, gpu.l2_cache_bytes);
  EXPECT_EQ(empty({1}, {.device = Device::cuda()}).device(), Device(cu::current_device()));
}

TEST_F(CudaStreams, WaitOrdersOneStreamAfterAnother) {
  const Tensor x = zeros({kCount}, on_gpu(kInt32, first));
  keep_busy(first);
  x.fill_(1, {.stream = first});
  second.wait(first);
  const Tensor copy = x.clone({.stream = second});
  first.wait(second.record());
  x.fill_(2, {.stream = first});
  EXPECT_TRUE(is_all(x, 2, first));
  EXPECT_TRUE(is_all(copy, 1, second));
}

TEST_F(CudaStreams, ACreatedStreamTakesTurnsWithTheDefaultOne) {
  keep_busy(Stream());
  const Tensor x = zeros({kCount}, on_gpu());
  x.fill_(5, {.stream = first});
  EXPECT_TRUE(is_all(x, 5));
}

TEST_F(CudaStreams, EventsArePolledAwaitedAndTimed) {
  const Event start = first.record({.timing = true});
  keep_busy(first);
  const Event end = first.record({.timing = true});
  while (!end.is_reached()) continue;
  EXPECT_TRUE(start.is_reached());
  EXPECT_GT(end.milliseconds_since(start), 0);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_ERROR(InvalidArgument, ".timing = true", end.milliseconds_since(first.record()));
}

TEST_F(CudaStreams, ACopyWithTheHostHasFinishedOnReturn) {
  const Tensor host = full({kCount}, 1, pinned());
  const Tensor x = empty({kCount}, on_gpu(kInt64, first));
  keep_busy(first);
  x.copy_(host, {.stream = first});
  host.fill_(2);
  EXPECT_TRUE(is_all(x, 1, second));
  keep_busy(first);
  host.copy_(x, {.stream = first});
  EXPECT_TRUE(is_all(host, 1));
}

TEST_F(CudaStreams, PageableMemoryIsFreeToChangeAfterANonBlockingCopy) {
  std::vector<std::int32_t> values(kCount, 1);
  keep_busy(first);
  const Tensor x =
      from_blob(values.data(), {kCount}).to(kGpu, {.stream = first, .non_blocking = true});
  values.assign(kCount, 2);
  EXPECT_TRUE(is_all(x, 1, first));
}

TEST_F(CudaStreams, AStreamOfAnotherGpuIsRefusedAndTheCurrentDeviceStays) {
  if (cu::device_count() < 2) GTEST_SKIP() << "needs two GPUs";
  const Tensor x = ones({kCount}, {.dtype = kInt32, .device = kOtherGpu});
  EXPECT_ERROR(InvalidArgument, "belongs to cuda:0", x.fill_(2, {.stream = first}));
  EXPECT_ERROR(InvalidArgument, "belongs to cuda:0", x.clone({.stream = first}));
  EXPECT_ERROR(InvalidArgument, "belongs to cuda:0", x.cpu({.stream = first}));
  EXPECT_TRUE(is_all(x.to(kGpu, {.stream = first}), 1, first));
  EXPECT_EQ(cu::current_device(), kGpu);
  ASSERT_EQ(cudaSetDevice(1), cudaSuccess);
  EXPECT_EQ(empty({1}, {.device = Device::cuda()}).device(), Device(kOtherGpu));
  EXPECT_TRUE(is_all(ones({3}, on_gpu(kInt32, first)), 1, first));
  EXPECT_EQ(cu::current_device(), kOtherGpu);
  cudaSetDevice(0);
}

TEST_F(CudaStreams, DefaultStreamsKeepACopyBetweenGpusInOrder) {
  if (cu::device_count() < 2) GTEST_SKIP() << "needs two GPUs";
  keep_busy(Stream());
  const Tensor x = ones({kCount}, on_gpu());
  const Tensor copy = x.to(kOtherGpu);
  EXPECT_TRUE(is_all(x.fill_(2), 2));
  EXPECT_TRUE(is_all(copy, 1));
}

TEST_F(CudaStreams, ADLPackConsumerWaitsForEveryStreamThatUsedTheTensor) {
  const Tensor x = zeros({kCount}, on_gpu());
  keep_busy(first);
  x.fill_(3, {.stream = first});
  EXPECT_TRUE(is_all(from_dlpack(to_dlpack(x, {.consumer_stream = second})), 3, second));
}

TEST_F(CudaStreams, ADLPackConsumerWaitsForThePerThreadStreamOfAnotherThread) {
  const Tensor x = zeros({kCount}, on_gpu());
  std::thread([&] {
    const Stream own = Stream::wrap(cudaStreamPerThread, kGpu);
    keep_busy(own);
    x.fill_(3, {.stream = own});
  }).join();
  EXPECT_TRUE(is_all(from_dlpack(to_dlpack(x, {.consumer_stream = second})), 3, second));
}

TEST_F(CudaLifetime, ATensorDroppedWhileAnotherStreamReadsItIsNotReused) {
  Tensor source = full({kCount}, 1, on_gpu(kInt32, first));
  second.wait(first);
  keep_busy(second);
  const Tensor copy = source.clone({.stream = second});
  source = {};
  EXPECT_TRUE(is_all(full({kCount}, 2, on_gpu(kInt32, first)), 2, first));
  EXPECT_TRUE(is_all(copy, 1, second));
}

TEST_F(CudaLifetime, AReusedBlockWaitsForItsLastUserOnAnyStream) {
  keep_busy(first);
  const void* block = full({kCount}, 1, on_gpu(kInt32, first)).data_ptr();
  const Tensor x = empty({kCount}, on_gpu(kInt32, first));
  ASSERT_EQ(x.data_ptr(), block);
  x.fill_(2, {.stream = second});
  second.synchronize();
  EXPECT_TRUE(is_all(x, 2, first));
}

TEST_F(CudaLifetime, AnAccessorProtectsTheUsersOwnKernel) {
  Tensor x = empty({kCount}, on_gpu(kUInt32, first));
  keep_busy(second);
  write_sequence(x, 9, 0, second);
  EXPECT_TRUE(is_all(x, 9, second));
  keep_busy(second);
  write_sequence(x, 7, 0, second);
  x = {};
  const Tensor next = full({kCount}, 2, on_gpu(kInt32, first));
  first.synchronize();
  second.synchronize();
  EXPECT_TRUE(is_all(next, 2, first));
}

TEST_F(CudaLifetime, AnAccessorChecksItsTensor) {
  const Tensor x = zeros({2, 3}, on_gpu()).as_read_only();
  EXPECT_EQ((cu::accessor<std::int32_t, 2>(x).data()), x.data_ptr());
  EXPECT_ERROR(InvalidArgument, "cu::accessor", cu::accessor<float, 2>(x));
  EXPECT_ERROR(InvalidArgument, "rank 1", cu::accessor<std::int32_t, 1>(x));
  EXPECT_ERROR(ReadOnly, "cu::mutable_accessor", cu::mutable_accessor<std::int32_t, 2>(x));
}

TEST_F(CudaLifetime, ForeignMemoryGoesBackToItsOwnerOnlyAfterTheWork) {
  const Tensor memory = zeros({kCount}, on_gpu());
  bool filled_when_released = false;
  {
    const std::shared_ptr<const void> owner(
        &memory, [&](const void*) { filled_when_released = is_all(memory, 4, second); });
    keep_busy(first);
    from_blob(memory.mutable_data_ptr<std::int32_t>(), {kCount}, {.device = kGpu, .owner = owner})
        .fill_(4, {.stream = first});
  }
  EXPECT_TRUE(filled_when_released);
}

TEST_F(CudaLifetime, AWrappedStreamMayBeDestroyedOnceItsTensorsAreGone) {
  cu::allocator(kGpu)->trim();
  for (int i = 0; i < 3; ++i) {
    cudaStream_t handle = nullptr;
    ASSERT_EQ(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking), cudaSuccess);
    const Stream stream = Stream::wrap(handle, kGpu);
    EXPECT_TRUE(is_all(full({kCount}, i, on_gpu(kInt32, stream)), i, stream));
    keep_busy(stream);
    full({kCount}, -1, on_gpu(kInt32, stream));
    empty({kCount}, on_gpu()).fill_(-1, {.stream = stream});
    cudaStreamDestroy(handle);
  }
  cu::allocator(kGpu)->trim();
  EXPECT_EQ(cu::allocator(kGpu)->stats().reserved_bytes, 0);
}

TEST_F(CudaLifetime, ThePerThreadStreamCanBeWrapped) {
  const Stream stream = Stream::wrap(cudaStreamPerThread, kGpu);
  for (int i = 0; i < 3; ++i)
    EXPECT_TRUE(is_all(full({kCount}, i, on_gpu(kInt32, stream)), i, stream));
  EXPECT_EQ(Stream::wrap(cudaStreamLegacy, kGpu), Stream::wrap(nullptr, kGpu));
}

struct Globals {
  Stream stream;
  Event event;
  Tensor on_device;
  Tensor on_host;
};
// Made before the CUDA runtime starts, so destroyed after it has gone.
Globals globals;

TEST_F(CudaLifetime, StaticTensorsOutliveTheRuntime) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run_and_exit = [&] {
    globals = {first, first.record(), ones({kCount}, on_gpu()), ones({kCount}, pinned())};
    globals.on_device.copy_(globals.on_host, {.stream = first, .non_blocking = true});
    std::exit(0);
  };
  EXPECT_EXIT(run_and_exit(), testing::ExitedWithCode(0), "");
}

class CudaGraphs : public CudaStreams {
 protected:
  /// Captures `work` on `first`, calls `between`, and runs the graph.
  void capture_and_replay(const std::function<void()>& work, const std::function<void()>& between) {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t runnable = nullptr;
    ASSERT_EQ(cudaStreamBeginCapture(first.handle(), cudaStreamCaptureModeGlobal), cudaSuccess);
    EXPECT_NO_THROW(work());
    ASSERT_EQ(cudaStreamEndCapture(first.handle(), &graph), cudaSuccess);
    ASSERT_EQ(cudaGraphInstantiate(&runnable, graph, 0), cudaSuccess);
    between();
    EXPECT_EQ(cudaGraphLaunch(runnable, first.handle()), cudaSuccess);
    first.synchronize();
    cudaGraphExecDestroy(runnable);
    cudaGraphDestroy(graph);
  }
};

TEST_F(CudaGraphs, CopiesAndFillsAreCapturedAndReplayed) {
  zeros({32, 48}, on_gpu());  // so that the next block has a previous user to wait for
  const Tensor src = zeros({32, 48}, on_gpu(kFloat32));
  const Tensor dst = zeros({49, 32}, on_gpu(kFloat16));
  const Tensor host = zeros({48, 32}, pinned(kFloat16));
  const Context context = {.stream = first, .non_blocking = true};
  capture_and_replay(
      [&] {
        dst.select(0, 48).fill_(5, context);
        host.copy_(dst.slice(0, 0, 48).copy_(src.transpose(0, 1), context), context);
      },
      [&] {
        EXPECT_TRUE(is_all(dst, 0));
        src.fill_(3);
      });
  EXPECT_TRUE(is_all(host, 3));
  EXPECT_TRUE(is_all(dst.select(0, 48), 5));
}

TEST_F(CudaGraphs, WhatCannotBeCapturedIsRefusedAndTheCaptureSurvives) {
  const Tensor x = zeros({kCount}, on_gpu(kInt32, first));
  const Context context = {.stream = first};
  capture_and_replay(
      [&] {
        EXPECT_ERROR(Unsupported, "before the capture", x.clone(context));
        EXPECT_ERROR(Unsupported, "use an Arena", x.copy_(x.flip({0}), context));
        EXPECT_ERROR(Unsupported, "cannot capture", x.cpu(context));
        x.fill_(1, context);
      },
      [] {});
  EXPECT_TRUE(is_all(x, 1));
}

TEST_F(CudaGraphs, AnArenaServesTheTemporaryOfAnOverlappingCopy) {
  const Tensor x = arange(4, on_gpu(kInt32, first));
  const Tensor scratch = gpu_bytes(1024, first);
  const auto arena = std::make_shared<Arena>(scratch.mutable_data_ptr(), 1024, kGpu);
  capture_and_replay([&] { x.copy_(x.flip({0}), {.stream = first, .allocator = arena}); }, [] {});
  EXPECT_EQ(x.to_vector<int>(), (std::vector{3, 2, 1, 0}));
}

TEST_F(CudaGraphs, ATrimOrATransferBesideACaptureLeavesItValid) {
  const Tensor x = zeros({kCount}, on_gpu(kInt32, first));
  const Tensor other = full({kCount}, 2, on_gpu(kInt32, second));
  Tensor dropped = ones({kCount}, on_gpu(kInt32, first));
  capture_and_replay(
      [&] {
        x.copy_(dropped, {.stream = first});
        dropped = {};
        cu::allocator(kGpu)->trim();
        EXPECT_TRUE(is_all(other, 2, second));
      },
      [&] { full({kCount}, 3, on_gpu(kInt32, first)); });
  EXPECT_TRUE(is_all(x, 1));
}

TEST_F(CudaGraphs, TensorsMayBeMadeAndDroppedBesideACapture) {
  const Tensor x = zeros({kCount}, on_gpu(kInt32, first));
  Tensor dropped[] = {ones({kCount}, on_gpu(kInt32, first)), ones({kCount}, on_gpu()),
                      ones({kCount}, on_gpu(kInt32, second))};
  first.wait(second);
  capture_and_replay(
      [&] {
        x.copy_(dropped[2], {.stream = first});
        for (Tensor& tensor : dropped) tensor = {};
        full({kCount}, 2, on_gpu(kInt32, second));
        gpu_bytes(50 * kMiB, second);
      },
      [] {});
  EXPECT_TRUE(is_all(x, 1));
  cu::allocator(kGpu)->trim();
  EXPECT_EQ(cu::allocator(kGpu)->stats().allocated_bytes, 4096);
}

}  // namespace
}  // namespace plait::test
