// The vectorised casts use the GPU's conversion instructions, so they are tried on every input.

#include "tests/cuda/cuda_test.h"
#include "tests/cuda/test_kernels.h"
#include "tests/support/view_check.h"

namespace plait::test {
namespace {

constexpr ScalarType kSmallFloats[] = {kFloat16,     kBFloat16,        kFloat8_e4m3fn,
                                       kFloat8_e5m2, kFloat8_e4m3fnuz, kFloat8_e5m2fnuz};

#ifdef PLAIT_CUDA_SIMULATOR
constexpr bool kSimulated = true;
#else
constexpr bool kSimulated = false;
#endif

using CudaFastCast = CudaTest;

// An instruction takes two elements, and a kernel takes the ends of a row one by one. Starting the
// same inputs one element later moves each into the other half.
TEST_F(CudaFastCast, EveryInputOfEightOrSixteenBitsInBothHalvesOfAPair) {
  std::vector<ScalarType> sources(std::begin(kSmallFloats), std::end(kSmallFloats));
  sources.push_back(kUInt8);
  for (const ScalarType from : sources) {
    Bytes inputs = telling_inputs(from);
    inputs.insert(inputs.begin(), element_size(from), std::byte{1});
    for (const ScalarType to : {kFloat32, kFloat16, kBFloat16, kFloat8_e4m3fn, kFloat8_e5m2}) {
      const Bytes expected = reference_convert(from, inputs, to);
      EXPECT_EQ(check_conversion(kGpu, from, inputs, to, expected), "");
      if (kSimulated) continue;  // the suite for every device has done the other half
      const Bytes unshifted = telling_inputs(from);
      EXPECT_EQ(check_conversion(kGpu, from, unshifted, to, reference_convert(from, unshifted, to)),
                "");
    }
  }
}

// A GPU needs a second or two for all 2^32; the simulator takes an even sample.
TEST_F(CudaFastCast, EveryFloat32InBothHalvesOfAPair) {
  constexpr std::int64_t kBatch = kSimulated ? 1 << 14 : 1 << 26;
  constexpr std::uint32_t kStep = kSimulated ? (1 << 18) - 1 : 1;
  const Tensor bits = empty({kBatch}, on_gpu(kUInt32));
  const Tensor source = bits.reinterpret(kFloat32);
  for (const std::uint32_t shift : {0, 1}) {
    for (std::int64_t first = 0; first + kBatch * kStep <= std::int64_t{1} << 32;
         first += kBatch * kStep) {
      write_sequence(bits, static_cast<std::uint32_t>(first) + shift, kStep);
      for (const ScalarType to : kSmallFloats) {
        ASSERT_EQ(count_wrong_casts(source.to(to), source), 0) << to << " from bits " << first;
      }
    }
  }
}

TEST_F(CudaFastCast, TheComparisonNoticesAWrongElement) {
  const Tensor source = arange(100, on_gpu(kFloat32));
  const Tensor converted = source.to(kFloat16);
  converted.slice(0, 40, 43).fill_(NAN);
  EXPECT_EQ(count_wrong_casts(converted, source), 3);
}

}  // namespace
}  // namespace plait::test
