// `diff` and `inspect --stats`.

#include <plait/factories.h>
#include <plait/io/npy.h>
#include <plait/io/safetensors.h>

#include <cmath>

#include "tests/tools/cli/command.h"

namespace plait::test {
namespace {

using io::save_safetensors;

class DiffCommand : public Command {
 protected:
  /// What it prints of two tensors that differ.
  std::string compared(const Tensor& a, const Tensor& b) {
    save_safetensors({{"x", a}}, path("a"));
    save_safetensors({{"x", b}}, path("b"));
    const Outcome outcome = run({"diff", "a", "b", "--json"});
    EXPECT_EQ(outcome.status, 1) << outcome.err;
    return outcome.out;
  }
};

TEST_F(DiffCommand, ListsEachKindOfDifference) {
  save_safetensors({{"dtype", ones({2})},
                    {"gone", ones({})},
                    {"same", ones({2})},
                    {"shape", ones({2, 1})},
                    {"values", from_values<float>({3, 4, 0})}},
                   path("a"));
  save_safetensors({{"dtype", ones({2}).to(kInt8)},
                    {"new", ones({0})},
                    {"same", ones({2})},
                    {"shape", ones({2})},
                    {"values", from_values<float>({3, 5, 0})}},
                   path("b"));
  const Outcome outcome = run({"diff", "a", "b"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.out, R"(A              B           differing  max abs  max rel  rel RMS  name
float32[2]     int8[2]             0        0        0        0  dtype
float32[]      -                   -        -        -        -  gone
-              float32[0]          -        -        -        -  new
float32[2, 1]  float32[2]          -        -        -        -  shape
float32[3]     float32[3]          1        1     0.25      0.2  values

6 tensors: 1 the same, 1 with other values, 1 with only another dtype, 1 with another shape, 1 only in A, 1 only in B
largest relative RMS error 0.2, in "values"
)");
  EXPECT_EQ(output_of({"diff", "a", "a"}), "5 tensors: 5 the same\n");
}

TEST_F(DiffCommand, IsExactForLongIntegers) {
  EXPECT_TRUE(
      mentions(compared(from_values<std::int64_t>({INT64_MAX, 5}),
                        from_values<std::int64_t>({INT64_MAX - 1, 5})),
               R"("differing": 1, "beyond_tolerance": 1, "not_finite": 0, "max_abs_error": 1,)"));
  EXPECT_TRUE(mentions(
      compared(from_values<std::int64_t>({INT64_MIN}), from_values<std::int64_t>({INT64_MAX})),
      R"("max_abs_error": 18446744073709551615,)"));
  EXPECT_TRUE(
      mentions(compared(from_values<std::uint64_t>({UINT64_MAX}), from_values<double>({0x1p64})),
               R"("max_abs_error": 1,)"));
}

TEST_F(DiffCommand, NanEqualsNanAndZerosHaveNoSign) {
  EXPECT_TRUE(mentions(compared(from_values<float>({NAN, 0, INFINITY, INFINITY, NAN, 2}),
                                from_values<float>({-NAN, -0.0F, INFINITY, -INFINITY, 1, 3})),
                       R"("differing": 3, "beyond_tolerance": 3, "not_finite": 2, )"
                       R"("max_abs_error": 1, "max_rel_error": 0.5, "relative_rms_error": 0.5})"));
  EXPECT_EQ(run({"diff", "a", "b", "--atol", "1e30"}).status, 1);
}

TEST_F(DiffCommand, ATolerancePassesOtherDtypesAndItsOwnBound) {
  io::save_npy(from_values<float>({8, -16}), path("a.npy"));
  io::save_npy(from_values<double>({8, -19}), path("b.npy"));
  EXPECT_TRUE(mentions(output_of({"diff", "a.npy", "b.npy", "--atol", "1", "--rtol", "0.125"}),
                       "1 tensor: 1 within the tolerance\n"));
  EXPECT_EQ(run({"diff", "a.npy", "b.npy", "--atol", "0.99", "--rtol", "0.125"}).status, 1);
}

TEST_F(DiffCommand, ComparesTheBytesOfADtypeThatPlaitLacks) {
  write("a", safetensors_bytes('{' + member("x", "F4", "4", 0, 2) + '}', "ab"));
  write("b", safetensors_bytes('{' + member("x", "F4", "4", 0, 2) + '}', "ac"));
  EXPECT_EQ(output_of({"diff", "a", "a"}), "1 tensor: 1 the same\n");
  EXPECT_TRUE(mentions(run({"diff", "a", "b"}).out, "1 whose values cannot be compared"));
  EXPECT_TRUE(mentions(output_of({"inspect", "a", "--stats", "--json"}), R"("stats": null)"));
}

TEST_F(DiffCommand, ReadsAFoldersSteps) {
  for (const std::string folder : {"a", "b"}) {
    write(folder + "/modules.json", "[]");
    write(folder + "/model.safetensors", file_of_one_float("w", 1));
    write(folder + "/2_Dense/model.safetensors", file_of_one_float("w", 1));
    write(folder + "/3_Router/query/model.safetensors",
          file_of_one_float("w", folder == "a" ? 1 : 2));
  }
  write("a/checkpoint-5/modules.json", "[]");
  write("a/checkpoint-5/2_Dense/model.safetensors", file_of_one_float("w", 1));
  EXPECT_TRUE(
      mentions(run({"diff", "a/", "b"}).out, "  3_Router/query/w\n\n3 tensors: 2 the same, 1"));
}

TEST_F(DiffCommand, TroubleIsStatusTwo) {
  write("a", file_of_one_float("w", 1));
  EXPECT_TRUE(mentions(error_of({"diff", "a", "none"}, 2), "\"none\" cannot be opened"));
  EXPECT_TRUE(mentions(error_of({"diff", "a", "a", "--rtol", "nan"}, 2), "must be finite"));
}

TEST_F(DiffCommand, StatisticsLeaveOutWhatIsNotFinite) {
  save_safetensors({{"ids", from_values<std::int64_t>({INT64_MAX, 1 - INT64_MAX})},
                    {"none", ones({0})},
                    {"x", from_values<float>({NAN, -1, 4, INFINITY, -INFINITY})}},
                   path("a"));
  EXPECT_TRUE(mentions(output_of({"inspect", "a", "--stats"}), R"(
dtype    shape  size                   min                  max  mean  NaN  inf  name
int64    [2]    16 B  -9223372036854775806  9223372036854775807   0.5    0    0  ids
float32  [0]     0 B                     -                    -     -    0    0  none
float32  [5]    20 B                    -1                    4   1.5    1    2  x
)"));
}

}  // namespace
}  // namespace plait::test
