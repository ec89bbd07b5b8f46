#include <plait/plait.h>

#include <bit>
#include <cmath>
#include <complex>
#include <cstring>
#include <sstream>

#include "tests/support/device_test.h"
#include "tests/support/expect_error.h"
#include "tests/support/reference.h"
#include "tests/support/view_check.h"

namespace plait::test {
namespace {

TEST(Reference, AgreesWithTheListedCasts) {
  const std::vector<CastCases> rows = listed_casts();
  ASSERT_EQ(rows.size(), 240U);
  for (const auto& [from, to, inputs, results] : rows) {
    EXPECT_EQ(first_difference(from, inputs, to, reference_convert(from, inputs, to), results), "");
  }
}

template <class To, class From>
void convert_one(const std::byte* src, std::byte* dst) {
  From value;
  std::memcpy(&value, src, sizeof(value));
  if constexpr (std::is_same_v<From, bool>) value = *src != std::byte{0};
  const To result = convert<To>(value);
  std::memcpy(dst, &result, sizeof(result));
}

TEST(ElementConvert, EveryPairFollowsTheRules) {
  for (const ScalarType from : kScalarTypes) {
    for (const ScalarType to : kScalarTypes) {
      if (from == to || !can_convert(from, to)) continue;
      const auto function = dispatch_numeric(from, [&]<class From>() {
        return dispatch_numeric(to, []<class To>() { return &convert_one<To, From>; });
      });
      const Bytes inputs = telling_inputs(from);
      const Bytes expected = reference_convert(from, inputs, to);
      Bytes actual(expected.size());
      for (std::size_t i = 0; i < inputs.size() / element_size(from); ++i) {
        function(&inputs[i * element_size(from)], &actual[i * element_size(to)]);
      }
      EXPECT_EQ(first_difference(from, inputs, to, actual, expected), "");
    }
  }
}

TEST(ElementConvert, WorksAtCompileTime) {
  static_assert(Half(1.5).bits == 0x3e00 && BFloat16(-2).bits == 0xc000);
  static_assert(Float8_e4m3fn::max() == 448 && Float8_e4m3fnuz::max() == 240);
  static_assert(convert<std::int8_t>(Half(300)) == 127);
  EXPECT_EQ(Half(0.5F) + BFloat16(2), 2.5F);
}

TEST(SmallFloat, HasLimitsArithmeticAndText) {
  using Limits = std::numeric_limits<Half>;
  static_assert(Limits::lowest() == -65504 && Limits::min() == 0x1p-14F && Limits::digits == 11);
  static_assert(Limits::epsilon() == 0x1p-10F && Limits::denorm_min() == 0x1p-24F);
  static_assert(Limits::min_exponent == -13 && Limits::max_exponent == 16);
  static_assert(!std::numeric_limits<Float8_e4m3fn>::has_infinity);
  EXPECT_EQ(-std::numeric_limits<BFloat16>::infinity(), -INFINITY);
  EXPECT_TRUE(std::isnan(static_cast<float>(std::numeric_limits<Float8_e5m2fnuz>::quiet_NaN())));
  Half x = 1;
  x += 2;
  x /= Half(4);
  std::ostringstream text;
  text << x;
  EXPECT_EQ(text.str(), "0.75");
  const ComplexHalf z = std::complex<double>(1, -2);
  EXPECT_EQ(from_values(std::array{z}).item(), Scalar(ComplexFloat(1, -2)));
}

class Convert : public DeviceTest {
 protected:
  template <class From>
  static std::vector<std::int64_t> bits_of(const std::vector<From>& values, ScalarType to) {
    const ScalarType bits = element_size(to) == 1 ? kUInt8 : kUInt16;
    return from_values(values, {.device = device()})
        .to(to)
        .reinterpret(bits)
        .template to_vector<std::int64_t>();
  }
};
PLAIT_TEST_ON_EVERY_DEVICE(Convert);

using Codes = std::vector<std::int64_t>;

TEST_P(Convert, GivesTheListedCasts) {
  for (const auto& [from, to, inputs, results] : listed_casts()) {
    EXPECT_EQ(check_conversion(device(), from, inputs, to, results), "");
  }
}

TEST_P(Convert, EveryPairFollowsTheRulesOrIsRefused) {
  for (const ScalarType from : kScalarTypes) {
    const Bytes inputs = telling_inputs(from);
    for (const ScalarType to : kScalarTypes) {
      if (can_convert(from, to)) {
        EXPECT_EQ(check_conversion(device(), from, inputs, to, reference_convert(from, inputs, to)),
                  "");
      } else {
        EXPECT_ERROR(Unsupported, "raw codes", empty({1}, on_device(from)).to(to));
      }
    }
  }
}

TEST_P(Convert, WideSourcesRoundOnce) {
  EXPECT_EQ(bits_of<double>({1 + 0x1p-11 + 0x1p-40}, kFloat16), Codes{0x3c01});
  EXPECT_EQ(bits_of<std::int32_t>({16842753}, kBFloat16), Codes{0x4b81});
}

TEST_P(Convert, E4m3fnSaturates) {
  EXPECT_EQ(bits_of<float>({448, 465, INFINITY, -INFINITY}, kFloat8_e4m3fn),
            (Codes{0x7e, 0x7e, 0x7e, 0xfe}));
}

TEST_P(Convert, E5m2RoundsAlikeInEveryLaneAndInTheTail) {
  const float inputs[] = {1.125F, 1.625F, 0x1p-16F, 0x1p-17F, -0.0F, 65504};
  const int codes[] = {0x3c, 0x3e, 0x01, 0x00, 0x80, 0x7c};
  for (int i = 0; i < 6; ++i) {
    for (const int length : {1, 31, 71}) {
      EXPECT_EQ(bits_of(std::vector(length, inputs[i]), kFloat8_e5m2), Codes(length, codes[i]));
    }
  }
}

TEST_P(Convert, FloatsSaturateToIntegersAndNanGivesZero) {
  const Tensor x = from_values<float>({INFINITY, -INFINITY, NAN, -2.9F}, on_device());
  EXPECT_EQ(x.to(kInt32).to_vector<int>(), (std::vector{INT32_MAX, INT32_MIN, 0, -2}));
}

TEST_P(Convert, AnyNonZeroBoolByteIsOne) {
  const Tensor x = from_values<std::uint8_t>({0, 1, 2, 255}, on_device(kUInt8)).reinterpret(kBool);
  EXPECT_EQ(x.to(kFloat32).to_vector<float>(), (std::vector<float>{0, 1, 1, 1}));
  EXPECT_EQ(x.to_vector<bool>(), (std::vector{false, true, true, true}));
  EXPECT_TRUE(x.select(0, 3).item<bool>());
}

}  // namespace
}  // namespace plait::test
