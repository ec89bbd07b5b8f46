// The simulator is only worth having if it catches mistakes, so these tests make some.

#include "tests/cuda_sim/simulator.h"

#include <gtest/gtest.h>

#include <numeric>
#include <vector>

#include "core/src/memory/poison.h"
#include "tests/cuda_sim/sample_kernels.h"

namespace cuda_sim {
namespace {

#ifdef PLAIT_ASAN
constexpr bool kHasAsan = true;
#else
constexpr bool kHasAsan = false;
#endif

#define NEEDS_SANITIZER() \
  if (!kHasAsan || checks_races()) GTEST_SKIP() << "needs kernels built with AddressSanitizer"
#define NEEDS_RACE_CHECKER() \
  if (!checks_races()) GTEST_SKIP() << "needs kernels built for the race checker"
#define EXPECT_CAUGHT(work, report) EXPECT_DEATH((work, cudaDeviceSynchronize()), report)

constexpr int kInts = 1024;

class Simulator : public testing::Test {
 protected:
  void SetUp() override {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    order_ = set_order(Order::OldestFirst);
    std::vector<int> numbers(kInts);
    std::iota(numbers.begin(), numbers.end(), 0);
    for (int** buffer : {&a_, &b_}) {
      ASSERT_EQ(cudaMalloc(reinterpret_cast<void**>(buffer), kInts * sizeof(int)), cudaSuccess);
      cudaMemcpyAsync(*buffer, numbers.data(), kInts * sizeof(int), cudaMemcpyHostToDevice);
    }
    cudaDeviceSynchronize();
    cudaStreamCreateWithFlags(&older_, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&newer_, cudaStreamNonBlocking);
    cudaEventCreateWithFlags(&event_, cudaEventDisableTiming);
  }

  void TearDown() override {
    cudaDeviceSynchronize();
    cudaEventDestroy(event_);
    cudaStreamDestroy(older_);
    cudaStreamDestroy(newer_);
    cudaFree(a_);
    cudaFree(b_);
    cudaGetLastError();
    set_order(order_);
  }

  static int read(const int* device, cudaStream_t stream = nullptr) {
    int value = -1;
    cudaMemcpyAsync(&value, device, sizeof(value), cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    return value;
  }

  Order order_ = Order::OldestFirst;
  int* a_ = nullptr;
  int* b_ = nullptr;
  cudaStream_t older_ = nullptr;
  cudaStream_t newer_ = nullptr;
  cudaEvent_t event_ = nullptr;
};

TEST_F(Simulator, RunsBarriersShufflesAndAtomicsInEveryOrder) {
  for (const Order order : {Order::OldestFirst, Order::NewestFirst, Order::Eager}) {
    set_order(order);
    samples::transpose(b_, a_, samples::Tile::Padded);
    EXPECT_EQ(read(b_ + 5 * 32 + 9), 9 * 32 + 5);
    samples::store(b_, 0, 2);
    samples::sum_and_max(b_, a_, kInts / 256);
    EXPECT_EQ(read(b_), kInts * (kInts - 1) / 2);
    EXPECT_EQ(read(b_ + 1), kInts - 1);
  }
}

TEST_F(Simulator, CatchesAnOverrun) {
  NEEDS_SANITIZER();
  EXPECT_CAUGHT(samples::store(a_ + 1, 0, kInts), "AddressSanitizer: use-after-poison");
  EXPECT_CAUGHT(samples::store(a_ - 1, 0, 1), "AddressSanitizer: use-after-poison");
  EXPECT_CAUGHT(samples::overrun_shared(a_), "global-buffer-overflow|insufficient space");
}

TEST_F(Simulator, CatchesAnOverrunIntoMemoryThatAnAllocatorHoldsBack) {
  NEEDS_SANITIZER();
  samples::store(a_, 7, 9);
  mark_in_use(a_ + 8, 32, false);
  EXPECT_EQ(read(a_), 7) << "work enqueued earlier keeps its access";
  EXPECT_CAUGHT(samples::store(a_, 0, 9), "AddressSanitizer: use-after-poison");
}

TEST_F(Simulator, CatchesAMisalignedAccess) {
  NEEDS_SANITIZER();
  EXPECT_CAUGHT(samples::store_vector(a_ + 2), "misaligned");
}

TEST_F(Simulator, CatchesAMissingBarrier) {
  NEEDS_RACE_CHECKER();
  EXPECT_CAUGHT(samples::transpose(b_, a_, samples::Tile::NoBarrier), "__syncthreads.* missing");
}

TEST_F(Simulator, ASyncwarpOrdersTheLanesThatItNamesAndNoOthers) {
  for (const Order order : {Order::OldestFirst, Order::NewestFirst}) {
    set_order(order);
    samples::pass_on(b_, ~0U, 16);
    EXPECT_EQ(read(b_ + 35), 35 + 51);
    samples::pass_on(b_, 0xffff, 8);
    EXPECT_EQ(read(b_ + 35), 43);
  }
  NEEDS_RACE_CHECKER();
  EXPECT_CAUGHT(samples::pass_on(b_, ~0U, 32), "race in shared memory");
  EXPECT_CAUGHT(samples::pass_on(b_, 0xffff, 16), "race in shared memory");
  EXPECT_CAUGHT(samples::pass_on(b_, ~0U, 16, false), "race in shared memory");
}

TEST_F(Simulator, CatchesMistakesWithDynamicSharedMemory) {
  EXPECT_EQ(samples::copy_through_shared(b_, a_ + 128, kMostSharedBytes, true), cudaSuccess);
  EXPECT_EQ(read(b_ + 77), 128 + 77);
  EXPECT_EQ(samples::copy_through_shared(b_, a_, kMostSharedBytes + 1, true),
            cudaErrorInvalidValue);
  EXPECT_CAUGHT(samples::copy_through_shared(b_, a_, 512, false),
                "nothing has written|asynchronous");
  if (checks_races()) {
    EXPECT_CAUGHT(samples::copy_through_shared(b_, a_, 511, true), "overrun of dynamic shared");
  }
}

TEST_F(Simulator, CatchesDivergentBarriersAndShuffles) {
  EXPECT_CAUGHT(samples::wait_at_two_barriers(), "different __syncthreads");
  EXPECT_CAUGHT(samples::shuffle_without_one_lane(a_), "never reaches it");
}

TEST_F(Simulator, CatchesThreadsThatStoreDifferentValuesToOnePlace) {
  NEEDS_RACE_CHECKER();
  samples::store(a_, 5, 32, 0);
  EXPECT_EQ(read(a_), 5) << "storing the same value is allowed";
  EXPECT_CAUGHT(samples::store_to_one_place(a_), "store different values");
}

TEST_F(Simulator, CatchesReuseAcrossStreams) {
  NEEDS_RACE_CHECKER();
  samples::store(a_, 1, 32, 1, older_);
  EXPECT_CAUGHT(samples::store(a_, 2, 32, 1, newer_), "race between streams");

  cudaEventRecord(event_, older_);
  cudaStreamWaitEvent(newer_, event_, 0);
  samples::store(a_, 2, 32, 1, newer_);
  EXPECT_EQ(read(a_, newer_), 2);
}

TEST_F(Simulator, UnorderedStreamsGiveEitherResult) {
  if (checks_races()) GTEST_SKIP() << "the race checker stops this race";
  for (const auto& [order, winner] : {std::pair(Order::OldestFirst, 2), {Order::NewestFirst, 1}}) {
    set_order(order);
    samples::store(a_, 1, 1, 1, older_);
    samples::store(a_, 2, 1, 1, newer_);
    cudaDeviceSynchronize();
    EXPECT_EQ(read(a_), winner);
  }
}

TEST_F(Simulator, RunsWorkOnlyWhenTheHostWaitsOrKeepsAsking) {
  int value = -1;
  cudaMemcpyAsync(&value, a_ + 3, sizeof(value), cudaMemcpyDeviceToHost, older_);
  cudaEventRecord(event_, older_);
  cudaStreamSynchronize(newer_);
  EXPECT_EQ(cudaEventQuery(event_), cudaErrorNotReady);
  EXPECT_EQ(value, -1);
  while (cudaEventQuery(event_) == cudaErrorNotReady) continue;
  EXPECT_EQ(value, 3);
}

TEST_F(Simulator, KeepsDeviceMemoryFromTheHostAndTheOtherDevice) {
  EXPECT_DEATH(*static_cast<volatile int*>(a_) = 1, "");
  EXPECT_CAUGHT((cudaSetDevice(1), samples::store(a_, 0, 1)), "");
}

TEST_F(Simulator, CatchesMemoryFreedWhileInUse) {
  EXPECT_CAUGHT((cudaMemsetAsync(a_, 0, 4), cudaFree(a_)), "freed while a copy still needed it");
}

TEST_F(Simulator, RefusesWhatTheRuntimeRefuses) {
  EXPECT_EQ(samples::store_with_grid(a_, {1, 65536}), cudaErrorInvalidConfiguration);
  EXPECT_EQ(samples::store_with_grid(a_, 0), cudaErrorInvalidConfiguration);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidConfiguration);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_EQ(cudaMemcpyAsync(a_, b_, 4, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
  cudaSetDevice(1);
  EXPECT_EQ(samples::store(a_, 0, 1, 1, older_), cudaErrorInvalidResourceHandle);
  cudaSetDevice(0);
}

TEST_F(Simulator, AForbiddenCallSpoilsACapture) {
  EXPECT_EQ(cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeGlobal),
            cudaErrorStreamCaptureUnsupported);
  void* memory = nullptr;
  const std::function<cudaError_t()> forbidden[] = {[&] { return cudaMalloc(&memory, 1); },
                                                    [&] { return cudaEventQuery(event_); },
                                                    [&] { return cudaStreamSynchronize(older_); }};
  for (const auto& call : forbidden) {
    cudaGraph_t graph = nullptr;
    ASSERT_EQ(cudaStreamBeginCapture(older_, cudaStreamCaptureModeGlobal), cudaSuccess);
    EXPECT_EQ(call(), cudaErrorStreamCaptureUnsupported);
    EXPECT_EQ(cudaStreamEndCapture(older_, &graph), cudaErrorStreamCaptureInvalidated);
  }
}

TEST_F(Simulator, MeasuresSectorsAndBankConflicts) {
  NEEDS_RACE_CHECKER();
  EXPECT_EQ(measure_traffic([&] { samples::store(a_, 0, 64); }).sector_efficiency(), 1.0);
  EXPECT_EQ(measure_traffic([&] { samples::store(a_, 0, 64, 8); }).sector_efficiency(), 0.125);
  const auto conflicts = [&](samples::Tile tile) {
    return measure_traffic([&] { samples::transpose(b_, a_, tile); }).bank_conflicts;
  };
  EXPECT_EQ(conflicts(samples::Tile::Padded), 0);
  EXPECT_EQ(conflicts(samples::Tile::Unpadded), 32 * 31) << "32 warps each read one bank 32 times";
}

}  // namespace
}  // namespace cuda_sim
