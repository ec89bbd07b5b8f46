#include <plait/io/gguf.h>
#include <plait/io/npy.h>
#include <plait/io/safetensors.h>
#include <plait/plait.h>

#include <cmath>

#include "tests/core/io/gguf/raw_gguf.h"
#include "tests/tools/cli/command.h"

namespace plait::test {
namespace {

using namespace raw_gguf;
using io::GgufFile;
using Floats = std::vector<float>;

class GgufCommand : public Command {
 protected:
  std::string types(const std::string& name) const {
    std::string all;
    for (const io::GgufEntry& entry : GgufFile(path(name)).entries()) all += entry.type + " ";
    return all;
  }
};

TEST_F(GgufCommand, InspectListsTypesAndSummarisesArrays) {
  write("m", sample());
  const std::string out = output_of({"inspect", "m"});
  for (const char* line :
       {"m: GGUF\n", "  count: 7\n", "  name: tiny\n", "  scores: float32[2] 0.5, -1\n",
        R"(string[3] "a", "", "\xff!")", "iq2_xxs  [1, 256]  66 B  odd\n"}) {
    EXPECT_TRUE(mentions(out, line));
  }
  const std::string json = output_of({"inspect", "m", "--json"});
  EXPECT_TRUE(mentions(json, R"("format": "gguf")"));
  EXPECT_TRUE(mentions(
      json, R"("nested": [[1, 2], []], "scores": [0.5, -1], "tokens": ["a", "", "\ufffd!"])"));
  EXPECT_TRUE(mentions(json, R"({"name": "q", "dtype": "q8_0", "shape": [2, 32], "bytes": 68})"));
}

TEST_F(GgufCommand, InspectKeepsMetadataShortAndHarmless) {
  io::save_gguf(
      {}, path("m"),
      {{"\x1b[2J", std::string(300, '\x80')}, {"ids", std::vector<int>(999)}, {"x", NAN}});
  const std::string out = output_of({"inspect", "m"});
  EXPECT_TRUE(
      mentions(out, "  \\u001b[2J: ... (300 B)\n  ids: int32[999] 0, 0, 0, 0, 0, 0, 0, 0, ...\n"));
  EXPECT_TRUE(mentions(output_of({"inspect", "m", "--json"}), R"("x": null)"));
}

TEST_F(GgufCommand, ACopyKeepsEveryByte) {
  write("in", sample());
  output_of({"convert", "in", "out"});
  EXPECT_EQ(contents("out"), padded(sample()));
}

TEST_F(GgufCommand, ADtypeExpandsBlocksAndLeavesUnreadableOnes) {
  write("in", sample());
  output_of({"convert", "in", "out.gguf", "--dtype", "f16", "--keep", "f"});
  EXPECT_EQ(types("out.gguf"), "F32 IQ2_XXS F16 ");
  EXPECT_EQ(GgufFile(path("out.gguf")).tensor("q").select(0, 1).select(0, 31).item<float>(), 15.5);
}

TEST_F(GgufCommand, OtherFormatsGetValuesAndMetadataAsText) {
  write("in", sample());
  EXPECT_TRUE(mentions(error_of({"convert", "in", "out.safetensors"}), "\"odd\" is IQ2_XXS"));
  EXPECT_TRUE(mentions(output_of({"convert", "in", "out.safetensors", "--tensor", "q"}),
                       "1 converted to float32"));
  output_of({"convert", "in", "q.npy", "--tensor", "q"});
  const io::SafetensorsFile out(path("out.safetensors"));
  EXPECT_EQ(out.metadata(), (io::Metadata{{"count", "7"}, {"name", "tiny"}}));
  for (const Tensor& q : {out.tensor("q"), io::load_npy(path("q.npy"))}) {
    EXPECT_EQ(q.sizes(), Dims(2, 32));
    const Floats values = q.to_vector<float>();
    for (int i = 0; i < 64; ++i) EXPECT_EQ(values[i], 0.5 * i - 16) << i;
  }
}

TEST_F(GgufCommand, ChunksMayEndInsideABlock) {
  constexpr int kBlocks = 50'000;
  std::string data;
  for (int block = 0; block < kBlocks; ++block) data += q8_0_block(block % 89);
  write("in", file({}, {info("w", {32, kBlocks}, kQ8_0, 0)}, data));
  output_of({"convert", "in", "out.npy", "--dtype", "f16"});
  const Floats values = io::load_npy(path("out.npy")).to(kFloat32).to_vector<float>();
  ASSERT_EQ(values.size(), 32 * kBlocks);
  int wrong = 0;
  for (int i = 0; i < 32 * kBlocks; ++i)
    wrong += static_cast<int>(2 * values[i]) != i / 32 % 89 + i % 32;
  EXPECT_EQ(wrong, 0);
}

TEST_F(GgufCommand, MergesPartsButWritesOverNone) {
  write("m-00001-of-00002.gguf", part(0, 2, "a", 1, 2));
  write("m-00002-of-00002.gguf", part(1, 2, "b", 2, 2));
  EXPECT_TRUE(mentions(output_of({"inspect", "m-00002-of-00002.gguf"}), "GGUF in 2 parts"));
  EXPECT_TRUE(mentions(error_of({"convert", "m-00001-of-00002.gguf", "m-00001-of-00002.gguf"}),
                       "part of the input"));
  output_of({"convert", "m-00002-of-00002.gguf", "m.gguf"});
  EXPECT_EQ(contents("m.gguf"),
            file({key("first", kFlag, "\1")}, {info("a", {1}, kF32, 0), info("b", {1}, kF32, 32)},
                 padded(bytes_of<float>({1})) + padded(bytes_of<float>({2}))));
}

TEST_F(GgufCommand, WeightsGivesEachMatrixAFormatThatFitsAndSaysSo) {
  io::save_gguf({{"a", ones({2, 256})},
                 {"b", ones({2, 576})},
                 {"c", ones({32, 33})},
                 {"d.norm", ones({256})},
                 {"e.experts", ones({2, 2, 256})},
                 {"f.kept", ones({2, 256})},
                 {"g.ids", ones({2, 256}, {.dtype = kInt32})}},
                path("in"), {{"general.file_type", 0U}, {"x", 1.5}});
  const std::string out = output_of({"convert", "in", "out", "--weights", "q4_k", "--keep", "f.*"});
  EXPECT_EQ(types("out"), "Q4_K Q4_0 F32 F32 Q4_K F32 I32 ");
  for (const char* phrase :
       {"1 converted to q4_0, 2 converted to q4_k", "smaller blocks for 1 tensor",
        "did not quantize 1 tensor", "such as \"c\"", "relative RMS error"}) {
    EXPECT_TRUE(mentions(out, phrase));
  }
  EXPECT_EQ(GgufFile(path("out")).metadata(),
            (io::GgufMetadata{
                {"general.file_type", 14U}, {"general.quantization_version", 2U}, {"x", 1.5}}));
  EXPECT_TRUE(mentions(output_of({"convert", "out", "again", "--weights", "q4_k", "--keep", "f.*"}),
                       "0 converted"));
  EXPECT_EQ(contents("again"), contents("out"));
  output_of({"convert", "out", "out", "--weights", "q6_k", "--dtype", "f16"});
  EXPECT_EQ(types("out"), "Q6_K Q8_0 F16 F16 Q6_K Q6_K I32 ");
}

TEST_F(GgufCommand, WeightsAppliesTheScalesOfFloat8) {
  io::save_safetensors(
      {{"weight", ones({1, 32}).to(kFloat8_e4m3fn)}, {"weight_scale", full({1}, 63.5)}}, path("in"),
      {{"general.alignment", "64"}, {"k", "v"}});
  output_of({"convert", "in", "out.gguf", "--weights", "q8_0"});
  EXPECT_EQ(contents("out.gguf"),
            file({key("general.quantization_version", kU32, u32(2)), key("k", kText, text("v"))},
                 {info("weight", {32, 1}, kQ8_0, 0)},
                 padded(bytes_of<std::uint16_t>({0x3800}) + std::string(32, 127))));
}

TEST_F(GgufCommand, RefusalsNameTheCause) {
  io::save_safetensors({{"w", full({1, 32}, NAN)}}, path("in"));
  write("cut.gguf", sample().substr(0, 500));
  const std::pair<Arguments, const char*> cases[] = {
      {{"convert", "in", "out.gguf", "--weights", "q8_0"}, "\"w\" holds NaN"},
      {{"convert", "in", "out.gguf", "--weights", "Q4_K_M"}, "ask for q8_0, q4_0, q4_k or q6_k"},
      {{"convert", "in", "out.gguf", "--weights", "iq2_xxs"}, "iq2_xxs"},
      {{"convert", "in", "out", "--weights", "q8_0"}, "needs a GGUF output"},
      {{"convert", "in", "out.gguf", "--weights", "q8_0", "--scale", "tensor"}, "choose one"},
      {{"convert", "in", "out.gguf", "--dtype", "e4m3fn"}, "GGUF has no type for \"w\""},
      {{"inspect", "cut.gguf"}, "is truncated"},
  };
  for (const auto& [arguments, cause] : cases) EXPECT_TRUE(mentions(error_of(arguments), cause));
}

}  // namespace
}  // namespace plait::test
