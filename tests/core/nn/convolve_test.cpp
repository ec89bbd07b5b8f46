#include <plait/functional.h>
#include <plait/nn/codes.h>
#include <plait/nn/convolution.h>
#include <plait/nn/resample.h>

#include "tests/support/device_test.h"
#include "tests/support/expect_error.h"
#include "tests/support/expect_values.h"
#include "tests/support/pretend_threads.h"

namespace plait::test {
namespace {

class Convolve : public DeviceTest {
 protected:
  static void on_every_target(const std::function<void()>& check) {
    device().is_cpu() ? on_every_simd_target(check) : check();
  }

  Tensor noise(const Dims& sizes) { return randn(sizes, generator); }

  Generator generator{1};
};
PLAIT_TEST_ON_EVERY_DEVICE(Convolve);

/// One place of the kernel at a time, in float64, over `x` padded far enough.
Tensor summed_by_places(const Tensor& x, const Tensor& weight, const nn::FilterOptions& options,
                        const Dims& padding, const Dims& sizes) {
  const std::int64_t groups = x.size(1) / weight.size(1);
  const Tensor padded = functional::pad(x.to(kFloat64), {padding[1], 32, padding[0], 16});
  Tensor sums =
      zeros({sizes[0], groups, sizes[1] / groups, sizes[2] * sizes[3]}, {.dtype = kFloat64});
  for (std::int64_t place = 0; place < weight.size(2) * weight.size(3); ++place) {
    const std::int64_t at[] = {place / weight.size(3), place % weight.size(3)};
    Tensor seen = padded;
    for (const int i : {0, 1})
      seen = seen.slice(i + 2, at[i] * options.dilation[i], {}, options.stride[i])
                 .narrow(i + 2, 0, sizes[i + 2]);
    sums += matmul(weight.select(3, at[1]).select(2, at[0]).reshape({groups, -1, weight.size(1)}),
                   seen.reshape({sizes[0], groups, weight.size(1), -1}));
  }
  return sums.view(sizes);
}

TEST_P(Convolve, IsASumOverThePlacesOfTheKernel) {
  struct Case {
    std::int64_t groups;
    Dims weight, stride, dilation, padding;
    std::int64_t width = 9;
  };
  for (const Case& c :
       {Case{1, {20, 3, 3, 4}, {2, 1}, {1, 1}, {1, 3}},    // lines of the kernel are runs
        {1, {5, 130, 2, 3}, {1, 2}, {2, 3}, {0, 2}},       // deeper than a block
        {1, {17, 6, 1, 1}, {1, 1}, {1, 1}, {0, 0}},        // the image is the left side
        {1, {48, 32, 3, 3}, {1, 1}, {1, 1}, {1, 1}},       // by Winograd's method
        {1, {19, 72, 2, 7}, {2, 1}, {1, 3}, {0, 9}, 103},  // and along lines that strips cut
        {2, {32, 3, 2, 2}, {1, 1}, {1, 1}, {1, 0}},        // packed groups
        {3, {6, 2, 1, 1}, {1, 1}, {1, 1}, {0, 0}},         // groups that fill no panel
        {27, {27, 1, 3, 3}, {1, 1}, {1, 1}, {1, 1}},       // depthwise
        {16, {16, 1, 2, 5}, {2, 2}, {1, 2}, {3, 4}}}) {
    const Dims sizes = {2, c.weight[0], 5, c.width};
    const Tensor x = noise({2, c.groups * c.weight[1], 5, c.width});
    const Tensor weight = noise(c.weight) / 4;
    const Tensor bias = noise(c.weight[0]);
    const Tensor residual = noise(sizes);
    const nn::FilterOptions geometry = {c.groups, c.stride, c.dilation, true};
    nn::ConvolveOptions options = {
        c.padding, bias.to(device()), nn::Activation::Relu, residual.to(device()), false, 3};
    const Tensor sums =
        summed_by_places(x, weight, geometry, c.padding, sizes) + bias.view({-1, 1, 1});
    const nn::Filters filters(weight.to(device()), geometry);
    on_every_target([&] {
      options.activates_last = !options.activates_last;
      const Tensor out =
          empty(sizes, {.device = device(), .memory_format = MemoryFormat::ChannelsLast});
      nn::convolve(out, x.to(device()), filters, options);
      const Tensor wanted =
          options.activates_last ? clamp(sums + residual, 0, 3) : clamp(sums, 0, 3) + residual;
      EXPECT_TRUE(out.cpu().to(kFloat64).allclose(wanted, 1e-4, 1e-4)) << c.weight;
    });
  }
}

TEST_P(Convolve, ADepthwiseConv2dIsTheSameSum) {
  const Tensor x = noise({2, 9, 6, 7});
  const Tensor weight = noise({9, 1, 3, 2});
  const Tensor y =
      functional::conv2d(x.to(device()), weight.to(device()), {}, {{2, 1}, {1, 0}, {1, 2}, 9});
  EXPECT_VALUES(
      y, summed_by_places(x, weight, {9, {2, 1}, {1, 2}}, {1, 0}, {2, 9, 3, 5}).to_vector<double>(),
      1e-5);
}

TEST(Winograd, GivesTheSameBitsOnAnyNumberOfThreads) {
  Generator generator(1);
  const Tensor x = randn({1, 16, 7, 101}, generator);
  const nn::Filters filters(randn({16, 16, 3, 3}, generator), {.may_transform = true});
  const auto on = [&](int count) {
    PretendThreads threads(count);
    Tensor out = empty(x.sizes());
    nn::convolve(out, x, filters, {.padding = 1}, {.executor = &threads});
    return out;
  };
  EXPECT_TRUE(on(1).equal(on(5)));
}

TEST_P(Convolve, RefusesSizesThatDoNotSuitTheFilters) {
  const nn::Filters filters(ones({4, 3, 2}, on_device()));
  EXPECT_ERROR(InvalidArgument, "does not suit filters [4, 3, 2]",
               nn::convolve(empty({1, 4, 5}, on_device()), ones({1, 2, 6}, on_device()), filters));
  EXPECT_ERROR(InvalidArgument, "out f32[1, 3, 5]",
               nn::convolve(empty({1, 3, 5}, on_device()), ones({1, 3, 6}, on_device()), filters));
  EXPECT_ERROR(InvalidArgument, "3 groups", nn::Filters(ones({4, 3, 2}), {3}));
}

TEST_P(Convolve, AProductOfCodesIsThatOfTheirIntegers) {
  for (const auto& [left, right] : {std::pair(kUInt8, kInt8), {kInt8, kUInt8}}) {
    for (const std::int64_t depth : {7, 1601}) {
      const Tensor x = randint(0, 256, {8, depth}, generator).to(kUInt8).reinterpret(left);
      const Tensor codes = randint(0, 256, {19, depth}, generator).to(kUInt8).reinterpret(right);
      const Tensor zeros = randint(0, 128, 19, generator);
      const Tensor scales = pow(2., arange(19) - 9);
      const nn::Weight weight =
          nn::Weight(codes.to(device()), {scales, zeros, Granularity::per_channel(0)}).packed();
      const Tensor wanted =
          matmul(x.to(kInt64) - 100, (codes.to(kInt64) - zeros.unsqueeze(1)).transpose(0, 1));
      on_every_target([&] {
        const Tensor out = empty({8, 19}, on_device());
        nn::linear_of_codes(out, {x.to(device()), 0.5, 100}, weight);
        EXPECT_VALUES(out.cpu() * 2 / scales, wanted.to_vector<double>(), 1e-6);
      });
    }
  }
}

TEST_P(Convolve, ResamplingChecksItsTaps) {
  const Tensor x = arange(6, on_device()).view({2, 3});
  EXPECT_VALUES(nn::resample(x, -1, {{0, 2, 3}, {0, 2, 1}, {1, 0.5, -1}}), {1, -1, 5.5, -4});
  EXPECT_ERROR(OutOfRange, "has no entry 2", nn::resample(x, 0, {{0, 1}, {2}, {1}}));
  EXPECT_ERROR(InvalidArgument, "starts", nn::resample(x, 0, {{0, 2}, {1}, {1}}));
}

}  // namespace
}  // namespace plait::test
