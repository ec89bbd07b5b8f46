// What only the simulator can show of the backend: its traffic, and how it meets failures.

#include <plait/nn/ops.h>
#include <plait/nn/weight.h>
#include <plait/ops.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

#include "core/src/memory/poison.h"
#include "tests/cuda/cuda_test.h"
#include "tests/cuda_sim/simulator.h"
#include "tests/support/expect_error.h"
#include "tests/support/fault_sweep.h"
#include "tests/support/heap_counter.h"
#include "tests/support/view_check.h"

namespace plait::test {
namespace {

using cuda_sim::Counters;

class CudaSimulated : public CudaTest {
 protected:
  void TearDown() override {
    cuda_sim::fail_allocations(0);
    cuda_sim::set_permanent_error(cudaSuccess);
    CudaTest::TearDown();
  }

  static std::int64_t growth(std::int64_t Counters::*counter, const std::function<void()>& work) {
    const Counters before = cuda_sim::counters();
    work();
    return cuda_sim::counters().*counter - before.*counter;
  }
};

struct TrafficCase {
  const char* name;
  ScalarType to;
  View src;
  int bytes_per_lane;  // the least, averaged over loads and stores
};

TEST_F(CudaSimulated, AlignedCopiesUseWholeSectorsAndNoBankTwice) {
  if (!cuda_sim::checks_races()) GTEST_SKIP() << "needs kernels built for the race checker";
  std::vector<TrafficCase> cases = {
      {"narrowing", kBFloat16, dense_view(kFloat32, {8192}), 12},
      {"widening", kFloat32, dense_view(kFloat8_e4m3fn, {8192}), 10},
      {"NCHW to NHWC", kFloat32, dense_view(kFloat32, {2, 64, 8, 16}, {0, 2, 3, 1}), 16},
      {"reversed axes", kFloat32, dense_view(kFloat32, {16, 16, 16, 16}, {3, 2, 1, 0}), 16},
      {"CHW to HWC", kUInt8, dense_view(kUInt8, {3, 4096}, {1, 0}), 16}};
  for (const ScalarType dtype : {kUInt8, kFloat16, kFloat32, kFloat64, kComplex128}) {
    cases.push_back({"flat", dtype, dense_view(dtype, {8192}), 16});
    cases.push_back({"rows", dtype, {dtype, {32, 256}, {512, 1}}, 16});
    cases.push_back({"transpose", dtype, dense_view(dtype, {128, 128}, {1, 0}), 16});
  }
  for (const auto& [to, from] : {std::pair(kFloat8_e4m3fn, kBFloat16),
                                 {kFloat8_e5m2, kFloat32},
                                 {kFloat16, kFloat32},
                                 {kFloat32, kUInt8},
                                 {kFloat16, kFloat8_e5m2},
                                 {kFloat64, kFloat32},
                                 {kInt32, kInt64}}) {
    cases.push_back({"transposing cast", to, dense_view(from, {128, 128}, {1, 0}), 16});
  }
  for (const auto& [name, to, view, bytes_per_lane] : cases) {
    SCOPED_TRACE(name + (" of " + to_string(view)) + " to " + to_string(to));
    const Tensor src = empty({1 << 16}, on_gpu(view.dtype)).as_strided(view.sizes, view.strides);
    const Tensor dst = empty(view.sizes, on_gpu(to));
    const cuda_sim::Traffic traffic = cuda_sim::measure_traffic([&] { dst.copy_(src); });
    EXPECT_EQ(traffic.bytes, dst.nbytes() + src.nbytes());
    EXPECT_GE(traffic.sector_efficiency(), 0.99);
    EXPECT_GE(traffic.bytes, traffic.requests * 32 * bytes_per_lane);
    EXPECT_EQ(traffic.bank_conflicts, 0);
  }
}

TEST_F(CudaSimulated, UnalignedTransposesAndFillsStayCoalesced) {
  if (!cuda_sim::checks_races()) GTEST_SKIP() << "needs kernels built for the race checker";
  for (const ScalarType dtype : {kFloat16, kFloat32, kFloat64}) {
    const Tensor src = empty({127, 125}, on_gpu(dtype));
    const cuda_sim::Traffic transpose =
        cuda_sim::measure_traffic([&] { src.transpose(0, 1).contiguous(); });
    EXPECT_GE(transpose.sector_efficiency(), 0.65) << dtype;
    EXPECT_EQ(transpose.bank_conflicts, 0) << dtype;
    const cuda_sim::Traffic fill =
        cuda_sim::measure_traffic([&] { src.view({-1}).slice(0, 1).fill_(1); });
    EXPECT_GE(fill.sector_efficiency(), 0.9) << dtype;
  }
}

TEST_F(CudaSimulated, AttentionReadsKeysAndValuesOnceForSeveralQueries) {
  if (!cuda_sim::checks_races()) GTEST_SKIP() << "needs kernels built for the race checker";
  const Tensor cache = ones({2, 1, 256, 32}, on_gpu(kFloat32));
  for (const std::int64_t queries : {1, 8}) {
    const Tensor query = ones({4, queries, 32}, on_gpu(kFloat32));
    const Tensor out = empty_like(query);
    const cuda_sim::Traffic traffic =
        cuda_sim::measure_traffic([&] { nn::attention(out, query, cache[0], cache[1]); });
    EXPECT_GE(traffic.bytes, cache.nbytes()) << queries;
    EXPECT_LT(traffic.bytes, 2 * cache.nbytes()) << queries;
  }
}

TEST_F(CudaSimulated, ASmallBatchReadsTheWeightOnceAsVectors) {
  if (!cuda_sim::checks_races()) GTEST_SKIP() << "needs kernels built for the race checker";
  const Tensor values = ones({16, 1024}, on_gpu(kBFloat16));
  const Tensor x = ones({3, 1024}, on_gpu(kBFloat16));
  const Tensor out = empty({3, 16}, on_gpu(kFloat32));
  for (const nn::Weight& weight :
       {nn::Weight(values), nn::Weight::quantize(values, nn::WeightFormat::Q4_0),
        nn::Weight::quantize(values, nn::WeightFormat::Q4_K)}) {
    const cuda_sim::Traffic traffic = cuda_sim::measure_traffic(
        [&] { nn::linear(out, x, weight, {.precision = Precision::Fast}); });
    EXPECT_EQ(traffic.bytes, weight.nbytes() + x.nbytes() + out.nbytes()) << weight;
    EXPECT_GE(traffic.sector_efficiency(), 0.9) << weight;
    EXPECT_GE(traffic.bytes, traffic.requests * 32 * 7) << weight;
  }
}

TEST_F(CudaSimulated, OneQueryHasItsKeysSplitAndMerged) {
  const Tensor cache = ones({1, 100, 128}, on_gpu(kFloat16));
  const Tensor query = ones({1, 1, 128}, on_gpu(kFloat32));
  const Tensor out = empty_like(query);
  EXPECT_EQ(growth(&Counters::launches, [&] { nn::attention(out, query, cache, cache); }), 2);
}

TEST_F(CudaSimulated, ScatteringOneIndexInPlaceIsOneLaunch) {
  const Tensor cache = zeros({2, 9, 4}, on_gpu());
  const Tensor index = full({}, 7, on_gpu(kInt64)).expand({2, 1, 4});
  const Tensor entries = ones({2, 1, 4}, on_gpu());
  EXPECT_EQ(growth(&Counters::launches,
                   [&] {
                     scatter(cache, 1, index, entries, {{.non_blocking = true}, cache});
                   }),
            1);
  EXPECT_TRUE(is_all(cache.select(1, 7), 1));
  EXPECT_TRUE(is_all(cache.narrow(1, 0, 7), 0));
}

TEST_F(CudaSimulated, DroppingATensorOfTheDefaultStreamRecordsNoEvent) {
  Tensor x = zeros({50}, on_gpu());
  EXPECT_EQ(growth(&Counters::event_records, [&] { x = {}; }), 0);
}

TEST(CudaSimulatedDeathTest, WithoutTheCacheEachBlockIsExactlyItsOwnAllocation) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto work_and_exit = [] {
    setenv("PLAIT_CUDA_CACHE", "0", 1);
    Tensor x = zeros({100}, {.dtype = kUInt8, .device = kGpu});
    const Tensor y = zeros({7}, {.dtype = kUInt8, .device = kGpu});
    const bool is_exact = cuda_sim::counters().device_bytes == 107;
    x = {};
    std::exit(is_exact && cuda_sim::counters().device_bytes == 7 ? 0 : 1);
  };
  EXPECT_EXIT(work_and_exit(), testing::ExitedWithCode(0), "");
}

TEST_F(CudaSimulated, OnlyTheNarrowerDtypeCrossesTheBusAndNothingTwice) {
  const Device cpu = Device::cpu();
  for (const auto& [to, from] :
       {std::pair<Device, Device>(kGpu, cpu), {cpu, kGpu}, {kOtherGpu, kGpu}}) {
    const auto moved = [to = to](ScalarType dtype, const Tensor& src) {
      const Tensor dst = empty({10, 20}, {.dtype = dtype, .device = to});
      return growth(&Counters::bus_bytes, [&] {
        dst.copy_(src);
        cu::synchronize(kOtherGpu);  // a copy between GPUs has only been enqueued
      });
    };
    const Tensor src = zeros({20, 40}, {.dtype = kFloat32, .device = from});
    EXPECT_EQ(moved(kFloat16, src.slice(0, 0, 10).slice(1, 0, 20)), 200 * 2);
    EXPECT_EQ(moved(kFloat64, src.slice(1, 0, 40, 4).transpose(0, 1)), 200 * 4);
    EXPECT_EQ(moved(kFloat32, src.select(1, 0)), 20 * 4);
  }
}

TEST_F(CudaSimulated, TheGpuRatherThanTheHostReordersADenseTransfer) {
  const Tensor host = zeros({20, 40}).transpose(0, 1);
  const Tensor device = empty({40, 20}, on_gpu(kFloat32));
  const auto staged = [] { return cu::pinned_allocator()->stats().allocations; };
  const auto before = staged();
  EXPECT_EQ(growth(&Counters::launches, [&] { device.copy_(host.flip({0})); }), 1);
  EXPECT_EQ(growth(&Counters::launches, [&] { host.copy_(device); }), 1);
  EXPECT_EQ(growth(&Counters::launches, [&] { host.to(kGpu).cpu(); }), 0);
  EXPECT_EQ(staged(), before);
}

TEST_F(CudaSimulated, AsynchronousWorkNeverMakesTheHostWait) {
  const Context context = {.stream = Stream::create(kGpu), .non_blocking = true};
  const Tensor result = empty({50}, pinned());
  const auto work = [&] {
    const Tensor x = full({50}, 3, {.dtype = kUInt8}).to(kGpu, kInt32, context);
    result.copy_(zeros({50}, on_gpu()).copy_(x.copy_(x.flip({0}), context), context), context);
  };
  EXPECT_EQ(growth(&Counters::host_waits, work), 0);
  context.stream.synchronize();
  EXPECT_TRUE(is_all(result, 3));
}

TEST_F(CudaSimulated, AFailedAllocationIsRetriedAfterTheCacheIsEmptied) {
  cu::allocator(kGpu)->trim();
  gpu_bytes(12 * kMiB);
  cuda_sim::fail_allocations(1);
  const Tensor x = gpu_bytes(30 * kMiB);
  EXPECT_EQ(cu::allocator(kGpu)->stats().reserved_bytes, 30 * kMiB);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  cuda_sim::fail_allocations(1);
  EXPECT_TRUE(cu::is_pinned(empty({7 * kMiB}, pinned(kUInt8))));
}

TEST_F(CudaSimulated, ATransferThatGetsNoStagingMemoryWritesNothing) {
  const Tensor dst = zeros({3 * kMiB}, on_gpu(kUInt8));
  cu::allocator(kGpu)->trim();
  cu::allocator(kGpu)->set_limit(0);
  const Tensor host = ones({18 * kMiB}, {.dtype = kUInt8});
  cuda_sim::fail_allocations(1000);
  cu::pinned_allocator()->trim();
  EXPECT_ERROR(OutOfMemory, "no pinned memory", dst.copy_(host.slice(0, 0, {}, 6)));
  cuda_sim::fail_allocations(0);
  EXPECT_TRUE(is_all(dst.slice(0, 0, 100), 0));
}

/// Lets the failures of `FailingAllocations` strike the GPU's memory too.
struct FaultsInTheRuntime {
  FaultsInTheRuntime() {
    is_outside_plait = cuda_sim::InsideRuntime::holds;
    cuda_sim::set_allocation_hook(allocation_fails);
  }
  ~FaultsInTheRuntime() { cuda_sim::set_allocation_hook(nullptr); }
};

TEST_F(CudaSimulated, EachAllocationMayFail) {
  if (!cuda_sim::checks_races()) GTEST_SKIP() << "it runs once, where races are checked too";
  const FaultsInTheRuntime faults;
  for (const CudaDevice gpu : {kGpu, kOtherGpu}) {
    cu::allocator(gpu)->trim();
    cu::allocator(gpu)->set_limit(kMiB);  // whole segments are slow to simulate
  }
  EXPECT_EQ(fail_each_allocation(kGpu), "");
}

TEST(CudaSimulatedDeathTest, AProductIsFinishedOnceWhereverCublasGivesUp) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto multiply = [] {
    setenv("PLAIT_CUDA_TILE_KIB", "1", 1);  // three tiles, of 8 columns
    const Tensor x = ones({9, 32}, {.device = kGpu});
    const Tensor columns = arange(20, {.dtype = kFloat32});
    const nn::Weight weight(columns.unsqueeze(1).expand({20, 32}).to(kGpu, kFloat16));
    static std::int64_t most_products = 0;
    for (const int tiles : {3, 2, 1, 0}) {
      const Tensor out = ones({9, 20}, {.device = kGpu});
      most_products = cuda_sim::counters().cublas_products + tiles;
      nn::linear(out, x, weight, {.residual = out});
      if (cuda_sim::counters().cublas_products != most_products) std::exit(1);
      if (!out.cpu().equal((columns * 32 + 1).expand({9, 20}))) std::exit(2);
      cuda_sim::set_allocation_hook(
          [] { return cuda_sim::counters().cublas_products == most_products; });
      most_products = -1;
    }
    std::exit(0);
  };
  EXPECT_EXIT(multiply(), testing::ExitedWithCode(0), "");
}

TEST_F(CudaSimulated, BeforeAmpereAProductIsNotSplitIntoBFloat16Terms) {
  const Tensor x = ones({9, 8}, {.device = kOtherGpu});
  const Tensor weight = ones({2, 8}, {.dtype = kBFloat16, .device = kOtherGpu});
  const Tensor out = empty({9, 2}, {.device = kOtherGpu});
  EXPECT_EQ(growth(&Counters::launches, [&] { nn::linear(out, x, weight); }), 3);
  EXPECT_TRUE(is_all(out, 8));
}

TEST(CudaSimulatedDeathTest, EachAllocationOfTheFirstCallsMayFail) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // a new process
  const auto first_calls = [] {
    const FaultsInTheRuntime faults;
    const Stream stream = Stream::create(kOtherGpu);
    const Tensor x = ones({9, 9}, {.allocator = cu::pinned_allocator()})
                         .to(kOtherGpu, {.stream = stream, .non_blocking = true});
    const Tensor out = empty_like(x);
    nn::linear(out, x, x, {}, {.stream = stream});
    return out.select(0, 8).select(0, 8).item<float>() == 9;
  };
  EXPECT_EXIT(fail_each_first_allocation(first_calls), testing::ExitedWithCode(0), "");
}

TEST(CudaSimulatedDeathTest, WorkOnOneGpuStartsNoContextOnAnother) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto work_and_exit = [] {
    {
      const Context context = {.stream = Stream::create(kOtherGpu), .non_blocking = true};
      const Tensor x = ones({9, 9}).to(kOtherGpu, context);
      nn::linear(empty_like(x), x, x, {}, context);
      context.stream.record().synchronize();
      x.to(kFloat64).cpu();
    }
    for (const CudaDevice gpu : {kGpu, kOtherGpu}) cu::allocator(gpu)->trim();
    cu::pinned_allocator()->trim();
    std::exit(static_cast<int>(cuda_sim::counters().contexts));
  };
  EXPECT_EXIT(work_and_exit(), testing::ExitedWithCode(0b10), "");
}

TEST_F(CudaSimulated, AForkedChildDropsTensorsWithoutCallingCuda) {
  const Context context = {.stream = Stream::create(kGpu), .non_blocking = true};
  Tensor host = ones({50}, pinned());
  Tensor device = host.to(kGpu, context);
  const pid_t child = fork();
  if (child == 0) {
    cuda_sim::shut_down();
    host = device = {};
    _exit(throws([] { empty({50}, pinned()); }, ErrorCode::DeviceUnavailable, "forked") ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(CudaSimulated, AFailedLaunchIsReportedOnceWithItsRemedy) {
  const Tensor x = zeros({50}, on_gpu());
  cuda_sim::fail_next_launch(cudaErrorNoKernelImageForDevice);
  EXPECT_ERROR(Cuda, "CMAKE_CUDA_ARCHITECTURES", x.fill_(1));
  cuda_sim::fail_next_launch(cudaErrorLaunchOutOfResources);
  EXPECT_ERROR(Cuda, "copy_", x.copy_(ones({50}, {.dtype = kUInt8})));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_TRUE(is_all(x, 0));
}

TEST_F(CudaSimulated, ErrorsThatEndCudaSaySoAndNameTheDriver) {
  const Tensor x = zeros({50}, on_gpu());
  for (const int error : {226, 721, 810}) {
    cuda_sim::fail_next_launch(static_cast<cudaError_t>(error));
    EXPECT_ERROR(Cuda, "can no longer use CUDA; the driver is for CUDA 13.2", x.fill_(1));
  }
}

TEST_F(CudaSimulated, AfterAFaultEveryCallSaysSoAndTensorsCanStillBeDropped) {
  {
    const Stream stream = Stream::create(kGpu);
    const Tensor x = zeros({50}, on_gpu());
    const Tensor y = zeros({50}, on_gpu()).fill_(1, {.stream = stream});
    cu::synchronize(kGpu);
    cuda_sim::set_permanent_error(cudaErrorIllegalAddress);
    EXPECT_ERROR(Cuda, "can no longer use CUDA", x.fill_(1));
    EXPECT_ERROR(Cuda, "cudaErrorIllegalAddress", y.cpu());
    EXPECT_ERROR(Cuda, "Stream::synchronize", stream.synchronize());
    EXPECT_TRUE(is_all(ones({50}).clone(), 1)) << "the CPU goes on working";
  }
  cuda_sim::set_permanent_error(cudaSuccess);
  cu::allocator(kGpu)->trim();
  EXPECT_EQ(cu::allocator(kGpu)->stats().allocated_bytes, 0);
}

TEST_F(CudaSimulated, AKernelThatStraysIntoABlocksSlackIsCaught) {
#ifndef PLAIT_ASAN
  GTEST_SKIP() << "only a build with AddressSanitizer poisons memory";
#endif
  if (cuda_sim::checks_races()) GTEST_SKIP() << "needs kernels built with AddressSanitizer";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const Tensor x = empty({100}, on_gpu());
  const Tensor too_long = from_blob(x.mutable_data_ptr<std::int32_t>(), {101}, {.device = kGpu});
  EXPECT_DEATH((too_long.fill_(1), cu::synchronize(kGpu)), "use-after-poison");
}

}  // namespace
}  // namespace plait::test
