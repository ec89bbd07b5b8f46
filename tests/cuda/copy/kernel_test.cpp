// Shapes chosen to reach each kernel and its edges. The suite for every device adds random ones.

#include <plait/nn/ops.h>

#include <utility>

#include "cuda/device/pieces.h"
#include "tests/cuda/cuda_test.h"
#include "tests/support/quantize_reference.h"
#include "tests/support/view_check.h"

namespace plait::test {
namespace {

struct Pair {
  ScalarType to;
  ScalarType from;
};

// Every width, every ratio of widths that is vectorised, and casts that are not.
constexpr Pair kPairs[] = {
    {kUInt8, kUInt8},         {kInt16, kInt16},           {kFloat32, kFloat32},
    {kFloat64, kFloat64},     {kComplex128, kComplex128}, {kFloat16, kBFloat16},
    {kBFloat16, kFloat32},    {kFloat32, kFloat16},       {kFloat8_e4m3fn, kBFloat16},
    {kFloat16, kFloat8_e5m2}, {kFloat8_e5m2, kFloat32},   {kFloat32, kUInt8},
    {kInt32, kInt64},         {kFloat64, kFloat32},       {kInt8, kFloat64},
    {kComplex32, kComplex64}};

class CudaKernels : public CudaTest {
 protected:
  void TearDown() override {
    detail::gpu::index_limits = {};
    CudaTest::TearDown();
  }

  static std::string permute(Pair pair, const Dims& sizes, const Dims& order) {
    const View src = dense_view(pair.from, sizes, order);
    return check_copy(kGpu, dense_view(pair.to, src.sizes), src);
  }

  static void try_random_views(int count, Device dst_device, Device src_device,
                               const Context& context = {}) {
    Random random(count);
    for (int i = 0; i < count; ++i) {
      const Pair pair = kPairs[i % std::size(kPairs)];
      const Dims sizes = random_sizes(random, 4, 1500);
      const View dst = random_view(random, pair.to, sizes, false);
      const View src = random_view(random, pair.from, sizes, true);
      ASSERT_EQ(check_copy(dst_device, dst, src_device, src, context), "");
      if (dst_device == src_device) {
        ASSERT_EQ(check_fill(dst_device, dst, context), "");
      }
    }
  }
};

TEST_F(CudaKernels, FlatCopiesWithEveryKindOfHeadAndTail) {
  for (const auto [to, from] : kPairs) {
    for (const auto& [dst_lead, src_lead] : {std::pair(0, 0), {1, 1}, {15, 15}, {3, 0}, {0, 5}}) {
      for (const int count : {1, 15, 16, 49, 2100}) {
        EXPECT_EQ(check_copy(kGpu, {to, {count}, {1}, dst_lead}, {from, {count}, {1}, src_lead}),
                  "");
      }
    }
  }
}

TEST_F(CudaKernels, RowsThatAreSlicedFlippedSteppedOrBroadcast) {
  const Dims sizes = {3, 5, 37};
  for (const auto [to, from] : kPairs) {
    for (const Dims& dst_strides : {Dims{240, 48, 1}, Dims{200, 39, 1}}) {
      EXPECT_EQ(check_fill(kGpu, {to, sizes, dst_strides, 3}), "");
      for (const Dims& src_strides :
           {Dims{48, 144, 1}, Dims{0, 41, -1}, Dims{400, 80, 2}, Dims{5, 1, 0}}) {
        EXPECT_EQ(check_copy(kGpu, {to, sizes, dst_strides}, {from, sizes, src_strides}), "");
      }
    }
  }
}

TEST_F(CudaKernels, TransposesOfWholeAndPartialTiles) {
  for (const Pair pair : kPairs) {
    EXPECT_EQ(permute(pair, {144, 160}, {1, 0}), "");
    EXPECT_EQ(permute(pair, {2, 16, 48}, {0, 2, 1}), "");
    EXPECT_EQ(permute(pair, {2, 67, 65}, {0, 2, 1}), "");
  }
}

TEST_F(CudaKernels, PermutationsOfManyShortAxes) {
  for (const Pair pair : kPairs) {
    EXPECT_EQ(permute(pair, {4, 8, 2, 4, 4}, {4, 3, 2, 1, 0}), "");
    EXPECT_EQ(permute(pair, {5, 7, 3, 3}, {3, 2, 1, 0}), "");
    EXPECT_EQ(permute(pair, {2, 16, 16}, {2, 1, 0}), "");
  }
}

TEST_F(CudaKernels, InterleavingTwoToFourChannelsBothWays) {
  const Pair pairs[] = {{kUInt8, kUInt8},    {kInt16, kInt16},    {kInt32, kInt32},
                        {kInt64, kInt64},    {kFloat32, kUInt8},  {kUInt8, kFloat32},
                        {kBFloat16, kUInt8}, {kFloat16, kFloat32}};
  for (const Pair pair : pairs) {
    for (const int channels : {2, 3, 4}) {
      for (const int pixels : {720, 37}) {
        EXPECT_EQ(permute(pair, {3, pixels, channels}, {0, 2, 1}), "");
        EXPECT_EQ(permute(pair, {3, channels, pixels}, {0, 2, 1}), "");
      }
    }
    const View reversed_planes = {pair.from, {64, 3}, {1, -64}};
    EXPECT_EQ(check_copy(kGpu, dense_view(pair.to, {64, 3}), reversed_planes), "");
  }
}

TEST_F(CudaKernels, ComplexElementsAlignedOnlyToTheirParts) {
  for (const ScalarType dtype : {kComplex32, kComplex64, kComplex128}) {
    const ScalarType part = to_real_type(dtype);
    const auto scenario = [&](Device device) {
      const Tensor parts = arange(801, {.dtype = part, .device = device});
      void* second_part = parts.slice(0, 1).mutable_data_ptr();
      const Tensor x = from_blob(second_part, {20, 20}, {.dtype = dtype, .device = device});
      const Tensor transposed = x.transpose(0, 1).contiguous();
      x.slice(0, 0, 10).copy_(transposed.slice(0, 10));
      x.select(1, 3).copy_(x.to(dtype == kComplex64 ? kComplex32 : kComplex64).select(0, 19));
      x.slice(0, 12, 14).fill_(ComplexFloat(-1, -2));
      return parts.to_vector<double>();
    };
    EXPECT_EQ(scenario(kGpu), scenario(Device::cpu())) << dtype;
  }
}

TEST_F(CudaKernels, PlansTooLargeForOneLaunchAreCutUp) {
  detail::gpu::index_limits.elements_per_launch = 300;
  try_random_views(100, kGpu, kGpu);
  EXPECT_EQ(permute({kUInt8, kUInt8}, {1024, 3}, {1, 0}), "");
  EXPECT_EQ(permute({kFloat32, kFloat32}, {32, 64}, {1, 0}), "");
  const Tensor x = arange(1000, on_gpu(kFloat32)).view({20, 50});
  nn::add(x, x, arange(50, on_gpu(kFloat32)));
  const std::vector<int> sums = x.to_vector<int>();
  for (int i = 0; i < 1000; ++i) ASSERT_EQ(sums[i], i + i % 50);
}

TEST_F(CudaKernels, OffsetsOfSixtyFourBits) {
  detail::gpu::index_limits.narrow_offset_bytes = 0;
  try_random_views(100, kGpu, kGpu);
}

TEST_F(CudaKernels, QuantizationDividesInSixtyFourBits) {
  detail::gpu::index_limits.elements_per_launch = 100;
  for (const Dims& block : {Dims{2, 4, 20}, Dims{3, 1}}) {
    const QuantizeCase given(kQUInt4x2, {3, 9, 45}, Granularity::per_block(block), 1);
    const Tensor codes = quantize(given.values.to(kGpu), given.dtype, given.params);
    EXPECT_EQ(check_quantize(given.values, given.dtype, given.params, codes), "");
    const Tensor values = dequantize(codes, given.params, {.length = 45});
    EXPECT_EQ(check_dequantize(codes, given.params, values), "");
    const QuantParams chosen = choose_quant_params(values, kQUInt8, {given.params.granularity});
    EXPECT_EQ(check_chosen(values, kQUInt8, false, chosen), "");
  }
}

TEST_F(CudaKernels, MoreThanFourBillionElements) {
#ifdef PLAIT_CUDA_SIMULATOR
  GTEST_SKIP() << "too slow to simulate; the two tests above lower the limits instead";
#endif
  constexpr std::int64_t kRows = 65536 + 64;
  if (cu::device_properties(kGpu).memory_bytes < 14000 * kMiB)
    GTEST_SKIP() << "needs 14 GB on the GPU";
  const Tensor row = arange(65536, on_gpu(kInt32)).to(kUInt8);
  const Tensor matrix = row.expand({kRows, 65536}).contiguous();
  const Tensor transposed = matrix.transpose(0, 1).contiguous();
  EXPECT_TRUE(is_all(transposed.select(0, -1), 255));
  EXPECT_TRUE(transposed.select(1, -1).equal(row));
  matrix.fill_(7);
  transposed.view({-1}).copy_(matrix.view({-1}));
  EXPECT_TRUE(is_all(transposed.select(1, -1), 7));
  cu::allocator(kGpu)->set_cache_limit(0);
}

using CudaTransfers = CudaKernels;

TEST_F(CudaTransfers, AnyViewsToAndFromTheHost) {
  try_random_views(150, kGpu, Device::cpu());
  try_random_views(150, Device::cpu(), kGpu);
}

TEST_F(CudaTransfers, AnyViewsWithoutBlocking) {
  const Context context = {.stream = Stream::create(kGpu), .non_blocking = true};
  try_random_views(80, kGpu, Device::cpu(), context);
  try_random_views(80, Device::cpu(), kGpu, context);
}

TEST_F(CudaTransfers, AnyViewsBetweenTwoGpus) {
  if (cu::device_count() < 2) GTEST_SKIP() << "needs two GPUs";
  try_random_views(80, kOtherGpu, kGpu);
  try_random_views(81, kGpu, kOtherGpu, {.stream = Stream::create(kGpu)});
  try_random_views(20, kOtherGpu, kOtherGpu);
}

}  // namespace
}  // namespace plait::test
