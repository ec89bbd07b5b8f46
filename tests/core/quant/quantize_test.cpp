#include <plait/quantize.h>

#include <cfenv>
#include <cfloat>
#include <cmath>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "tests/support/device_test.h"
#include "tests/support/expect_error.h"
#include "tests/support/quantize_reference.h"

namespace plait::test {
namespace {

using Ints = std::vector<int>;
using Floats = std::vector<float>;

const auto kPerTensor = Granularity::per_tensor();
Granularity channel(std::int64_t axis) { return Granularity::per_channel(axis); }
Granularity blocks(const Dims& block) { return Granularity::per_block(block); }

Ints bytes_of(const Tensor& codes) {
  return codes.reinterpret(codes.scalar_type() == kQInt8 ? kInt8 : kUInt8).to_vector<int>();
}

/// Finite, of both signs and many magnitudes.
Tensor weights(const Dims& sizes, std::uint32_t seed) {
  std::mt19937 random(seed);
  Floats values(static_cast<std::size_t>(TensorSpec{kFloat32, sizes}.numel()));
  for (float& value : values) {
    value = std::ldexp(static_cast<float>(random() % 2001) - 900, -static_cast<int>(random() % 12));
  }
  return from_values(values).view(sizes);
}

struct Shape {
  Dims sizes;
  Granularity granularity;
};

// Rows and blocks on both sides of a vector's length and of the CPU's pieces of 1024 values.
const Shape kShapes[] = {
    {{}, kPerTensor},
    {{3, 371}, kPerTensor},
    {{5, 3}, kPerTensor},
    {{5, 259}, channel(0)},
    {{17, 70}, channel(-1)},
    {{350, 3}, channel(1)},
    {{2, 3, 4, 9}, channel(1)},
    {{9, 128}, blocks({1, 32})},
    {{7, 165}, blocks({32})},
    {{11, 99}, blocks({4, 40})},
    {{13, 83}, blocks({5, 16})},
    {{3, 5, 7}, blocks({2, 2, 3})},
    {{6, 1}, blocks({4, 128})},
    {{2, 33}, blocks({1})},
};

/// Each of the three operations against the reference.
void check_all(const QuantizeCase& given, Device device, ScalarType value_dtype,
               const Context& context = {}) {
  const Tensor values = given.values.to(device, value_dtype);
  const Tensor codes = quantize(values, given.dtype, given.params, context);
  ASSERT_EQ(check_quantize(values, given.dtype, given.params, codes), "");
  const std::int64_t length = values.dim() == 0 ? 1 : values.size(-1);
  const Tensor back = dequantize(codes, given.params, {value_dtype, length}, context);
  ASSERT_EQ(back.spec(), values.spec());
  ASSERT_EQ(check_dequantize(codes, given.params, back), "");

  const bool symmetric = is_float8_type(given.dtype) || !given.params.zero_point.defined();
  const Tensor finite = weights(values.sizes(), 7).to(device, value_dtype);
  const QuantParams chosen =
      choose_quant_params(finite, given.dtype, {given.params.granularity, symmetric}, context);
  ASSERT_EQ(chosen.scale.device(), device);
  ASSERT_EQ(check_chosen(finite, given.dtype, symmetric, chosen), "");
}

void check_every_shape(Device device) {
  constexpr ScalarType kValueDtypes[] = {kFloat32, kFloat32, kBFloat16, kFloat32, kFloat16};
  std::uint32_t seed = 0;
  for (const Shape& shape : kShapes) {
    for (const ScalarType dtype : kCodeDtypes) {
      ++seed;
      check_all({dtype, shape.sizes, shape.granularity, seed}, device, kValueDtypes[seed % 5]);
    }
  }
}

class Quantize : public DeviceTest {
 protected:
  static Tensor floats(const Floats& values) { return from_values(values, on_device()); }
};
PLAIT_TEST_ON_EVERY_DEVICE(Quantize);

TEST_P(Quantize, MatchesTheReferenceForEveryDtypeAndGranularity) { check_every_shape(device()); }

TEST_P(Quantize, RoundsTiesToEvenAndSaturates) {
  const Tensor x = floats({0.25, 0.75, -0.25, -0.75, 63.75, -100, INFINITY, -INFINITY, NAN});
  EXPECT_EQ(bytes_of(quantize(x, kQInt8, 0.5)), (Ints{0, 2, 0, -2, 127, -128, 127, -128, 0}));
  EXPECT_EQ(bytes_of(quantize(x, kQUInt8, 0.5, 11)), (Ints{12, 12, 10, 10, 138, 0, 255, 0, 11}));
  EXPECT_EQ(quantize(x, kQInt32, 0x1p-26).reinterpret(kInt32).to_vector<int>(),
            (Ints{1 << 24, 3 << 24, -(1 << 24), -(3 << 24), INT32_MAX, INT32_MIN, INT32_MAX,
                  INT32_MIN, 0}));
}

TEST_P(Quantize, EveryFloat8SaturatesWhereACastWouldNot) {
  const Tensor x = floats({1e6, -INFINITY, 3});
  EXPECT_EQ(bytes_of(quantize(x, kFloat8_e5m2, 2)), (Ints{0x7b, 0xfb, 0x3e}));
  EXPECT_EQ(bytes_of(quantize(x, kFloat8_e4m3fn, 2)), (Ints{0x7e, 0xfe, 0x3c}));
  EXPECT_EQ(bytes_of(quantize(x, kFloat8_e5m2fnuz, 2)), (Ints{0x7f, 0xff, 0x42}));
  EXPECT_EQ(bytes_of(quantize(x, kFloat8_e4m3fnuz, 2)), (Ints{0x7f, 0xff, 0x44}));
}

TEST_P(Quantize, EveryBFloat16RoundsToEveryFloat8) {
  const Tensor x = arange(1 << 16, on_device(kUInt16)).reinterpret(kBFloat16);
  for (const ScalarType dtype : kCodeDtypes) {
    if (!is_float8_type(dtype)) continue;
    EXPECT_EQ(check_quantize(x, dtype, {ones({})}, quantize(x, dtype, 1)), "");
  }
}

TEST_P(Quantize, EveryByteDequantizes) {
  const Tensor bytes = arange(256, on_device(kUInt8));
  for (const ScalarType dtype : kCodeDtypes) {
    const QuantParams params = {full({}, 0.3), full({}, is_float8_type(dtype) ? 0 : 3, {kInt8})};
    const Tensor codes = bytes.reinterpret(dtype);
    EXPECT_EQ(check_dequantize(codes, params, dequantize(codes, params)), "");
  }
}

TEST_P(Quantize, PackedRowsStartANewByteWithTheFirstValueInTheLowBits) {
  const Tensor x = floats({1, 2, 3, 0, 1, 2}).view({2, 3});
  const Tensor nibbles = quantize(x, kQUInt4x2, 1);
  EXPECT_EQ(nibbles.sizes(), (Dims{2, 2}));
  EXPECT_EQ(bytes_of(nibbles), (Ints{0x21, 0x03, 0x10, 0x02}));
  EXPECT_EQ(bytes_of(quantize(x, kQUInt2x4, 1)), (Ints{0b111001, 0b100100}));

  EXPECT_TRUE(equal(dequantize(nibbles, 1, 0, {.length = 3}), x));
  EXPECT_EQ(dequantize(nibbles, 1).to_vector<float>(), (Floats{1, 2, 3, 0, 0, 1, 2, 0}));
  EXPECT_ERROR(InvalidArgument, "holds 3 to 4 values", dequantize(nibbles, 1, 0, {.length = 2}));
  EXPECT_ERROR(InvalidArgument, "holds 3 values",
               dequantize(quantize(x, kQInt8, 1), 1, 0, {.length = 2}));
}

TEST_P(Quantize, TakesAnyViewOfValuesCodesAndScales) {
  using View = Tensor (*)(const Tensor&);
  const View views[] = {
      [](const Tensor& t) {
        return t.permute({2, 0, 1});
      },
      [](const Tensor& t) {
        return t.flip({0, 2}).transpose(0, 1);
      },
      [](const Tensor& t) { return t.slice(2, 1, std::nullopt, 2).narrow(1, 1, 3); },
      [](const Tensor& t) {
        return t.narrow(1, 2, 1).expand({-1, 4, -1});
      },
  };
  std::uint32_t seed = 0;
  for (const View view : views) {
    for (const Granularity& granularity : {kPerTensor, channel(1), blocks({2, 3, 4})}) {
      for (const ScalarType dtype : {kQUInt8, kQUInt4x2, kFloat8_e4m3fn}) {
        const Tensor values = view(weights({6, 5, 14}, ++seed).to(device()));
        QuantParams params = choose_quant_params(values, dtype, {granularity});
        ASSERT_EQ(check_chosen(values, dtype, is_float8_type(dtype), params), "");
        if (params.scale.dim() > 0) params.scale = params.scale.flip({0});
        ASSERT_EQ(check_quantize(values, dtype, params, quantize(values, dtype, params)), "");

        const Tensor codes = view(quantize(weights({6, 5, 28}, seed).to(device()), dtype, 4));
        Dims sizes = codes.sizes();
        if (dtype == kQUInt4x2) sizes[2] *= 2;
        params = QuantizeCase(dtype, sizes, granularity, seed).params;
        ASSERT_EQ(check_dequantize(codes, params, dequantize(codes, params)), "");
      }
    }
  }
}

TEST_P(Quantize, ValuesAndCodesNeedNotBeAligned) {
  const QuantizeCase given(kQInt8, {2, 64}, channel(0), 1);
  const auto shifted = [](const Tensor& t) {
    return empty({t.numel() + 1}, on_device(t.scalar_type())).slice(0, 1).view(t.sizes()).copy_(t);
  };
  const Tensor values = shifted(given.values.to(kFloat16));
  const Tensor codes = shifted(quantize(values, kQInt8, given.params));
  EXPECT_EQ(check_quantize(values, kQInt8, given.params, codes), "");
  EXPECT_EQ(check_dequantize(codes, given.params, dequantize(codes, given.params)), "");
}

TEST_P(Quantize, OneExtremeAnywhereInALongBlockSetsItsScale) {
  constexpr std::int64_t kLength = 17'000;
  for (const std::int64_t at : {0, 263, 2047, 9001, 16'999}) {
    const Tensor x = ones({kLength}, on_device(kBFloat16));
    x.select(0, at).fill_(-896);
    EXPECT_EQ(choose_quant_params(x, kFloat8_e4m3fn).scale.item<float>(), 2) << at;
  }
}

TEST_P(Quantize, AllOfTheWorkIsOnTheGivenStream) {
  const Stream stream = device().is_cuda() ? Stream::create(CudaDevice(0)) : Stream();
  const Context context = {.stream = stream, .non_blocking = true};
  const Tensor host = weights({6, 10}, 1).transpose(0, 1);
  const auto round_trip = [&](Tensor values, const Context& on) {
    const QuantParams params = choose_quant_params(values, kQUInt4x2, {blocks({4, 4})}, on);
    const Tensor codes = quantize(std::exchange(values, {}), kQUInt4x2, params, on);
    return dequantize(codes, params, {kFloat64}, on).to_vector<double>(on);
  };
  EXPECT_EQ(round_trip(host.to(device(), context), context), round_trip(host, {}));
}

TEST_P(Quantize, KeepsTheOrderOfAxesInMemory) {
  const Tensor x = weights({2, 3, 4, 6}, 1).to(device()).contiguous(MemoryFormat::ChannelsLast);
  const Tensor codes = quantize(x, kQInt8, 8);
  EXPECT_EQ(codes.strides(), x.strides());
  EXPECT_EQ(dequantize(codes, 8).strides(), x.strides());
  EXPECT_TRUE(quantize(x, kQUInt4x2, 8).is_contiguous());
}

TEST_P(Quantize, OtherFloatsPassThroughFloat32) {
  for (const ScalarType dtype : {kFloat64, kFloat8_e5m2}) {
    check_all({kQUInt8, {4, 9}, channel(0), 1}, device(), dtype);
  }
}

TEST_P(Quantize, TakesScalesAsCheckpointsHoldThem) {
  const Tensor x = floats({2, 4, 8, 16}).view({2, 2});
  const Tensor scale = from_values<BFloat16>({2, 8}).view({2, 1});
  const Tensor zero_point = from_values<std::uint8_t>({0, 10}, on_device(kUInt8));
  EXPECT_EQ(bytes_of(quantize(x, kQInt8, {scale, zero_point, channel(0)})), (Ints{1, 2, 11, 12}));
  EXPECT_EQ(bytes_of(quantize(x, kQInt8, {floats({2})})), (Ints{1, 2, 4, 8}));
  EXPECT_ERROR(InvalidArgument, "f32[2, 1], but values of sizes [2, 2] quantized per channel of",
               quantize(x, kQInt8, {scale.to(kFloat32), {}, channel(1)}));
}

TEST_P(Quantize, EmptyTensorsGiveEmptyResults) {
  const Tensor x = empty({2, 0}, on_device());
  for (const Granularity& granularity : {kPerTensor, channel(0), channel(1), blocks({32})}) {
    const QuantParams params = choose_quant_params(x, kQUInt4x2, {granularity});
    EXPECT_TRUE(equal(params.scale, ones(granularity.scale_sizes({2, 0}))));
    EXPECT_EQ(dequantize(quantize(x, kQUInt4x2, params), params).spec(), x.spec());
  }
}

TEST_P(Quantize, ChosenScalesCoverZeroAndAreAlwaysUsable) {
  const Tensor x = floats({1, 3, 0, -0.F, -1e-44, 0, -FLT_MAX, FLT_MAX, -6, 3}).view({5, 2});
  const QuantParams params = choose_quant_params(x, kQUInt2x4, {channel(0)});
  EXPECT_EQ(params.scale.to_vector<float>(), (Floats{1, 1, FLT_MIN, FLT_MAX / 3 * 2, 3}));
  EXPECT_EQ(params.zero_point.to_vector<int>(), (Ints{0, 0, 0, 2, 2}));
  EXPECT_EQ(check_quantize(x, kQUInt2x4, params, quantize(x, kQUInt2x4, params)), "");

  const QuantParams float8 = choose_quant_params(floats({-896, 1}), kFloat8_e4m3fn);
  EXPECT_EQ(float8.scale.item<float>(), 2);
  EXPECT_FALSE(float8.zero_point.defined());
}

TEST_P(Quantize, NoScaleIsChosenForNanOrInfinity) {
  for (const float bad : {NAN, -NAN, INFINITY, -INFINITY}) {
    EXPECT_ERROR(InvalidArgument, "so the scale at [1] cannot cover it",
                 choose_quant_params(floats({1, 2, bad, 4}), kQInt8, {blocks({2})}));
  }
}

TEST_P(Quantize, RefusesBadScalesAndZeroPointsByName) {
  const Tensor x = ones({2, 2}, on_device());
  for (const double bad : {0.0, -1.0, 1e-40, 1e40, double{NAN}, double{INFINITY}}) {
    EXPECT_ERROR(InvalidArgument, "quantize: the scale is " + to_string(Scalar(bad)),
                 quantize(x, kQInt8, bad));
  }
  const Tensor codes = quantize(x, kQInt8, 1);
  EXPECT_ERROR(InvalidArgument, "dequantize: the scale at [1, 0] is -2",
               dequantize(codes, {floats({1, 1, -2, 1}).view({2, 2}), {}, blocks({1})}));
  EXPECT_ERROR(OutOfRange, "zero point is 128; for qint8 it must be from -128 to 127",
               quantize(x, kQInt8, 1, 128));
  EXPECT_ERROR(OutOfRange, "from 0 to 15", quantize(x, kQUInt4x2, 1, -1));
  EXPECT_ERROR(OutOfRange, "for float8_e5m2 it must be 0", quantize(x, kFloat8_e5m2, 1, 1));
  EXPECT_ERROR(OutOfRange, "zero point is 18446744073709551615",
               quantize(x, kQInt8, {ones({}), full({}, UINT64_MAX, {kUInt64})}));
  EXPECT_ERROR(InvalidArgument, "an integer dtype", quantize(x, kQInt8, {ones({}), ones({})}));
  EXPECT_ERROR(InvalidArgument, "a floating dtype", quantize(x, kQInt8, {ones({}, {kInt32})}));
  EXPECT_ERROR(InvalidArgument, "scale is not defined", quantize(x, kQInt8, QuantParams()));
  EXPECT_ERROR(InvalidArgument, "per tensor need sizes []", quantize(x, kQInt8, {ones({2})}));
}

TEST(QuantizeOnHost, RefusesWhatHasNoMeaning) {
  const Tensor x = ones({2, 2});
  EXPECT_ERROR(Unsupported, "int8 is not a dtype of codes", quantize(x, kInt8, 1));
  EXPECT_ERROR(Unsupported, "float32 is not a dtype of codes", dequantize(x, 1));
  EXPECT_ERROR(Unsupported, "i32[2, 2] does not hold real", quantize(x.to(kInt32), kQInt8, 1));
  EXPECT_ERROR(Unsupported, "cannot give int32",
               dequantize(quantize(x, kQInt8, 1), 1, 0, {kInt32}));
  EXPECT_ERROR(InvalidArgument, "not defined", quantize(Tensor(), kQInt8, 1));
  EXPECT_ERROR(InvalidArgument, "always symmetric",
               choose_quant_params(x, kFloat8_e5m2, {.symmetric = false}));
  EXPECT_ERROR(OutOfRange, "too few axes", choose_quant_params(x, kQInt8, {channel(-3)}));
  EXPECT_ERROR(OutOfRange, "per block of [1, 1, 1]", blocks({1, 1, 1}).scale_sizes({2, 2}));
  EXPECT_ERROR(InvalidArgument, "each at least 1", blocks({128, 0}));
}

TEST(QuantizeOnHost, GranularityCountsRaggedBlocks) {
  EXPECT_EQ(kPerTensor.scale_sizes({3, 300, 129}), Dims());
  EXPECT_EQ(channel(-2).scale_sizes({3, 300, 129}), Dims{300});
  EXPECT_EQ(blocks({128, 128}).scale_sizes({3, 300, 129}), (Dims{3, 3, 2}));
  EXPECT_EQ(blocks({INT64_MAX}).scale_sizes({3, 300}), (Dims{3, 1}));
}

TEST(QuantizeOnHost, EveryInstructionSetMatchesTheReference) {
  on_every_simd_target([] { check_every_shape(Device::cpu()); });
}

/// A thread for each task, however few cores the machine has.
class ThreeThreads final : public Executor {
 public:
  int concurrency() const override { return 3; }
  void run(int count, Task task) override {
    std::vector<std::jthread> threads;
    for (tasks = 0; tasks < count; ++tasks) threads.emplace_back(task, tasks);
  }

  int tasks = 0;
};

TEST(QuantizeOnHost, ThreadsSplitRowsBlocksAndBytesAnywhere) {
  ThreeThreads executor;
  const Context context = {.executor = &executor};
  check_all({kQUInt2x4, {599, 331}, blocks({128, 128}), 1}, Device::cpu(), kFloat32, context);
  check_all({kQInt8, {599, 331}, blocks({2, 5}), 2}, Device::cpu(), kBFloat16, context);
  EXPECT_EQ(executor.tasks, 3);
  check_all({kQInt8, {20'011}, kPerTensor, 3}, Device::cpu(), kFloat32);  // interleaved runs
}

TEST(QuantizeOnHost, RoundingModeAndFlushToZeroChangeNothing) {
  const Tensor x = weights({4, 50}, 3);
  const Tensor tiny = from_values<float>({7e-39F, -1e-38F, 2e-38F});
  const auto results = [&] {
    std::vector<Tensor> all = {dequantize(quantize(tiny, kFloat8_e5m2, 0x1p-126), 0x1p-126)};
    for (const ScalarType dtype : kCodeDtypes) {
      const QuantParams params = choose_quant_params(x, dtype, {channel(0)});
      const Tensor codes = quantize(x, dtype, params);
      all.insert(all.end(), {params.scale, codes, dequantize(codes, params, {.length = 50}),
                             quantize(x, dtype, 0.1), quantize(tiny, dtype, 0x1p-126)});
    }
    return all;
  };
  const std::vector<Tensor> expected = results();
  std::fenv_t saved;
  std::fegetenv(&saved);
  std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
  _mm_setcsr(_mm_getcsr() | 0x8040);  // flush to zero, and denormals are zero
#endif
  const std::vector<Tensor> actual = results();
  std::fesetenv(&saved);
  for (std::size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(equal(actual[i], expected[i])) << i;
}

}  // namespace
}  // namespace plait::test
