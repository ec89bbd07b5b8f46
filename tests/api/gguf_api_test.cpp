// The API of GGUF files, used as a program uses it. Programs depend on every line, so later changes
// may only add to this file.

#include <gtest/gtest.h>
#include <plait/io/convert.h>
#include <plait/io/file_format.h>
#include <plait/io/gguf.h>
#include <plait/io/gguf_value.h>
#include <plait/plait.h>

#include <sstream>

#include "tests/core/io/scratch_files.h"

namespace {

using namespace plait;  // from outside the namespace, as users do

class GgufApi : public testing::Test, protected test::ScratchFiles {};

TEST_F(GgufApi, Values) {
  using enum io::GgufType;
  std::ostringstream text;
  for (const io::GgufType type : {UInt8, Int8, UInt16, Int16, UInt32, Int32, Float32, Bool, String,
                                  Array, UInt64, Int64, Float64}) {
    text << static_cast<int>(type) << type;
  }
  EXPECT_EQ(
      text.str(),
      "0uint81int82uint163int164uint325int326float327bool8string9array10uint6411int6412float64");
  const io::GgufValue size = 4096U;
  EXPECT_EQ(to_string(size.type()), "uint32");
  EXPECT_EQ(size.integer(), std::optional<std::int64_t>(4096));
  EXPECT_EQ(size.number(), std::optional<double>(4096));
  EXPECT_EQ(size.as<std::uint32_t>(), 4096U);
  EXPECT_EQ(*io::GgufValue().text(), "");
  io::GgufValue names = io::GgufValue::array(String);
  names.push_back("a");
  names.push_back(std::string("b"));
  EXPECT_EQ(names.element_type(), String);
  EXPECT_EQ(names.size(), 2);
  EXPECT_EQ(to_string(names.at(1)), "\"b\"");
  EXPECT_TRUE(names == io::GgufValue(std::vector<std::string>{"a", "b"}));
  EXPECT_EQ((std::ostringstream() << names).str(), "string[2]");
}

TEST_F(GgufApi, Files) {
  const nn::Weight weight = nn::Weight::quantize(ones({2, 32}), nn::WeightFormat::Q8_0);
  const io::GgufMetadata metadata = {{"name", "m"}, {"epsilon", 1e-5F}};
  io::save_gguf({{"b", ones({2})}, {"w", weight}}, path("m"), metadata, Context{});
  EXPECT_EQ(io::format_from_contents(path("m")), io::FileFormat::Gguf);
  const io::GgufTensors loaded = io::load_gguf(path("m"));
  EXPECT_EQ(std::get<Tensor>(loaded.at("b")).numel(), 2);
  EXPECT_EQ(std::get<nn::Weight>(loaded.at("w")).nbytes(), 68);

  const io::GgufFile file(path("m"));
  EXPECT_EQ(file.metadata(), metadata);
  EXPECT_EQ(file.parts(), std::vector{path("m")});
  EXPECT_EQ(file.find("x"), nullptr);
  EXPECT_EQ(file.entries()[0].scalar_type(), kFloat32);
  const io::GgufEntry& w = *file.find("w");
  EXPECT_EQ(w.name + w.type, "wQ8_0");
  EXPECT_EQ(w.sizes, file.weight("w").sizes());
  EXPECT_EQ(w.nbytes, file.bytes("w").numel());
  EXPECT_EQ(w.block_format(), nn::WeightFormat::Q8_0);
  const Tensor blocks = empty(w.storage_spec().sizes, {.dtype = kUInt8});
  file.read("w", 0, blocks);

  io::GgufWriter writer(path("copy"),
                        {io::GgufEntry::of("w", nn::WeightFormat::Q8_0, {2, 32}),
                         io::GgufEntry::of("b", {kFloat32, {2}})},
                        metadata);
  writer.append("w", blocks, Context{});
  io::GgufWriter moved = std::move(writer);
  moved.append("b", file.tensor("b"));
  moved.commit();
  EXPECT_EQ(contents("copy"), contents("m"));
}

TEST_F(GgufApi, Converting) {
  io::save_gguf({{"odd", ones({2, 3})}, {"w", ones({2, 32})}}, path("in"));
  const io::ConvertReport report = io::convert_checkpoint(
      path("in"), path("out"), {.dtype = kFloat16, .weights = nn::WeightFormat::Q6_K});
  EXPECT_EQ(report.unquantized, std::vector<std::string>{"odd"});
  EXPECT_EQ(report.converted.at(0).dtype, kFloat16);
  EXPECT_EQ(report.converted.at(1).format, nn::WeightFormat::Q8_0);
}

}  // namespace
