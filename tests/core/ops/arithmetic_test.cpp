// Values worked out by hand, or by the C library. tests/peers/ compares far more with PyTorch.

#include <plait/functional.h>

#include <cfloat>
#include <cmath>

#include "tests/support/device_test.h"
#include "tests/support/expect_error.h"
#include "tests/support/expect_values.h"

namespace plait::test {
namespace {

constexpr double kInf = INFINITY;
constexpr double kNan = NAN;

class Arithmetic : public DeviceTest {
 protected:
  static Tensor of(const std::vector<double>& values, ScalarType dtype = kFloat32) {
    return from_values(values, on_device(dtype));
  }
  static Tensor counting(const Dims& sizes, ScalarType dtype = kFloat32) {
    return arange(empty(sizes).numel(), on_device(dtype)).view(sizes);
  }
};
PLAIT_TEST_ON_EVERY_DEVICE(Arithmetic);

TEST_P(Arithmetic, FunctionsAgreeWithTheCLibrary) {
  using Own = Tensor (*)(const Tensor&, const OpOptions&);
  const std::pair<Own, double (*)(double)> pairs[] = {
      {sqrt, std::sqrt},   {exp, std::exp},   {expm1, std::expm1}, {log, std::log},
      {log1p, std::log1p}, {log2, std::log2}, {sin, std::sin},     {cos, std::cos},
      {tan, std::tan},     {asin, std::asin}, {acos, std::acos},   {atan, std::atan},
      {sinh, std::sinh},   {cosh, std::cosh}, {tanh, std::tanh},   {erf, std::erf},
      {floor, std::floor}, {round, std::rint}};
  const std::vector<double> inputs = {0,   -0.0, 0x1p-140, 0.25,     -0.75, 1,     -1,  2.5,
                                      -30, 87,   0x1p30,   -0x1p120, kInf,  -kInf, kNan};
  for (const auto& [own, standard] : pairs) {
    std::vector<double> expected = inputs;
    for (double& value : expected) value = standard(value);
    EXPECT_VALUES(own(of(inputs, kFloat64), {}), expected, 4 * DBL_EPSILON);
    EXPECT_VALUES(own(of(inputs), {}), from_values(expected).to(kFloat32).to_vector<double>(),
                  4 * FLT_EPSILON);
  }
}

TEST_P(Arithmetic, NarrowSumsDoNotStall) {
  EXPECT_VALUES(sum(ones({5000, 2}, on_device(kFloat16)), 0), {5000, 5000});
  EXPECT_VALUES(cumsum(ones({5000}, on_device(kFloat16)), 0)[-1], {5000});
  EXPECT_VALUES(scatter_add(of({0}, kFloat16), 0, zeros({3000}, on_device(kInt64)), 1), {3000});
}

TEST_P(Arithmetic, IntegersCompareByValue) {
  const Tensor five = of({5}, kUInt8);
  EXPECT_VALUES(five < -1, {0});
  EXPECT_VALUES(five < 256, {1});
  EXPECT_VALUES(five == of({261}, kInt32)[0], {0});
  const Tensor largest = full({1}, UINT64_MAX, on_device(kUInt64));
  EXPECT_VALUES(largest == of({-1}, kInt8), {0});
  EXPECT_VALUES(largest > -1, {1});
  EXPECT_VALUES(of({-1, 1}, kInt64) < UINT64_MAX, {1, 1});
}

TEST_P(Arithmetic, DivisionRoundsAsPythonDoes) {
  for (const ScalarType dtype : {kFloat32, kFloat64}) {
    EXPECT_VALUES(floor_divide(of({1}, dtype), 0.1), {9});
    const auto rest = remainder(of({1}, dtype), 0.1).item<double>();
    EXPECT_TRUE(rest > 0.0999 && rest < 0.1) << rest;
    EXPECT_VALUES(remainder(of({-4}, dtype), 2), {0.0});
  }
  for (const ScalarType dtype : {kInt8, kInt64, kFloat32}) {
    EXPECT_VALUES(floor_divide(of({-7}, dtype), 2), {-4});
    EXPECT_VALUES(of({-7}, dtype) % 2, {1});
    EXPECT_VALUES(fmod(of({-7}, dtype), 2), {-1});
    EXPECT_VALUES(trunc_divide(of({-7}, dtype), 2), {-3});
  }
}

TEST_P(Arithmetic, IntegersWrapAndNeverTrap) {
  EXPECT_VALUES(floor_divide(of({-0x1p31}, kInt32), -1), {-0x1p31});
  EXPECT_VALUES(floor_divide(of({-0x1p63}, kInt64), -1), {-0x1p63});
  EXPECT_VALUES(of({-0x1p63}, kInt64) % -1, {0});
  EXPECT_VALUES(of({200}, kUInt8) + 100, {44});
  EXPECT_VALUES(add(of({100}, kInt8), 100, {.out = of({0}, kInt32)}), {-56});
  EXPECT_VALUES(of({1, 1}, kInt32) << of({32, -1}, kInt32), {0, 0});
  EXPECT_VALUES(of({-8, 8}, kInt32) >> 40, {-1, 0});
  EXPECT_VALUES(of({1}, kBool) << 40, {0x1p40});
  EXPECT_VALUES(pow(of({2, -1, 3}, kInt32), of({-1, -3, 4}, kInt32)), {0, -1, 81});
}

TEST_P(Arithmetic, ReductionsOfSpecialValues) {
  EXPECT_VALUES(logsumexp(of({-kInf, -kInf})), {-kInf});
  EXPECT_VALUES(logsumexp(of({kInf, 1})), {kInf});
  const Tensor x = of({2, kNan, 7, kNan});
  for (const Tensor& view : {x, x.unsqueeze(1).expand({4, 40}).contiguous()}) {
    EXPECT_VALUES(argmax(view, 0).flatten()[0], {1});
    EXPECT_VALUES(argmin(view, 0).flatten()[0], {1});
    EXPECT_VALUES(amax(view, 0).flatten()[0], {kNan});
    EXPECT_VALUES(amin(view, 0).flatten()[0], {kNan});
  }
  EXPECT_VALUES(argmax(of({-kInf, -kInf})), {0});
  EXPECT_VALUES(var(of({10000.25, 10000.5, 10000.75})), {0.0625});
  EXPECT_VALUES(stddev(of({-3e19, 0, 3e19})), {3e19F});
  EXPECT_VALUES(norm(of({3e30, -4e30})), {5e30}, FLT_EPSILON);
  EXPECT_VALUES(mean(of({255, 254}, kUInt8)), {254.5});
}

TEST_P(Arithmetic, LogSoftmaxOfEqualValuesDoesNotDependOnTheirSize) {
  for (const double value : {0.0, 1e13, -double{FLT_MAX}}) {  // the last is the usual mask
    for (const int length : {4, 64}) {
      EXPECT_VALUES(log_softmax(full({length}, value, on_device(kFloat32)), 0),
                    std::vector<double>(length, -std::log(length)), FLT_EPSILON);
    }
  }
}

TEST_P(Arithmetic, ReductionsOfNothing) {
  const Tensor none = empty({2, 0}, on_device());
  EXPECT_VALUES(sum(none, 1), {0, 0});
  EXPECT_VALUES(prod(none), {1});
  EXPECT_VALUES(mean(none), {kNan});
  EXPECT_VALUES(logsumexp(none), {-kInf});
  EXPECT_VALUES(all(none), {1});
  EXPECT_VALUES(any(none), {0});
  EXPECT_EQ(amax(none, 0).numel(), 0);
}

TEST_P(Arithmetic, SeveralAxesCountAsOne) {
  const Tensor x = counting({2, 3, 4});
  EXPECT_VALUES(sum(x, {0, 2}), {60, 92, 124});
  EXPECT_VALUES(argmax(x.flip(2), {2, 0}), {4, 4, 4});
  EXPECT_EQ(mean(x, {0, -1}, true).sizes(), Dims(1, 3, 1));
}

TEST_P(Arithmetic, ABatchStrideOfZeroIsNotFolded) {
  EXPECT_VALUES(matmul(of({1, 2}).expand({2, 1, 2}), counting({2, 2, 2})), {4, 7, 16, 19});
  EXPECT_VALUES(matmul(counting({2, 1, 2}, kInt32), counting({2, 2}, kInt32)), {2, 3, 6, 11});
  EXPECT_VALUES(matmul(of({1, 1}, kBool), of({1, 1}, kBool), {.out = counting({})}), {1});
}

TEST_P(Arithmetic, OrderIsStableAndNanIsLargest) {
  const Tensor x = of({0, kNan, -0.0, -kInf, 2, kInf, 2});
  EXPECT_VALUES(argsort(x), {3, 0, 2, 4, 6, 5, 1});
  EXPECT_VALUES(sort(x, 0, true).values, {kNan, kInf, 2, 2, 0, -0.0, -kInf});
  EXPECT_VALUES(topk(x, 3).indices, {1, 5, 4});
  EXPECT_VALUES(topk(counting({1000}) % 7, 3).indices, {6, 13, 20});
}

TEST_P(Arithmetic, OfTwoValuesForOneElementTheLaterStays) {
  const Tensor places = of({1, 0, 1, 1}, kInt32);
  EXPECT_VALUES(scatter(of({9, 9, 9}), 0, places, of({1, 2, 3, 4})), {2, 4, 9});
  EXPECT_VALUES(scatter(of({9, 9, 9}), 0, places, of({1, 2, 3, 4}).flip(0)), {3, 1, 9});
  EXPECT_VALUES(index_put(of({9, 9, 9}), {places - 2}, of({1, 2, 3, 4}), true), {9, 11, 17});
}

TEST_P(Arithmetic, AnOutputMayOverlapTheInputs) {
  const Tensor x = counting({2, 2});
  EXPECT_VALUES(x += x[0], {0, 2, 2, 4});
  EXPECT_VALUES(sub(x.flip(0), 1, {.out = x}), {1, 3, -1, 1});
  EXPECT_VALUES(matmul(x, x, {.out = x}), {-2, 6, -2, -2});
  EXPECT_VALUES(sum(x, 1, false, {.out = x[1]}), {4, -4});
  EXPECT_VALUES(roll(x, 1, {}, {.out = x}), {-4, -2, 6, 4});
  const Tensor order = of({2, 0, 1}, kInt64);
  EXPECT_VALUES(sort(order, 0, false, {.indices = order}).values, {0, 1, 2});
  EXPECT_VALUES(gather(order, 0, order, {.out = order}), {2, 0, 1});
}

TEST_P(Arithmetic, MistakesNameTheOperationAndWriteNothing) {
  const Tensor x = counting({2, 3});
  const Tensor whole = counting({2, 3}, kInt32);
  const Tensor out = full({2, 3}, 7, on_device());
  const OpOptions into = {.out = out};
  EXPECT_ERROR(InvalidArgument, "add: cannot broadcast f32[2, 3] with f32[2]",
               add(x, of({1, 2}), into));
  EXPECT_ERROR(InvalidArgument, "sum: out is f32[2, 3] but the result is f32[3]",
               sum(x, 0, false, into));
  EXPECT_ERROR(InvalidArgument, "div: out is i32[2, 3] but the result is f32[2, 3]", whole /= 2);
  EXPECT_ERROR(InvalidArgument, "floor_divide: integer division by zero",
               floor_divide(whole, whole, into));
  EXPECT_ERROR(InvalidArgument, "remainder: integer division by zero", remainder(whole, 0, into));
  EXPECT_ERROR(Unsupported, "bitwise_and: is not defined for float32", bitwise_and(x, 1, into));
  EXPECT_ERROR(Unsupported, "exp: an input is qint8[2, 3], which holds raw codes",
               exp(empty({2, 3}, on_device(kQInt8)), into));
  EXPECT_ERROR(Unsupported, "where: the condition is f32[2, 3] but must be bool",
               where(x, x, x, into));
  EXPECT_ERROR(OutOfRange, "where: 300 is outside the range of uint8",
               where(x > 0, x.to(kUInt8), 300, into));
  EXPECT_ERROR(OutOfRange, "softmax: ", softmax(x, 2, into));
  EXPECT_ERROR(InvalidArgument, "mean: the dims [0, -2] name an axis of f32[2, 3] twice",
               mean(x, {0, -2}));
  EXPECT_ERROR(InvalidArgument, "amax: f32[0] is empty", amax(of({})));
  EXPECT_ERROR(InvalidArgument, "matmul: cannot multiply f32[2, 3] by f32[2, 3]",
               matmul(x, x, into));
  EXPECT_ERROR(OutOfRange, "topk: cannot take 4 entries", topk(x, 4));
  EXPECT_ERROR(OutOfRange, "gather: index 5 in i32[2, 3] is outside dim 1 of f32[2, 3]",
               gather(x, 1, whole, into));
  EXPECT_ERROR(OutOfRange, "scatter: index -1 in", scatter(x, 1, whole % 2 - 1, 0, into));
  EXPECT_ERROR(OutOfRange, "index_put: index -3 in",
               index_put(x, {of({0, -3}, kInt64)}, 0, false, into));
  EXPECT_ERROR(OutOfRange, "index: index 0 in", index(of({}), {of({0}, kInt64)}));
  EXPECT_ERROR(Unsupported, "index_select: index is f32[1] but must be int32 or int64",
               index_select(x, 0, of({0})));
  EXPECT_ERROR(ReadOnly, "neg: ", neg(x, {.out = out.as_read_only()}));
  EXPECT_ERROR(Overlap, "abs: elements of out", abs(x, {.out = out[0].expand({2, 3})}));
  EXPECT_ERROR(InvalidArgument, "conv2d: weight f32[1, 2, 1, 1] does not suit",
               functional::conv2d(x.unsqueeze(0), counting({1, 2, 1, 1})));
  EXPECT_VALUES(out, std::vector<double>(6, 7));
}

TEST_P(Arithmetic, ASlidingWindowCountsTheQuerysOwnKeyAndHidesTheRest) {
  for (const std::int64_t queries : {1, 20}) {
    const Tensor values = counting({1, 24, 1});
    values[0][0].fill_(kNan);
    const Tensor out =
        functional::attention(zeros({1, queries, 4}, on_device()), zeros({1, 24, 4}, on_device()),
                              values, {.causal = true, .sliding_window = 3});
    EXPECT_VALUES(out, arange(23 - queries, 23).to_vector<double>(), 1e-6);
  }
}

// The first is the answer that the authors of Philox publish for a counter and a key of 0.
TEST_P(Arithmetic, RandomNumbersComeFromPhilox) {
  Generator generator(0);
  EXPECT_VALUES(rand({}, generator, on_device(kFloat64)), {(0x6627e8d5e169c58d >> 11) * 0x1p-53});
  Generator once(7, UINT32_MAX - 50);
  Generator twice = once;
  const Tensor both = randint(-5, 1000, {130}, once, on_device(kInt16));
  EXPECT_TRUE(both.equal(cat({randint(-5, 1000, {61}, twice), randint(-5, 1000, {69}, twice)})));
}

TEST_P(Arithmetic, RandomNumbersHaveTheirDistributions) {
  const std::int64_t count = device().is_cpu() ? 400'000 : 4000;
  const double error = 5 / std::sqrt(count);
  Generator generator(1);
  for (const ScalarType dtype : {kFloat32, kFloat64}) {
    const Tensor normal = randn({count}, generator, on_device(dtype));
    EXPECT_VALUES(stack({mean(normal), var(normal), mean(normal < -1), mean(abs(normal) > 2)}),
                  {0, 1, 0.1587, 0.0455}, error);
  }
  const Tensor narrow = rand({count}, generator, on_device(kFloat8_e4m3fn)).to(kFloat32);
  EXPECT_VALUES(stack({amin(narrow), amax(narrow), mean(narrow)}), {0, 15 / 16.0, 15 / 32.0},
                error / 4);
  const Tensor weights = of({1, 0, 3, 4, 0});
  const auto shares = [&](const Tensor& drawn) {
    return mean(drawn.view({-1, 1}) == counting({5}), 0);
  };
  EXPECT_VALUES(shares(multinomial(weights, count, true, generator)), {0.125, 0, 0.375, 0.5, 0},
                error / 2);
  const Tensor huge = weights.to(kFloat64) * 4e307;
  EXPECT_VALUES(shares(multinomial(huge, count, true, generator)), {0.125, 0, 0.375, 0.5, 0},
                error / 2);
  const Tensor apart = multinomial(weights.expand({count / 4, 5}), 3, false, generator);
  EXPECT_VALUES(shares(apart), {1 / 3.0, 0, 1 / 3.0, 1 / 3.0, 0}, 1e-6);
  EXPECT_VALUES(shares(apart.select(1, 0).contiguous()), {0.125, 0, 0.375, 0.5, 0}, error);
  EXPECT_ERROR(InvalidArgument, "has 3 weights above 0, but needs 4",
               multinomial(weights, 4, false, generator));
  EXPECT_ERROR(InvalidArgument, "but one is -4", multinomial(-weights, 1, true, generator));
  EXPECT_ERROR(OutOfRange, "float16 cannot hold 499",
               randint(0, 5000, {1}, generator, on_device(kFloat16)));
}

}  // namespace
}  // namespace plait::test
