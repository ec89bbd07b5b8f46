// Converting checkpoints that already hold scales.

#include <plait/io/convert.h>
#include <plait/io/safetensors.h>
#include <plait/plait.h>

#include <cmath>

#include "tests/core/io/scratch_files.h"
#include "tests/support/expect_error.h"

namespace plait::test {
namespace {

using Floats = std::vector<float>;
using Strings = std::vector<std::string>;

std::int64_t count_of(const Dims& sizes) { return TensorSpec{kFloat32, sizes}.numel(); }

/// Whole numbers from -6 to 6, which float8 holds exactly.
float code_at(std::int64_t position) { return static_cast<float>(position % 13 - 6); }
/// The first is 0, as for a block of zeros.
float scale_at(std::int64_t position) { return 0.37F * static_cast<float>(position); }

Tensor table(const Dims& sizes, float (*entry)(std::int64_t)) {
  Floats entries(count_of(sizes));
  for (std::size_t i = 0; i < entries.size(); ++i) entries[i] = entry(static_cast<std::int64_t>(i));
  return from_values(entries).view(sizes);
}

Tensor codes(const Dims& sizes) { return table(sizes, code_at).to(kFloat8_e4m3fn); }

/// Each code times the scale of its block, found element by element.
Floats scaled_naively(const Dims& sizes, const Dims& block) {
  Floats values(count_of(sizes));
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    std::int64_t rest = i;
    std::int64_t entry = 0;
    std::int64_t stride = 1;
    for (std::size_t axis = sizes.size(); axis-- > 0; rest /= sizes[axis]) {
      entry += rest % sizes[axis] / block[axis] * stride;
      stride *= (sizes[axis] + block[axis] - 1) / block[axis];
    }
    values[i] = code_at(i) * scale_at(entry);
  }
  return values;
}

class ConvertScales : public testing::Test, protected ScratchFiles {
 protected:
  io::TensorMap converted(const io::TensorMap& tensors, const io::ConvertOptions& options) {
    io::save_safetensors(tensors, path("in"));
    dropped = io::convert_checkpoint(path("in"), path("out"), options).dropped;
    return io::load_safetensors(path("out"));
  }

  const Tensor weight = from_values<float>({448, -2, 7, 14}).view({2, 2}).to(kFloat8_e4m3fn);
  const Tensor half = full({}, 0.5);
  const Floats halved = {224, -1, 3.5, 7};
  Strings dropped;
};

TEST_F(ConvertScales, WideningAppliesThemUnderEachOfTheirNames) {
  for (const std::string name :
       {"x.weight_scale", "x.weight_scale_inv", "x.scale_weight", "x.qscale_weight"}) {
    const auto out =
        converted({{"x.weight", weight}, {name, half}, {"y.weight", weight}}, {.dtype = kBFloat16});
    EXPECT_EQ(out.size(), 2U);
    EXPECT_EQ(out.at("x.weight").scalar_type(), kBFloat16);
    EXPECT_EQ(out.at("x.weight").to_vector<float>(), halved) << name;
    EXPECT_EQ(out.at("y.weight").to_vector<float>(), (Floats{448, -2, 7, 14}));
    EXPECT_EQ(dropped, Strings{name});
  }
}

TEST_F(ConvertScales, TheirShapeSaysWhichValuesShareOne) {
  const struct {
    const char* name;
    Dims sizes, scales, block;
  } cases[] = {
      {"rows", {3, 5}, {3, 1}, {1, 5}},
      {"rows of a square, as a list", {4, 4}, {4}, {1, 4}},
      {"columns", {3, 5}, {1, 5}, {3, 1}},
      {"groups along rows", {3, 96}, {3, 3}, {1, 32}},
      {"even blocks of any size", {192, 384}, {2, 4}, {96, 96}},
      {"ragged blocks", {70, 37}, {3, 5}, {32, 8}},
      {"ragged blocks of 128 that might be even ones", {200, 300}, {2, 3}, {128, 128}},
      {"chunks that end inside a block", {1100, 1003}, {9, 8}, {128, 128}},
      {"experts", {3, 2, 5}, {3}, {1, 2, 5}},
      {"blocks of experts", {2, 7, 9}, {2, 2, 3}, {1, 4, 4}},
      {"a kernel's channels", {3, 2, 2, 2}, {3, 1}, {1, 2, 2, 2}},
      {"a single value", {}, {1}, {}},
      {"no values", {0, 4}, {0, 1}, {1, 4}},
  };
  for (const auto& [name, sizes, scales, block] : cases) {
    const auto out =
        converted({{"w", codes(sizes)}, {"w_scale", table(scales, scale_at)}}, {.dtype = kFloat32});
    EXPECT_EQ(out.size(), 1U) << name;
    EXPECT_TRUE(out.at("w").to_vector<float>() == scaled_naively(sizes, block)) << name;
    if (sizes.size() != 2) continue;
    const io::SafetensorsFile file(path("in"));
    EXPECT_TRUE(file.weight("w").dequantize().equal(out.at("w"))) << name;
    EXPECT_TRUE(file.weight("w", true).packed().dequantize().equal(out.at("w").transpose(0, 1)));
  }
}

TEST_F(ConvertScales, AWeightNeedsThemOnlyIfItsCodesAreIntegers) {
  const Tensor bytes = from_values<float>({-128, 127}).view({1, 2}).to(kInt8);
  io::save_safetensors({{"a.weight", weight},
                        {"b.weight", bytes},
                        {"b.weight_scale", half},
                        {"c.weight", bytes},
                        {"d.weight", weight},
                        {"d.weight_g_idx", half},
                        {"e.weight", weight},
                        {"e.weight_scale", full({}, NAN)}},
                       path("in"));
  const io::SafetensorsFile file(path("in"));
  EXPECT_EQ(file.weight("a.weight").dequantize().to_vector<float>(), (Floats{448, -2, 7, 14}));
  EXPECT_EQ(file.weight("b.weight").dequantize().to_vector<float>(), (Floats{-64, 63.5}));
  EXPECT_ERROR(Unsupported, "there is no \"c.weight_scale\"", file.weight("c.weight"));
  EXPECT_ERROR(Unsupported, "may depend on \"d.weight_g_idx\"", file.weight("d.weight"));
  EXPECT_ERROR(Unsupported, "hold NaN", file.weight("e.weight"));
  EXPECT_ERROR(InvalidArgument, "not a matrix", file.weight("b.weight_scale"));
}

TEST_F(ConvertScales, TheyMayLieInAnotherShardOrOutsideTheSelection) {
  io::save_safetensors({{"x.weight", weight}}, path("0"));
  io::save_safetensors({{"x.weight_scale", half.to(kBFloat16)}}, path("1"));
  write("m.index.json", R"({"weight_map": {"x.weight": "0", "x.weight_scale": "1"}})");
  io::convert_checkpoint(path("m.index.json"), path("one"),
                         {.dtype = kFloat16, .tensors = {"x.weight"}});
  io::convert_checkpoint(path("m.index.json"), path("m.index.json"), {.dtype = kFloat16});
  for (const char* name : {"one", "m.index.json"}) {
    const auto out = io::load_safetensors(path(name));
    EXPECT_EQ(out.size(), 1U);
    EXPECT_EQ(out.at("x.weight").to_vector<float>(), halved);
  }
}

TEST_F(ConvertScales, OverflowsAreCountedAfterScaling) {
  io::save_safetensors({{"w", weight}, {"w_scale", full({}, 5000)}}, path("in"));
  const auto report = io::convert_checkpoint(path("in"), path("out"), {.dtype = kFloat16});
  EXPECT_EQ(report.converted.at(0).overflows, 2);
}

TEST_F(ConvertScales, ActivationScalesGoWithThoseOfTheirWeight) {
  const io::TensorMap in = {
      {"x.weight", weight}, {"x.weight_scale", half}, {"x.input_scale", half}, {"x.k_scale", half},
      {"y.weight", weight}, {"y.weight_scale", half}, {"y.input_scale", half}};
  const auto out = converted(in, {.dtype = kFloat16, .keep = {"y.weight"}});
  EXPECT_EQ(dropped, (Strings{"x.input_scale", "x.weight_scale"}));
  for (const char* name : {"y.weight", "y.weight_scale", "y.input_scale"}) {
    EXPECT_EQ(out.at(name).spec(), in.at(name).spec());
  }
  converted(in, {.dtype = kFloat16, .keep = {"*input_scale"}});
  EXPECT_EQ(dropped, (Strings{"x.weight_scale", "y.weight_scale"}));
}

TEST_F(ConvertScales, ThoseInUseKeepTheirDtype) {
  const Tensor tiny = full({2, 1}, 1e-9);
  const io::TensorMap in = {{"a.weight", ones({2, 2})},
                            {"a.scale_input", tiny},
                            {"b.weight", ones({2, 2}, {.dtype = kInt8})},
                            {"b.weight_scale", tiny},
                            {"c.weight", weight},
                            {"c.weight_scale_inv", tiny},
                            {"upscale.weight", ones({2})},
                            {"logit_scale", half}};
  const auto narrow = converted(in, {.dtype = kFloat8_e4m3fn});
  for (const char* name : {"a.scale_input", "b.weight_scale", "c.weight_scale_inv"}) {
    EXPECT_EQ(narrow.at(name).to_vector<float>(), (Floats{1e-9F, 1e-9F})) << name;
  }
  EXPECT_EQ(narrow.at("upscale.weight").scalar_type(), kFloat8_e4m3fn);

  const auto wide = converted(in, {.dtype = kFloat16});
  EXPECT_EQ(wide.at("b.weight_scale").to_vector<float>(), (Floats{1e-9F, 1e-9F}));
  EXPECT_EQ(wide.at("logit_scale").scalar_type(), kFloat16);
}

TEST_F(ConvertScales, AnotherFloat8KeepsThemOnlyIfTheCodesFit) {
  const io::TensorMap in = {{"w", weight}, {"w_scale", half}};
  const auto out = converted(in, {.dtype = kFloat8_e5m2});
  EXPECT_EQ(out.at("w").to_vector<float>(), (Floats{448, -2, 7, 14}));
  EXPECT_TRUE(out.at("w_scale").equal(half));
  EXPECT_ERROR(InvalidArgument, "\"w\" would overflow float8_e4m3fnuz; add --scale",
               converted(in, {.dtype = kFloat8_e4m3fnuz}));
}

TEST_F(ConvertScales, NewOnesReplaceTheOld) {
  const io::ConvertOptions rows = {.dtype = kFloat8_e4m3fn, .scale = Granularity::per_channel(0)};
  const auto out = converted({{"w", weight}, {"w_scale_inv", half}}, rows);
  EXPECT_EQ(out.size(), 2U);
  EXPECT_EQ(out.at("w").to_vector<float>(), (Floats{448, -2, 224, 448}));
  EXPECT_EQ(out.at("w_scale").to_vector<float>(), (Floats{0.5, 7.0 / 448}));

  converted(out, rows);
  EXPECT_EQ(contents("out"), contents("in"));
  EXPECT_EQ(dropped, Strings{});

  const auto whole = converted(out, {.dtype = kFloat8_e5m2, .scale = Granularity::per_tensor()});
  EXPECT_EQ(whole.at("w").to_vector<float>(), (Floats{57344, -256, 896, 1792}));
  EXPECT_EQ(whole.at("w_scale").to_vector<float>(), Floats{224.0 / 57344});
}

TEST_F(ConvertScales, WhatIsInDoubtIsRefusedByName) {
  const std::pair<io::TensorMap, const char*> cases[] = {
      {{{"x.weight_scale", half}, {"x.weight_scale_inv", half}}, "two sets of scales"},
      {{{"x.weight_scale", half}, {"x.weight_zero_point", half}}, "\"x.weight_zero_point\""},
      {{{"x.scale", half}}, "may depend on \"x.scale\""},
      {{{"x.weight_scale", ones({}, {.dtype = kUInt8})}}, "have the dtype uint8"},
      {{{"x.weight_scale", full({}, NAN)}}, "hold NaN"},
      {{{"x.weight_scale", ones({2, 1})}}, "both [3, 10] and [4, 10]"},
      {{{"x.weight_scale", ones({10})}}, "are [10] for a weight of [6, 10], which no blocks fit"},
      {{{"x.weight_scale", ones({3})}}, "no blocks fit"},
      {{{"x.weight_scale", ones({5, 1})}}, "no blocks fit"},
      {{{"x.weight_scale", ones({7, 1})}}, "no blocks fit"},
      {{{"x.weight_scale", ones({0, 1})}}, "no blocks fit"},
      {{{"x.weight_scale", ones({6, 1, 2})}}, "no blocks fit"},
  };
  for (const auto& [scales, cause] : cases) {
    io::TensorMap in = scales;
    in["x.weight"] = codes({6, 10});
    EXPECT_ERROR(Unsupported, cause, converted(in, {.dtype = kBFloat16}));
    EXPECT_EQ(listing(), Names{"in"});
    converted(in, {.dtype = kBFloat16, .keep = {"x.weight*"}});
    EXPECT_EQ(contents("out"), contents("in")) << cause;
    std::filesystem::remove(path("out"));
  }
  EXPECT_ERROR(InvalidArgument, "\"w_scale\" cannot stay",
               converted({{"w", weight}, {"w_scale", half}}, {kFloat32, {}, {"*scale"}}));
}

}  // namespace
}  // namespace plait::test
