// The API of file formats and of converting checkpoints, used as a program uses it. Programs depend
// on every line, so later changes may only add to this file.

#include <gtest/gtest.h>
#include <plait/io/convert.h>
#include <plait/io/file_format.h>
#include <plait/io/npy.h>
#include <plait/io/safetensors.h>
#include <plait/io/values.h>
#include <plait/plait.h>

#include "tests/core/io/scratch_files.h"

namespace {

using namespace plait;  // from outside the namespace, as users do

class ConvertApi : public testing::Test, protected test::ScratchFiles {};

TEST_F(ConvertApi, Formats) {
  io::save_npy(ones({2}), path("x"));
  EXPECT_EQ(io::format_from_contents(path("x")), io::FileFormat::Npy);
  EXPECT_FALSE(io::NpyFile(path("x")).has_trailing_data());
  const std::optional<io::FileFormat> named = io::format_from_name("m.safetensors");
  EXPECT_EQ(named, io::FileFormat::Safetensors);
  EXPECT_EQ(io::format_from_name("m.index.json"), io::FileFormat::SafetensorsIndex);
  EXPECT_EQ(io::format_from_name("m.pt"), io::FileFormat::Other);
}

TEST_F(ConvertApi, Checkpoints) {
  io::save_safetensors({{"w", full({2, 2}, 7)}, {"e", ones({2, 2})}, {"x", ones({})}}, path("in"));
  std::string seen;
  std::int64_t left = -1;
  const io::ConvertOptions options = {.dtype = kFloat8_e4m3fn,
                                      .scale = Granularity::per_channel(0),
                                      .keep = {"e*"},
                                      .tensors = {"e", "w"},
                                      .progress = [&](const io::ConvertProgress& progress) {
                                        seen += progress.tensor;
                                        left = progress.total_bytes - progress.done_bytes;
                                      }};
  const io::ConvertReport report = io::convert_checkpoint(path("in"), path("out"), options);
  EXPECT_EQ(seen, "ew");
  EXPECT_EQ(left, 0);
  EXPECT_EQ(report.tensors, 2);
  EXPECT_EQ(report.input_bytes, 32);
  EXPECT_EQ(report.output_bytes, 28);
  EXPECT_EQ(report.dropped, std::vector<std::string>{});
  EXPECT_EQ(report.relative_rms_error, 0);
  const io::ConvertedTensor& w = report.converted.at(0);
  EXPECT_EQ(w.name, "w");
  EXPECT_EQ(w.overflows, 0);
  EXPECT_EQ(w.relative_rms_error + w.max_abs_error, 0);
  EXPECT_EQ(io::convert_checkpoint(path("out"), path("copy")).tensors, 3);
}

TEST_F(ConvertApi, BlockFormats) {
  using enum nn::WeightFormat;
  EXPECT_EQ(io::format_for_rows(Q6_K, 576), Q8_0);
  EXPECT_EQ(io::format_for_rows(Q4_0, 33), std::nullopt);
  EXPECT_EQ(io::gguf_file_type({.weights = Q8_0}), 7U);
}

TEST_F(ConvertApi, AMatrixWithItsScales) {
  io::save_safetensors({{"w", ones({2, 3}).to(kFloat8_e4m3fn)}, {"w_scale", ones({2, 1})}},
                       path("in"));
  const io::SafetensorsFile file(path("in"));
  EXPECT_EQ(file.weight("w").format(), nn::WeightFormat::Scaled);
  EXPECT_EQ(file.weight("w", true).sizes(), (Dims{3, 2}));
}

TEST_F(ConvertApi, ShardsAndNames) {
  EXPECT_EQ(io::parse_quantizable_format("Q4_K"), nn::WeightFormat::Q4_K);
  EXPECT_EQ(io::find_weights(path("")), std::nullopt);
  io::save_safetensors({{"a", ones({2})}, {"b", ones({2})}}, path("in"));
  io::convert_checkpoint(path("in"), path("model.safetensors.index.json"), {.max_shard_size = 8});
  EXPECT_EQ(io::find_weights(path("")), path("model.safetensors.index.json"));
  EXPECT_TRUE(listing().contains("model-00002-of-00002.safetensors"));
}

TEST_F(ConvertApi, Values) {
  const Dims sizes = {io::ValueReader::kPieceElements + 1};
  io::save_safetensors({{"w", full(sizes, 3).to(kInt8)}, {"w_scale", full({}, 0.5)}}, path("in"));
  io::ValueReader reader(path("in"));
  const io::ValueEntry& w = reader.entries().at(0);
  EXPECT_EQ(w.name + ' ' + w.type, "w int8");
  EXPECT_EQ(w.sizes, sizes);
  EXPECT_EQ(w.nbytes, sizes[0]);
  EXPECT_EQ(w.dtype, kFloat32);
  EXPECT_TRUE(w.is_scaled && reader.entries().at(1).is_scale);
  EXPECT_EQ(reader.piece("w", 1).item<float>(), 1.5);
  EXPECT_EQ(reader.piece("w", 2).numel(), 0);
}

}  // namespace
