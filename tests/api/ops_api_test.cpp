// Uses every name of <plait/ops.h> and <plait/functional.h>. Later changes may only add to it.

#include <gtest/gtest.h>
#include <plait/functional.h>
#include <plait/ops.h>

#include "tests/support/expect_values.h"

namespace {

using plait::Dims;
using plait::Tensor;
namespace F = plait::functional;

Tensor row(std::initializer_list<float> values) { return plait::from_values(values); }
Tensor longs(std::initializer_list<std::int64_t> values) { return plait::from_values(values); }

template <class T>
concept AssignsToAnEntry = requires(T x) {
  x[0] = x;
};
static_assert(!AssignsToAnEntry<Tensor>);
static_assert(std::is_same_v<decltype(plait::Half(1) + plait::Half(2)), float>);
static_assert(static_cast<int>(plait::ErrorCode::Cancelled) == 11);

TEST(Api, Operators) {
  const Tensor x = longs({6, 3});
  EXPECT_EQ(x.dtype(), plait::kInt64);
  EXPECT_VALUES((x + x - 1) * 2 / 4, {5.5, 2.5});
  EXPECT_VALUES(((1 << x) | x >> 1) ^ (x & 2), {65, 11});
  EXPECT_VALUES(-x % 4 + ~x, {-5, -3});
  EXPECT_VALUES(plait::stack({x == 3, x != x, x<4, 6 <= x, x> 6, !(x >= 4)}).select(1, 0),
                {0, 0, 0, 1, 0, 0});
  ((((x += 1) -= 2) *= 3) %= 9)[0] |= 1;
  (((x &= 15) ^= 1) <<= 2) >>= 1;
  EXPECT_VALUES(x.to(plait::kFloat32) /= 2, {6, 7});
  EXPECT_EQ(plait::result_type(x, 0.5), plait::kFloat32);
}

TEST(Api, ElementWise) {
  using namespace plait;
  const Tensor x = longs({1});
  using Unary = Tensor (*)(const Tensor&, const OpOptions&);
  for (const Unary function : std::initializer_list<Unary>{
           neg,     abs,   sign,       floor, ceil,     round,       trunc,      conj, real,
           sqrt,    rsqrt, reciprocal, exp,   expm1,    log,         log1p,      log2, sin,
           cos,     tan,   asin,       acos,  atan,     sinh,        cosh,       tanh, erf,
           sigmoid, angle, isnan,      isinf, isfinite, logical_not, bitwise_not}) {
    EXPECT_EQ(function(x, {}).sizes(), x.sizes());
  }
  using Binary = Tensor (*)(const Operand&, const Operand&, const OpOptions&);
  for (const Binary function : std::initializer_list<Binary>{add,
                                                             sub,
                                                             mul,
                                                             div,
                                                             floor_divide,
                                                             trunc_divide,
                                                             remainder,
                                                             fmod,
                                                             pow,
                                                             maximum,
                                                             minimum,
                                                             atan2,
                                                             eq,
                                                             ne,
                                                             lt,
                                                             le,
                                                             gt,
                                                             ge,
                                                             logical_and,
                                                             logical_or,
                                                             logical_xor,
                                                             bitwise_and,
                                                             bitwise_or,
                                                             bitwise_xor,
                                                             bitwise_left_shift,
                                                             bitwise_right_shift}) {
    EXPECT_EQ(function(x, Scalar(2), {Context()}).sizes(), x.sizes());
  }
  EXPECT_VALUES(imag(x * ComplexFloat(2, 3)), {3});
  EXPECT_VALUES(where(x > 0, clamp(x, 2), clamp(x, {}, 0)), {2});
  EXPECT_VALUES(masked_fill(x, x > 0, 5), {5});
  EXPECT_VALUES(nan_to_num(row({NAN})) + nan_to_num(row({INFINITY}), 0, 4, -4), {4});
  EXPECT_VALUES(tril(ones({2, 2})) + triu(ones({2, 2}), 1), {1, 1, 1, 1});
}

TEST(Api, ReductionsAndOrderings) {
  using namespace plait;
  const Tensor x = row({3, 4});
  const OpOptions options = {
      .context = {}, .out = empty({1}), .indices = empty({1}, {.dtype = kInt64})};
  EXPECT_VALUES(stack({sum(x), prod(x), mean(x), amax(x), amin(x), argmax(x), argmin(x), any(x),
                       all(x), var(x), norm(x)}),
                {7, 12, 3.5, 4, 3, 1, 0, 1, 1, 0.5, 5});
  EXPECT_VALUES(stddev(x, 0, 0, true, options), {0.5});
  EXPECT_VALUES(norm(x, 1, 0, true), {7});
  EXPECT_VALUES(exp(log_softmax(x, 0)) - softmax(x, 0) + exp(logsumexp(log(x))), {7, 7}, 1e-6);
  EXPECT_VALUES(cumsum(x, 0) + matmul(x, x), {28, 32});
  const auto [values, indices] = topk(x, 1, -1, false, options);
  EXPECT_VALUES(values + indices + topk(x, 1).values, {7});
  const ValuesAndIndices sorted = sort(x, 0, true);
  EXPECT_VALUES(sorted.indices + argsort(x) + sort(x).values, {4, 5});
}

TEST(Api, IndexingAndMaking) {
  using namespace plait;
  const Tensor x = row({3, 4, 5});
  const Tensor last = longs({2});
  EXPECT_VALUES(cat({index_select(x, 0, last), gather(x, 0, last), index(x, {last}),
                     masked_select(x, x < 4), nonzero(x > 4)[0]}),
                {5, 5, 5, 3, 2});
  EXPECT_VALUES(index_put(scatter_add(scatter(x, 0, last, 1), 0, last, x), {last - 2}, 0),
                {0, 4, 4});
  EXPECT_VALUES(cat({split(x, 2)[1], split(x, {1, 2}, 0)[0], chunk(x, 3)[1],
                     repeat(unbind(x)[0], 2), roll(x, 1)}),
                {5, 3, 4, 3, 3, 5, 3, 4});
  EXPECT_VALUES(eye(2) + eye(1, 2, {.dtype = kInt8}) + eye(2, 2, {.out = empty({2, 2})}),
                {3, 0, 1, 2});
  EXPECT_VALUES(linspace(0, 1, 3) + linspace(0, 2, 3, {.out = empty({3})}), {0, 1.5, 3});
  Generator generator(5, 1);
  const OpOptions options = {.out = empty({2})};
  for (const Tensor& drawn :
       {rand({2}, generator), rand({2}, generator, options),
        randn({2}, generator, {.dtype = kFloat16}), randn({2}, generator, options),
        randint(0, 9, {2}, generator), randint(0, 9, {2}, generator, options),
        multinomial(x, 2, true, generator)}) {
    EXPECT_EQ(drawn.sizes(), Dims(2));
  }
  EXPECT_EQ(generator.advance(1), 15U);
  EXPECT_EQ(generator.seed() + generator.offset(), 21U);
}

TEST(Api, Functional) {
  const Tensor x = row({-3, 4});
  const Tensor image = plait::arange(4).view({1, 1, 2, 2});
  const Tensor kernel = plait::ones({1, 1, 1, 1});
  const Tensor one = row({1});
  EXPECT_VALUES(F::relu(x) + F::leaky_relu(x, 2), {-6, 8});
  EXPECT_VALUES(F::gelu(x * 100) + F::silu(x * 100), {0, 800}, 1e-6);
  EXPECT_VALUES(F::sum(F::mul(F::add(F::softmax(x, 0), 1), 2)) +
                    F::argmax(F::tanh(F::sigmoid(F::log_softmax(x, 0)))),
                {7}, 1e-6);
  EXPECT_VALUES(F::linear(x, image[0][0], x) + F::embedding(longs({1}), image[0][0]), {3, 13});
  EXPECT_VALUES(F::rope(x, longs({0})[0]), {-3, 4});
  EXPECT_VALUES(F::attention(image, image, image, {.causal = true, .bias = x, .sliding_window = 1}),
                {0, 1, 2, 3});
  EXPECT_VALUES(F::layer_norm(x, {2}) + F::rms_norm(x, {2}) * 0 + F::l2_normalize(x) +
                    F::normalize(x, 1, 0) * 7,
                {-4.6, 5.8}, 1e-5);
  EXPECT_VALUES(F::batch_norm(image, one, one, one, one, 0) + F::group_norm(image, 1, one * 0),
                {0, 1, 2, 3});
  const F::ConvOptions conv = {
      .stride = 1, .padding = 0, .dilation = {1}, .groups = 1, .output_padding = 0};
  EXPECT_VALUES(F::conv_transpose2d(F::conv2d(image, kernel), kernel, one, conv), {1, 2, 3, 4});
  EXPECT_VALUES(F::conv_transpose1d(F::conv1d(x.view({1, 2}), kernel[0]), kernel[0]), {-3, 4});
  const F::PoolOptions pool = {
      .stride = 2, .padding = 0, .dilation = 1, .ceil_mode = true, .count_include_pad = false};
  EXPECT_VALUES(F::max_pool2d(image, 2) + F::avg_pool2d(image, {2, 2}, pool) +
                    F::adaptive_avg_pool2d(image, 1),
                {6});
  EXPECT_VALUES(
      plait::cat({F::pad(x, {1, -1}, F::PadMode::Constant, 9),
                  F::pad(x, {1, 0}, F::PadMode::Reflect), F::pad(x, {1, 0}, F::PadMode::Replicate),
                  F::pad(x, {0, 1}, F::PadMode::Circular)}),
      {9, -3, 4, -3, 4, -3, -3, 4, -3, 4, -3});
  using enum F::InterpolateMode;
  EXPECT_VALUES(F::interpolate(image, {.size = 1, .mode = Nearest}) +
                    F::interpolate(image, {.scale_factor = {0.5}, .mode = NearestExact}) +
                    F::interpolate(image, {.size = 1, .mode = Bilinear, .align_corners = false}) +
                    F::interpolate(image, {.size = {1, 1}, .mode = Bicubic, .antialias = true}),
                {6}, 1e-6);
  const F::StftOptions stft = {.hop_length = 1,
                               .window = row({1, 1}),
                               .center = false,
                               .pad_mode = F::PadMode::Reflect,
                               .normalized = false,
                               .onesided = true};
  EXPECT_VALUES(plait::real(F::stft(x, 2, stft)), {1, -7});
}

TEST(Api, AContextAsksItsCancellation) {
  struct : plait::Cancellation {
    bool is_requested() override { return true; }
  } always;
  plait::Context context;
  context.throw_if_cancelled();
  context.cancellation = &always;
  EXPECT_THROW(context.throw_if_cancelled(), plait::Error);
}

}  // namespace
