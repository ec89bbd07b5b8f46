#include <plait/nn/ops.h>

#include <cfenv>
#include <cmath>
#include <limits>

#include "tests/core/nn/cases.h"
#include "tests/support/device_test.h"
#include "tests/support/expect_error.h"
#include "tests/support/nn_reference.h"
#include "tests/support/pretend_threads.h"

namespace plait::test {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

class Nn : public DeviceTest {
 protected:
  static Tensor floats(std::initializer_list<float> values) {
    return from_values(values, on_device());
  }
  static Tensor blank(const Dims& sizes, ScalarType dtype = kFloat32) {
    return zeros(sizes, on_device(dtype));
  }
};
PLAIT_TEST_ON_EVERY_DEVICE(Nn);

TEST_P(Nn, ElementWiseOperationsMatchTheReference) { check_element_wise(device()); }
TEST_P(Nn, NormalizationsMatchTheReference) { check_normalizations(device()); }
TEST_P(Nn, ReductionsMatchTheReference) { check_reductions(device()); }
TEST_P(Nn, EmbeddingMatchesTheReference) { check_embedding(device()); }
TEST_P(Nn, RopeMatchesTheReference) { check_rope(device()); }
TEST_P(Nn, LinearMatchesTheReference) { check_linear(device()); }
TEST_P(Nn, AttentionMatchesTheReference) { check_attention(device()); }
TEST_P(Nn, HiddenPositionsHaveNoEffect) { check_hidden_positions(device()); }

TEST_P(Nn, SumsOfBFloat16AreKeptInFloat32) {
  for (const std::int64_t rows : {1, 32}) {
    const Tensor x = full({rows, 768}, 0.0078125, on_device(kBFloat16));
    const Tensor out = blank({rows, 8}, kBFloat16);
    nn::linear(out, x, ones({8, 768}, on_device(kBFloat16)));
    EXPECT_EQ(out.to_vector<float>(), std::vector<float>(rows * 8, 6));
    nn::sum(out.select(1, 0), x, -1);
    EXPECT_EQ(out.to_vector<float>(), std::vector<float>(rows * 8, 6));
  }
}

TEST_P(Nn, LayerNormKeepsASmallSpreadRoundALargeMean) {
  const Tensor x = floats({4095, 4097, 4095, 4097});
  nn::layer_norm(x, x, {}, {}, 0);
  EXPECT_TRUE(is_close(x, {{4}, {-1, 1, -1, 1}}));
  const Tensor neighbours = floats({0x1p23F, 0x1p23F + 1});  // whose mean is no float32
  nn::layer_norm(neighbours, neighbours, {}, {}, 0);
  EXPECT_TRUE(is_close(neighbours, {{2}, {-1, 1}}));
}

TEST_P(Nn, LayerNormOfEqualValuesIsZero) {
  const Tensor out = blank({768});
  for (const double value : {3.3, 77.7, 1000.1, -3e38}) {
    nn::layer_norm(out, full({768}, value, on_device()), {}, {}, 1e-12);
    EXPECT_EQ(out.to_vector<float>(), std::vector<float>(768, 0)) << value;
  }
}

TEST_P(Nn, NormsHoldWhereSquaresLeaveFloat32) {
  const Tensor out = blank({8});
  const auto signs_times = [](double v) { return Array{{8}, {v, -v, v, -v, v, -v, v, -v}}; };
  for (const double size : {2e19, 3e38, 1e-30, 1e-44}) {
    SCOPED_TRACE(size);
    const Tensor x = signs_times(size).tensor().to(kFloat32).to(device());
    nn::layer_norm(out, x, {}, {}, 0);
    EXPECT_TRUE(is_close(out, signs_times(1)));
    nn::rms_norm(out, x, {}, 0);
    EXPECT_TRUE(is_close(out, signs_times(1)));
    nn::l2_normalize(out, x, 0);
    EXPECT_TRUE(is_close(out, signs_times(1 / std::sqrt(8))));
  }
}

TEST_P(Nn, ActivationsOfMinusInfinityAreMinusZero) {
  const Tensor x = floats({-kInfinity, -3e38F, -kInfinity});
  const Tensor out = blank({3});
  const auto bits = [&] { return out.reinterpret(kUInt32).to_vector<std::uint32_t>(); };
  const std::vector<std::uint32_t> minus_zeros(3, 0x80000000);
  for (const bool approximate : {false, true}) {
    nn::gelu(out, x, {approximate});
    EXPECT_EQ(bits(), minus_zeros);
  }
  nn::silu(out, x);
  EXPECT_EQ(bits(), minus_zeros);
}

TEST_P(Nn, GeluKeepsItsRelativeAccuracyInTheTail) {
  const Tensor x = arange(-12, 12, 0.03125, on_device());
  const Tensor out = empty_like(x);
  nn::gelu(out, x);
  const std::vector<double> inputs = x.to_vector<double>();
  const std::vector<double> results = out.to_vector<double>();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const double v = inputs[i];
    const double exact = v * std::erfc(-v / std::sqrt(2)) / 2;
    // Rounding x² or x / √2 moves the tail by about x² units in the last place.
    ASSERT_NEAR(results[i], exact, std::abs(exact) * 1e-7 * (5 + v * v)) << v;
  }
}

TEST_P(Nn, InfinityAndNanGoThroughAsInPyTorch) {
  const Tensor out = blank({4});
  nn::softmax(out, floats({-kInfinity, 3e38F, -3e38F, 3e38F}));
  EXPECT_TRUE(is_close(out, {{4}, {0, 0.5, 0, 0.5}}));
  nn::softmax(out, floats({1, kNan, 2, 3}));
  EXPECT_TRUE(is_close(out, {{4}, {kNan, kNan, kNan, kNan}}));
  const Tensor x = floats({kNan, kInfinity, -1e30F, 1e30F});
  const Array expected = {{4}, {kNan, kInfinity, 0, 1e30}};
  for (const bool approximate : {false, true}) {
    nn::gelu(out, x, {approximate});
    EXPECT_TRUE(is_close(out, expected));
  }
  nn::silu(out, x);
  EXPECT_TRUE(is_close(out, expected));
  nn::l2_normalize(out, blank({4}));
  EXPECT_TRUE(is_close(out, {{4}, {0, 0, 0, 0}}));
  for (const std::int64_t queries : {1, 8}) {
    const Tensor attended = blank({1, queries, 1});
    const Tensor keys = floats({1, kNan, 2}).view({1, 3, 1});
    nn::attention(attended, ones_like(attended), keys, ones_like(keys));
    EXPECT_TRUE(is_close(attended, {attended.sizes(), std::vector<double>(queries, kNan)}));
  }
}

TEST_P(Nn, ArgmaxTakesTheFirstLargestAndNanAboveAll) {
  const Tensor x = full({5000}, -kInfinity, on_device());
  const Tensor out = blank({1}, kInt64);
  const auto after_setting = [&](std::int64_t index, float value) {
    x.select(0, index).fill_(value);
    nn::argmax(out, x);
    return out.item<std::int64_t>();
  };
  EXPECT_EQ(after_setting(9, -kInfinity), 0);
  EXPECT_EQ(after_setting(4999, 1), 4999);
  EXPECT_EQ(after_setting(300, 1), 300);
  EXPECT_EQ(after_setting(4000, kNan), 4000);
  EXPECT_EQ(after_setting(2, kInfinity), 4000);
  EXPECT_EQ(after_setting(70, kNan), 70);
}

TEST_P(Nn, BadTokenIdsAreNamedAndNothingIsWritten) {
  const Tensor table = ones({5, 2}, on_device());
  const Tensor out = blank({2, 2});
  const auto ids = [](std::int64_t second) {
    return from_values<std::int64_t>({1, second}, {.device = device()});
  };
  EXPECT_ERROR(OutOfRange, "id 5 at position 1", nn::embedding(out, table, ids(5)));
  EXPECT_ERROR(OutOfRange, "id -1 at position 1", nn::embedding(out, table, ids(-1)));
  EXPECT_ERROR(OutOfRange, "id 4294967296", nn::embedding(out, table, ids(std::int64_t{1} << 32)));
  const Tensor backwards = from_values<std::int32_t>({7, 9}, {.device = device()}).flip({0});
  EXPECT_ERROR(OutOfRange, "id 9 at position 0", nn::embedding(out, table, backwards));
  EXPECT_EQ(out.to_vector<float>(), std::vector<float>(4, 0));
  if (device().is_cpu()) return;
  nn::embedding(out, table, ids(5), {.non_blocking = true});
  EXPECT_TRUE(is_close(out, {{2, 2}, {1, 1, kNan, kNan}}));
  EXPECT_ERROR(InvalidArgument, "ids is on cpu and out on cuda:0",
               nn::embedding(out, table, ids(1).cpu()));
}

TEST(NnChecks, WrongSizesAreNamed) {
  const Tensor x = zeros({2, 4});
  const Tensor out = zeros({2, 4});
  const Tensor ids = zeros({2}, {.dtype = kInt64});
  EXPECT_ERROR(InvalidArgument,
               "linear: x f32[2, 4] needs a weight of [N, 4], not f32[4, 3]; pass weight.transpose",
               nn::linear(out, x, zeros({4, 3})));
  EXPECT_ERROR(InvalidArgument, "the result has the sizes [2, 3]",
               nn::linear(out, x, zeros({3, 4})));
  EXPECT_ERROR(InvalidArgument, "weight is f32[4] but must be [N, K]",
               nn::linear(out, x, zeros({4})));
  const Tensor endless = zeros({1}).expand({4, std::int64_t{1} << 58});
  EXPECT_ERROR(InvalidArgument, "below 2^31", nn::linear(zeros({4, 4}), endless, endless));
  EXPECT_ERROR(InvalidArgument, "bias is f32[3]", nn::linear(out, x, zeros({4, 4}), zeros({3})));
  EXPECT_ERROR(InvalidArgument, "rms_norm: weight is f32[2, 4]", nn::rms_norm(out, x, x));
  EXPECT_ERROR(InvalidArgument, "cannot broadcast b f32[2]", nn::add(out, x, zeros({2})));
  EXPECT_ERROR(InvalidArgument, "softmax: x is f32[]", nn::softmax(zeros({}), zeros({})));
  EXPECT_ERROR(InvalidArgument, "must be even", nn::rope(zeros({2, 3}), zeros({2, 3}), ids));
  EXPECT_ERROR(InvalidArgument, "positions i64[2]", nn::rope(zeros({3, 4}), zeros({3, 4}), ids));
  EXPECT_ERROR(InvalidArgument, "the result has the sizes [4]", nn::sum(out, x, 0));
  EXPECT_ERROR(OutOfRange, "sum", nn::sum(out, x, 2));
  EXPECT_ERROR(InvalidArgument, "are empty", nn::argmax(ids, zeros({2, 0})));

  const Tensor query = zeros({4, 3, 8});
  const auto attend = [&](const Dims& key, const Dims& value, const nn::AttentionOptions& options) {
    nn::attention(zeros_like(query), query, zeros(key), zeros(value), options);
  };
  EXPECT_ERROR(InvalidArgument, "do not divide the 4", attend({3, 5, 8}, {3, 5, 8}, {}));
  EXPECT_ERROR(InvalidArgument, "must agree", attend({2, 5, 7}, {2, 5, 8}, {}));
  EXPECT_ERROR(InvalidArgument, "may differ only", attend({2, 5, 8}, {2, 6, 8}, {}));
  EXPECT_ERROR(InvalidArgument, "[groups, S, D]", attend({1, 2, 5, 8}, {1, 2, 5, 8}, {}));
  EXPECT_ERROR(InvalidArgument, "a key for each query", attend({2, 2, 8}, {2, 2, 8}, {true}));
  EXPECT_ERROR(InvalidArgument, "key_mask is bool[4]",
               attend({2, 5, 8}, {2, 5, 8}, {.key_mask = zeros({4}, {.dtype = kBool})}));
  EXPECT_ERROR(InvalidArgument, "scale", attend({2, 5, 8}, {2, 5, 8}, {.scale = kNan}));
}

TEST(NnChecks, WrongDtypesAndParametersAreNamed) {
  const Tensor x = zeros({2, 4});
  const Tensor ids = zeros({2}, {.dtype = kInt32});
  EXPECT_ERROR(InvalidArgument, "x is f64[2, 4] but must be float32", nn::silu(x, x.to(kFloat64)));
  EXPECT_ERROR(InvalidArgument, "must be int32 or int64", nn::embedding(x, x.clone(), zeros({2})));
  EXPECT_ERROR(InvalidArgument, "out is i32[2] but must be int64", nn::argmax(ids, x));
  EXPECT_ERROR(InvalidArgument, "mul: b is undefined", nn::mul(x, x, {}));
  EXPECT_ERROR(InvalidArgument, "gelu: out is undefined", nn::gelu({}, x));
  EXPECT_ERROR(InvalidArgument, "eps", nn::layer_norm(x, x, {}, {}, -1));
  EXPECT_ERROR(InvalidArgument, "theta", nn::rope(x, x, ids, {.theta = 0}));
  EXPECT_ERROR(ReadOnly, "silu", nn::silu(x.as_read_only(), x));
}

TEST(NnChecks, OnlyTheVerySameViewMayBeBothInputAndOutput) {
  const Tensor x = ones({4, 4});
  EXPECT_ERROR(Overlap, "overlaps x", nn::linear(x, x, ones({4, 4})));
  EXPECT_ERROR(Overlap, "exactly that view", nn::silu(x, x.transpose(0, 1)));
  EXPECT_ERROR(Overlap, "overlaps b", nn::add(x, x, x.select(0, 0)));
  EXPECT_ERROR(Overlap, "overlaps weight", nn::rms_norm(x, x, x.select(0, 0)));
  EXPECT_ERROR(Overlap, "share an address", nn::silu(zeros({4}).expand({4, 4}), x));
  nn::add(x.narrow(1, 0, 2), x.narrow(1, 0, 2), x.narrow(1, 2, 2));
  EXPECT_EQ(x.select(0, 3).to_vector<float>(), (std::vector<float>{2, 2, 1, 1}));
}

TEST(NnOnHost, EveryInstructionSetMatchesTheReference) {
  on_every_simd_target([] {
    for (const auto check : {check_element_wise, check_normalizations, check_reductions,
                             check_linear, check_attention, check_hidden_positions}) {
      check(Device::cpu(), {});
    }
  });
}

TEST(NnOnHost, ScratchIsBoundedForRowsOfAnyLength) {
  for (const std::int64_t length : {3'000'001, 262'145}) {
    const auto arena = std::make_shared<Arena>(64 << 20);
    const Context context = {.allocator = arena};
    const Tensor x = Array::random({length}, 1, 4).tensor().to(kBFloat16);
    const Tensor weight = x.flip({0}).clone();
    const Array values = Array::of(x);
    const Tensor out = empty({length + 1});
    nn::rope(out, out.zero_(), zeros({}, {.dtype = kInt32}), {}, context);
    if (length < 1'000'000) {  // the reference is slow
      nn::layer_norm(out.slice(0, 1), x, weight, x, 0, context);
      EXPECT_TRUE(
          is_close(out.slice(0, 1), reference::layer_norm(values, Array::of(weight), values, 0)));
    }
    nn::softmax(x, x, context);
    const float first = x.select(0, 0).item<float>();
    EXPECT_NEAR(first / reference::softmax(values).values[0], 1, 0.005);
    EXPECT_TRUE(arena->peak() > 0 && arena->peak() < 4 << 20) << arena->peak();
  }
}

TEST(NnOnHost, RopeTurnsEachPairOfALongRow) {
  const Tensor x = Array::random({2, 4200}, 2).tensor().to(kFloat32);
  const Tensor positions = from_values<std::int64_t>({3, 1000});
  const Tensor out = empty_like(x);
  for (const bool interleaved : {false, true}) {
    nn::rope(out, x, positions, {.interleaved = interleaved});
    EXPECT_TRUE(is_close(
        out, reference::rope(Array::of(x), Array::of(positions), {.interleaved = interleaved})));
  }
}

TEST(NnOnHost, ResultsDependOnNeitherTheThreadsNorTheRoundingMode) {
  const Tensor weight = Array::random({515, 515}, 1, 0.1).tensor().to(kFloat32);
  const auto results = [&](std::int64_t rows, Executor& executor) {
    const Context context = {.executor = &executor};
    const Tensor x = empty({rows, 515});
    Tensor y = empty({rows, 515});
    const auto heads = [&](const Tensor& t) { return t.view({-1, 5, 103}).transpose(0, 1); };
    nn::linear(y, weight.narrow(0, 0, rows), weight, {}, context);
    nn::linear(x, y, weight.transpose(0, 1), {}, context);
    nn::layer_norm(x, x, {}, {}, 1e-5, context);
    nn::attention(heads(y), heads(x), heads(weight), heads(weight), {.causal = true}, context);
    nn::gelu(y, y, {}, context);
    const Tensor sums = empty({1, 515});
    nn::sum(sums, weight, 0, context);
    nn::sum(sums.select(0, 0).select(0, 0), weight.flatten(), 0, context);
    return cat({y, sums});
  };
  for (const std::int64_t rows : {1, 70}) {
    PretendThreads one(1);
    PretendThreads seven(7);
    const Tensor expected = results(rows, one);
    std::fesetround(FE_UPWARD);
    const Tensor actual = results(rows, seven);
    std::fesetround(FE_TONEAREST);
    EXPECT_TRUE(actual.equal(expected));
    EXPECT_GE(seven.jobs, 3);
  }
}

}  // namespace
}  // namespace plait::test
