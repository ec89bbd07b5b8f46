#include <plait/io/gguf.h>
#include <plait/plait.h>

#include "tests/core/io/gguf/raw_gguf.h"
#include "tests/core/io/scratch_files.h"
#include "tests/support/expect_error.h"

namespace plait::test {
namespace {

using namespace raw_gguf;
using io::GgufEntry;
using io::GgufValue;
using nn::WeightFormat;

class GgufWriting : public testing::Test, protected ScratchFiles {};

TEST_F(GgufWriting, AlignsAsTheMetadataSaysAndListsSizesInnermostFirst) {
  const Tensor columns = arange(6, {.dtype = kFloat32}).view({3, 2}).transpose(0, 1);
  io::save_gguf({{"a", columns}, {"b", ones({3})}}, path("m"), {{"general.alignment", 64U}});
  EXPECT_EQ(contents("m"), file({key("general.alignment", kU32, u32(64))},
                                {info("a", {3, 2}, kF32, 0), info("b", {3}, kF32, 64)},
                                padded(bytes_of<float>({0, 2, 4, 1, 3, 5}), 64) +
                                    padded(bytes_of<float>({1, 1, 1}), 64),
                                64));
  const io::GgufFile gguf(path("m"));
  const auto address = [&](const char* name) {
    return reinterpret_cast<std::uintptr_t>(gguf.tensor(name).data_ptr());
  };
  EXPECT_EQ(address("a") % 64, 0);
  EXPECT_EQ(address("b"), address("a") + 64);
}

TEST_F(GgufWriting, CopiesAnyTypeAndAllMetadataOverTheMappedFile) {
  const io::GgufFile in(write("m", sample()));
  io::GgufWriter writer(path("m"), in.entries(), in.metadata());
  writer.append("q", in.bytes("q").slice(0, 0, 5));
  writer.append("odd", in.bytes("odd"));
  writer.append("f", in.tensor("f"));
  EXPECT_ERROR(InvalidArgument, "lacks 63 elements", writer.commit());
  EXPECT_ERROR(OutOfRange, "room for 63", writer.append("q", in.bytes("q")));
  EXPECT_ERROR(InvalidArgument, "no entry", writer.append("x", in.bytes("q")));
  writer.append("q", in.bytes("q").slice(0, 5, 68));
  EXPECT_EQ(contents("m"), sample());
  writer.commit();
  EXPECT_EQ(contents("m"), padded(sample()));
  EXPECT_ERROR(InvalidArgument, "has finished", writer.commit());
}

TEST_F(GgufWriting, APackedWeightIsSavedAsItsRows) {
  const io::GgufFile in(write("in", sample()));
  io::save_gguf({{"f", in.weight("f").packed()}, {"q", in.weight("q").packed()}}, path("m"));
  EXPECT_EQ(contents("m"), file({}, {info("f", {3, 2}, kF32, 0), info("q", {32, 2}, kQ8_0, 32)},
                                padded(bytes_of<float>({0, 1, 2, 3, 4, 5})) +
                                    padded(q8_0_block(-32) + q8_0_block(0))));
}

TEST_F(GgufWriting, OnlyTheLengthOfARowHasToDivide) {
  EXPECT_EQ(GgufEntry::of("w", WeightFormat::Q8_0, {3, 576}).nbytes, 3 * 612);
  EXPECT_ERROR(InvalidArgument, "whole blocks of 256",
               GgufEntry::of("w", WeightFormat::Q4_K, {4, 576}));
  EXPECT_ERROR(Unsupported, "dequantize", GgufEntry::of("w", WeightFormat::Scaled, {4, 32}));
}

TEST_F(GgufWriting, RefusesWhatOthersCouldNotOpenAndLeavesTheOldFile) {
  write("m", "earlier");
  const auto save = [&](const io::GgufTensors& tensors, const io::GgufMetadata& metadata = {}) {
    io::save_gguf(tensors, path("m"), metadata);
  };
  const auto begin = [&](const std::vector<GgufEntry>& entries) {
    io::GgufWriter(path("m"), entries);
  };
  EXPECT_ERROR(Unsupported, "no type for \"u\"", save({{"u", ones({1}, {.dtype = kUInt8})}}));
  EXPECT_ERROR(InvalidArgument, "5 axes", save({{"t", ones({1, 1, 1, 1, 1})}}));
  EXPECT_ERROR(InvalidArgument, "64 bytes", save({{std::string(64, 'n'), ones({1})}}));
  EXPECT_ERROR(InvalidArgument, "UTF-8", save({{"\xff", ones({1})}}));
  EXPECT_ERROR(InvalidArgument, "\"w\"", save({{"w", nn::Weight()}}));
  EXPECT_ERROR(InvalidArgument, "empty", save({}, {{"", 1}}));
  EXPECT_ERROR(InvalidArgument, "must be a uint32", save({}, {{"general.alignment", 64}}));
  EXPECT_ERROR(InvalidArgument, "unknown type", begin({{"t", "Q9", {32}, 34}}));
  EXPECT_ERROR(InvalidArgument, "takes 34", begin({{"t", "Q8_0", {32}, 32}}));
  EXPECT_ERROR(InvalidArgument, "twice", begin({{"t", "I8", {1}, 1}, {"t", "I8", {1}, 1}}));
  GgufValue nested = 1;
  for (int depth = 0; depth < 17; ++depth) {
    GgufValue outer = GgufValue::array(nested.type());
    outer.push_back(nested);
    nested = outer;
  }
  EXPECT_ERROR(Unsupported, "65535 bytes", save({}, {{std::string(65'536, 'k'), 1}}));
  EXPECT_ERROR(Unsupported, "16 levels", save({}, {{"k", nested}}));
  EXPECT_ERROR(Unsupported, "100000 keys",
               save({}, {{"k", std::vector<std::vector<int>>(100'000)}}));
  begin({{"t", "I8", {1}, 1}});  // and drops it
  EXPECT_EQ(snapshot(), (std::map<std::string, std::string>{{"m", "earlier"}}));
}

TEST(GgufValue, GivesANumberOnlyAsWhatHoldsIt) {
  EXPECT_EQ(GgufValue(std::int8_t{-3}).integer(), -3);
  EXPECT_EQ(GgufValue(std::uint8_t{253}).number(), 253);
  EXPECT_EQ(GgufValue(UINT64_MAX).integer(), std::nullopt);
  EXPECT_EQ(GgufValue(UINT64_MAX).number(), 0x1p64);
  EXPECT_EQ(to_string(GgufValue(UINT64_MAX)), "18446744073709551615");
  EXPECT_EQ(GgufValue(2.0).integer(), std::nullopt);
  EXPECT_EQ(GgufValue(true).number(), std::nullopt);
  EXPECT_EQ(GgufValue(1).as<unsigned>(), std::nullopt);
  EXPECT_EQ(GgufValue(1).text(), nullptr);
  EXPECT_NE(GgufValue(1), GgufValue(1U));
}

TEST(GgufValue, AnArrayHoldsOneType) {
  GgufValue array = std::vector<bool>{true, false};
  EXPECT_EQ(array.at(1).as<bool>(), false);
  EXPECT_ERROR(OutOfRange, "bool[2] has no element 2", array.at(2));
  EXPECT_ERROR(InvalidArgument, "the int32 1 to bool[2]", array.push_back(1));
  EXPECT_ERROR(InvalidArgument, "not an array", GgufValue("a").push_back("b"));
  EXPECT_ERROR(OutOfRange, "no element", GgufValue("a").at(0));
}

}  // namespace
}  // namespace plait::test
