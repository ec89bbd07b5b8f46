// One call of each kind gives the same on every device and instruction set, for any number of
// threads, and in an existing tensor. tests/peers/ holds the CPU's usual results to PyTorch's.

#include <plait/functional.h>

#include <functional>

#include "tests/support/device_test.h"
#include "tests/support/expect_error.h"
#include "tests/support/expect_values.h"
#include "tests/support/heap_counter.h"

namespace plait::test {
namespace {

namespace F = functional;

/// All have the same sizes.
struct Inputs {
  Inputs(const Dims& sizes, ScalarType dtype, Device device) {
    Generator generator(3);
    const auto made = [&](const Dims& own, std::int64_t least) {
      const bool is_exact = is_integral_type(dtype) || dtype == kBool;
      Tensor values = is_exact ? randint(least, 8, own, generator) : randn(own, generator);
      if (is_complex_type(dtype)) values = values + randn(own, generator) * ComplexFloat(0, 1);
      return values.to(device, dtype);
    };
    a = made(sizes, -8);
    b = made({sizes[2], sizes[0], sizes[1]}, 1).permute({1, 2, 0}).flip(1);
    mask = randint(0, 2, sizes, generator).to(device, kBool);
    index = randint(0, sizes[1], sizes, generator).to(device);
    listed = {Tensor(), index[0].narrow(0, 0, 2) - 1};
  }

  Tensor a, b, mask, index;
  std::vector<Tensor> listed;
};

enum Kinds {
  kWhole = 1,
  kFloat = 2,
  kComplex = 4,
  kReal = kWhole | kFloat,
  kInexact = kFloat | kComplex,
  kAll = 7
};

struct Case {
  const char* text;
  Kinds kinds;
  Tensor (*run)(const Inputs& x, const OpOptions& o);

  bool takes(ScalarType dtype) const {
    return (kinds & (is_complex_type(dtype)    ? kComplex
                     : is_floating_type(dtype) ? kFloat
                                               : kWhole)) != 0;
  }
  bool has_out() const { return !std::string_view(text).starts_with("F::"); }
};

#define CASE(kinds, ...)                                                                           \
  {                                                                                                \
#__VA_ARGS__, kinds, [](const Inputs& x, const OpOptions& o) -> Tensor { return __VA_ARGS__; } \
  }

Tensor filters(const Tensor& x) {
  return x.narrow(1, 0, 6).narrow(2, 0, 3).view({-1, 2, 3, 3}).transpose(0, 1);
}

// clang-format off
const Case kCases[] = {
    CASE(kAll, add(x.a, x.b[0], o)), CASE(kAll, sub(2, x.a, o)), CASE(kAll, mul(x.a, x.mask, o)),
    CASE(kAll, div(x.a, x.b, o)), CASE(kReal, floor_divide(x.a, x.b, o)), CASE(kReal, remainder(x.a, 3, o)),
    CASE(kAll, pow(x.a, x.b, o)), CASE(kReal, maximum(x.a, x.b, o)), CASE(kReal, atan2(x.a, x.b, o)),
    CASE(kAll, eq(x.a, x.b, o)), CASE(kReal, lt(x.a, 0.5, o)), CASE(kAll, logical_xor(x.a, x.mask, o)),
    CASE(kWhole, bitwise_xor(x.a, x.b, o)), CASE(kWhole, bitwise_left_shift(x.a, x.b, o)),
    CASE(kAll, abs(x.b, o)), CASE(kAll, sign(x.a, o)), CASE(kAll, angle(x.a, o)), CASE(kAll, sqrt(x.b, o)),
    CASE(kAll, sigmoid(x.a, o)), CASE(kAll, log1p(x.b, o)), CASE(kAll, cos(x.b, o)), CASE(kAll, isfinite(x.a, o)),
    CASE(kAll, where(x.mask, x.a, 1, o)), CASE(kReal, clamp(x.a, 0, x.b, o)), CASE(kAll, triu(x.b, 1, o)),
    CASE(kAll, nan_to_num(x.a, 0, {}, {}, o)),
    CASE(kAll, sum(x.a, 0, false, o)), CASE(kAll, sum(x.a, 2, true, o)), CASE(kAll, sum(x.b, {}, false, o)),
    CASE(kAll, mean(x.a, {0, 2}, false, o)), CASE(kAll, prod(x.a, 0, false, o)), CASE(kReal, amax(x.a, 1, false, o)),
    CASE(kReal, amin(x.b, 1, false, o)), CASE(kReal, argmax(x.a, 1, false, o)), CASE(kReal, argmin(x.a, 2, false, o)),
    CASE(kReal, argmax(x.b, {0, 2}, false, o)), CASE(kAll, var(x.b, {0, 1}, 1, false, o)),
    CASE(kAll, any(x.mask, 0, false, o)), CASE(kAll, all(x.a, 2, false, o)), CASE(kAll, norm(x.a, 2, 2, false, o)),
    CASE(kReal, logsumexp(x.a, 1, false, o)), CASE(kReal, softmax(x.a, 1, o)), CASE(kReal, log_softmax(x.a, 2, o)),
    CASE(kAll, cumsum(x.b, 1, o)), CASE(kAll, cumsum(x.a.view(-1), 0, o)),
    CASE(kReal, argsort(x.a, 1, true, o)), CASE(kReal, argsort(x.a.view(-1), 0, false, o)),
    CASE(kAll, index_select(x.b, 1, x.index[0][0], o)), CASE(kAll, gather(x.a, 1, x.index, o)),
    CASE(kAll, scatter(x.a, 1, x.index, x.b, o)), CASE(kAll, scatter_add(x.b, 1, x.index, x.a, o)),
    CASE(kAll, index(x.b, x.listed, o)), CASE(kAll, index_put(x.a, x.listed, 1, true, o)),
    CASE(kAll, masked_select(x.b, x.mask, o)), CASE(kAll, nonzero(x.mask, o)),
    CASE(kAll, repeat(x.b, {2, 1, 2}, o)), CASE(kAll, roll(x.a, {1, -2}, {0, 2}, o)),
    CASE(kAll, matmul(x.a, x.b.transpose(1, 2), o)), CASE(kAll, matmul(x.a, x.b[0].transpose(0, 1), o)),
    CASE(kAll, matmul(x.b, x.a[0][0], o)),
    CASE(kFloat, F::gelu(x.a, {}, o.context)), CASE(kFloat, F::layer_norm(x.a, x.a.size(2), x.b[0][0], {}, 1e-5, o.context)),
    CASE(kFloat, F::group_norm(x.a, 1, {}, x.b.select(2, 0)[0], 1e-5, o.context)),
    CASE(kInexact, F::conv2d(x.a, filters(x.b), {}, {.stride = 2, .padding = 1}, o.context)),
    CASE(kInexact, F::conv_transpose1d(x.a[0], x.b[1].narrow(1, 0, 6).view({-1, 2, 3}), {}, {.stride = 2}, o.context)),
    CASE(kFloat, F::max_pool2d(x.a, 3, {.stride = 2, .padding = 1}, o.context)),
    CASE(kFloat, F::adaptive_avg_pool2d(x.b, {3, 5}, o.context)),
    CASE(kAll, F::pad(x.a, {2, 1, 0, 3}, F::PadMode::Reflect, 0, o.context)),
    CASE(kAll, F::interpolate(x.b.unsqueeze(0), {.size = {5, 50}}, o.context)),
    CASE(kFloat, F::interpolate(x.a.unsqueeze(0), {.size = {20, 9}, .mode = F::InterpolateMode::Bicubic, .antialias = true}, o.context)),
    CASE(kFloat, F::stft(x.a.view({3, -1}), 12, {.hop_length = 30}, o.context)),
};
// clang-format on

const Dims kSmall = {3, 7, 37};

std::vector<double> parts_of(const Tensor& x) {
  return (is_complex_type(x.dtype()) ? x.unsqueeze(-1).reinterpret(to_real_type(x.dtype())) : x)
      .to_vector<double>();
}

/// `run(check)` calls `check()` in each of the settings that are to agree with the usual one.
void expect_agreement(Device device, const std::function<void(const std::function<void()>&)>& run) {
  for (const ScalarType dtype :
       {kFloat32, kBFloat16, kFloat64, kUInt8, kInt16, kInt64, kComplex64}) {
    const Inputs usual(kSmall, dtype, Device::cpu());
    const Inputs own(kSmall, dtype, device);
    for (const Case& each : kCases) {
      if (!each.takes(dtype)) continue;
      const Tensor expected = each.run(usual, {});
      const std::int64_t width = element_size(to_real_type(expected.dtype()));
      const double tolerance = !is_floating_type(to_real_type(expected.dtype())) ? 0
                               : width == 2                                      ? 0.01
                               : width == 4                                      ? 2e-5
                                                                                 : 1e-12;
      run([&] {
        const Tensor result = each.run(own, {});
        EXPECT_EQ(result.spec(), expected.spec()) << each.text;
        EXPECT_VALUES(from_values(parts_of(result)), parts_of(expected), tolerance)
            << each.text << " of " << dtype;
      });
    }
  }
}

TEST(Agreement, OfEveryInstructionSet) { expect_agreement(Device::cpu(), on_every_simd_target); }

class CudaAgreement : public ::testing::Test {
  void SetUp() override { require_cuda(); }
};

TEST_F(CudaAgreement, WithTheCpu) {
  expect_agreement(Device::cuda(0), [](const std::function<void()>& check) { check(); });
}

TEST_F(CudaAgreement, WithoutWaitingABadIndexReadsZeroAndWritesNothing) {
  const Tensor x = from_values<float>({1, 2}, {.device = Device::cuda(0)});
  const Tensor places = from_values<int>({1, -1, 1 << 30}, {.device = x.device()});
  const OpOptions options = {{.non_blocking = true}};
  EXPECT_VALUES(gather(x, 0, places, options), {2, 0, 0});
  EXPECT_VALUES(scatter(x, 0, places, 7, options), {1, 7});
  EXPECT_VALUES(floor_divide(6, places + 1, options), {3, 0, 0});
}

/// Runs the tasks from the last to the first, as if on so many threads.
struct Backwards : Executor {
  explicit Backwards(int count) : threads(count) {}
  int concurrency() const override { return threads; }
  void run(int count, Task task) override {
    while (count > 0) task(--count);
  }
  int threads;
};

TEST(Agreement, OfEveryNumberOfThreadsToTheBit) {
  const Inputs inputs({3, 130, 410}, kFloat32, Device::cpu());
  Backwards one(1);
  Backwards several(5);
  const auto bits = [](const Tensor& x) { return x.contiguous().view(-1).reinterpret(kUInt8); };
  for (const Case& each : kCases) {
    if (!each.takes(kFloat32)) continue;
    EXPECT_TRUE(bits(each.run(inputs, {{.executor = &one}}))
                    .equal(bits(each.run(inputs, {{.executor = &several}}))))
        << each.text;
  }
}

TEST(Agreement, OfAnExistingOutputWhichTakesNoHeap) {
  for (const ScalarType dtype : {kFloat16, kInt32}) {
    const Inputs inputs(kSmall, dtype, Device::cpu());
    for (const Case& each : kCases) {
      if (!each.takes(dtype) || !each.has_out()) continue;
      const Tensor expected = each.run(inputs, {});
      const OpOptions options = {.out = stack({expected, expected}, -1).zero_().select(-1, 1)};
      EXPECT_VALUES(each.run(inputs, options), expected.to_vector<double>()) << each.text;
      EXPECT_EQ(heap_allocations_in([&] { each.run(inputs, options); }), 0) << each.text;
    }
  }
}

TEST(Cancelling, StopsALongCall) {
  struct OnThirdAsking : Cancellation {
    bool is_requested() override { return ++asked == 3; }
    int asked = 0;
  } cancellation;
  const Tensor endless = ones({1}).expand({std::int64_t{1} << 20, 1 << 20});
  EXPECT_ERROR(Cancelled, "cancelled", sum(endless, 0, false, {{.cancellation = &cancellation}}));
}

}  // namespace
}  // namespace plait::test
