#include <plait/io/gguf.h>
#include <plait/io/safetensors.h>
#include <plait/plait.h>

#include "tests/core/io/gguf/raw_gguf.h"
#include "tests/core/io/scratch_files.h"
#include "tests/support/expect_error.h"

namespace plait::test {
namespace {

using namespace raw_gguf;
using io::GgufFile;
using io::GgufValue;
using Floats = std::vector<float>;

class GgufReading : public testing::Test, protected ScratchFiles {
 protected:
  GgufFile open(const std::string& bytes) const {
    std::filesystem::remove(path("m.gguf"));  // which may still be mapped
    return GgufFile(write("m.gguf", bytes));
  }

  void write_parts() const {
    write("m-00001-of-00003.gguf", part(0, 3, "c", 1, 3));
    write("m-00002-of-00003.gguf", part(1, 3, "a", 2, 3));
    write("m-00003-of-00003.gguf", part(2, 3, "b", 3, 3));
  }
};

TEST_F(GgufReading, GivesTensorsWeightsAndBytesThatOutliveTheFile) {
  const Tensor f = open(sample()).tensor("f");
  const nn::Weight q = open(sample()).weight("q");
  const Tensor odd = open(sample()).bytes("odd");
  EXPECT_EQ(f.sizes(), Dims(2, 3));
  EXPECT_EQ(f.to_vector<float>(), (Floats{0, 1, 2, 3, 4, 5}));
  EXPECT_TRUE(f.is_read_only());
  EXPECT_EQ(to_string(q), "q8_0[2, 32]");
  const Floats values = q.dequantize().to_vector<float>();
  for (int i = 0; i < 64; ++i) EXPECT_EQ(values[i], 0.5 * i - 16) << i;
  EXPECT_EQ(odd.to_vector<std::uint8_t>(), std::vector<std::uint8_t>(66, 'x'));
}

TEST_F(GgufReading, MapsAndDoesNotCopy) {
  const GgufFile gguf = open(sample());
  EXPECT_EQ(gguf.weight("f").data().data_ptr(), gguf.tensor("f").data_ptr());
  EXPECT_EQ(gguf.weight("q").data().data_ptr(), gguf.bytes("q").data_ptr());
}

TEST_F(GgufReading, NamesWhatItCannotGive) {
  const GgufFile gguf = open(sample());
  EXPECT_ERROR(Unsupported, "\"odd\" as IQ2_XXS", gguf.weight("odd"));
  EXPECT_ERROR(Unsupported, "\"odd\" as IQ2_XXS", gguf.tensor("odd"));
  EXPECT_ERROR(Unsupported, "\"odd\" as IQ2_XXS", io::load_gguf(path("m.gguf")));
  EXPECT_ERROR(InvalidArgument, "use weight()", gguf.tensor("q"));
  EXPECT_ERROR(InvalidArgument, "no tensor \"x\"", gguf.bytes("x"));
  EXPECT_ERROR(Parse, "it is a GGUF file; use load_gguf", io::load_safetensors(path("m.gguf")));
  EXPECT_ERROR(InvalidArgument, "use tensor()",
               open(file({}, {info("v", {1}, kF32, 0)}, "1234")).weight("v"));
}

TEST_F(GgufReading, ReadsARangeOfBlocksAndNoticesAChangedFile) {
  const GgufFile gguf = open(sample());
  const Tensor codes = empty({2}, {.dtype = kUInt8});
  gguf.read("q", 34 + 2 + 5, codes);
  EXPECT_EQ(codes.to_vector<std::uint8_t>(), (std::vector<std::uint8_t>{5, 6}));
  EXPECT_ERROR(OutOfRange, "u8[2, 34]", gguf.read("q", 67, codes));
  std::filesystem::resize_file(path("m.gguf"), 10);
  EXPECT_ERROR(Io, "shrank", gguf.read("q", 0, codes));
}

TEST_F(GgufReading, KeepsTheTypesOfMetadata) {
  GgufValue nested = GgufValue::array(io::GgufType::Array);
  nested.push_back(std::vector<std::uint8_t>{1, 2});
  nested.push_back(std::vector<std::string>{});
  const io::GgufMetadata expected = {{"count", 7U},
                                     {"name", "tiny"},
                                     {"nested", nested},
                                     {"scores", Floats{0.5, -1}},
                                     {"tokens", std::vector<std::string>{"a", "", "\xff!"}}};
  EXPECT_EQ(open(sample()).metadata(), expected);
}

TEST_F(GgufReading, TakesAVocabularyThatSpansManyReads) {
  std::string tokens;
  for (int i = 0; i < 150'000; ++i) tokens += text(std::to_string(i));
  const GgufFile gguf = open(file({key("t", kList, list(kText, 150'000, tokens))}, {}));
  const GgufValue& read = gguf.metadata().at("t");
  ASSERT_EQ(read.size(), 150'000);
  for (int i = 0; i < 150'000; ++i) ASSERT_EQ(*read.at(i).text(), std::to_string(i));
}

TEST_F(GgufReading, AcceptsWhatOtherWritersDo) {
  EXPECT_TRUE(open(start(0, 0, 2)).entries().empty());  // version 2, with no padding
  const std::string name(200, 'n');
  const GgufFile gguf = open(
      file({key("general.alignment", kU32, u32(8)), key("split.count", kU16, std::string(2, '\0'))},
           {info(name, {1, 1, 1, 1, 1}, kF32, 16), info("scalar", {}, kF32, 0),
            info("empty", {32, 0}, kQ4_0, 0)},
           bytes_of<float>({1, 0, 0, 0, 2}) + "trailing", 8));
  EXPECT_EQ(gguf.tensor(name).item<float>(), 2);
  EXPECT_EQ(gguf.tensor("scalar").item<float>(), 1);
  EXPECT_EQ(gguf.weight("empty").sizes(), Dims(0, 32));
}

TEST_F(GgufReading, RefusesEveryPrefix) {
  const std::string whole = sample();
  for (std::size_t size = 0; size < whole.size(); ++size) {
    const char* cause = size == 0 ? "is empty" : size < 4 ? "is not a GGUF file" : "is truncated";
    EXPECT_ERROR(Parse, cause, open(whole.substr(0, size))) << size;
  }
}

TEST_F(GgufReading, NamesTheDamage) {
  constexpr std::uint64_t kHuge = std::uint64_t{1} << 62;
  const auto with_key = [](const std::string& one) { return file({one}, {}); };
  const auto with_tensors = [](const std::vector<std::string>& infos) {
    return file({}, infos, std::string(128, '\0'));
  };
  const std::pair<std::string, const char*> cases[] = {
      {file_of_one_float("w", 1), "it is safetensors"},
      {"version https://git-lfs", "Git LFS"},
      {start(kHuge, 0), "too few for 4611686018427387904 tensors"},
      {start(0, UINT64_MAX), "too few for 18446744073709551615 keys"},
      {with_key(key("k", kText, u64(UINT64_MAX))), "in or after \"k\""},
      {with_key(key("k", kList, list(kU64, kHuge, ""))), "numbers"},
      {with_key(key("k", kList, list(kText, kHuge, ""))), "strings"},
      {with_key(key("k", kList, list(kList, kHuge, ""))), "arrays"},
      {with_key(key("k\x1b\n", 13, "x")), R"("k\x1b\x0a" has the unknown type 13)"},
      {with_key(key("k", kFlag, "\2")), "neither 0 nor 1"},
      {with_key(key("", kU8, "x")), "is empty"},
      {with_key(key("\xff", kU8, "x")), "not UTF-8"},
      {file({key("k", kU8, "x"), key("k", kU8, "x")}, {}), "\"k\" twice"},
      {with_key(key("general.alignment", kU32, u32(0))), "general.alignment"},
      {with_key(key("general.alignment", kU32, u32(48))), "general.alignment"},
      {with_key(key("general.alignment", kU32, u32(1U << 31))), "general.alignment"},
      {with_key(key("general.alignment", kText, text("32"))), "general.alignment"},
      {with_tensors({text("t") + u32(UINT32_MAX)}), "4294967295 axes"},
      {with_tensors({info("t", {kHuge, 4}, kI8, 0)}), "impossible shape"},
      {with_tensors({info("t", {UINT64_MAX, 0}, kI8, 0)}), "impossible shape"},
      {with_tensors({info("t", {576, 4}, kQ4_K, 0)}), "not whole blocks of 256"},
      {with_tensors({info("t", {}, kQ8_0, 0)}), "not whole blocks of 32"},
      {with_tensors({info("t", {1}, kF32, 4)}), "not aligned"},
      {with_tensors({info("t", {1}, kF32, 128)}), "is truncated"},
      {with_tensors({info("t", {1}, kF32, UINT64_MAX - 31)}), "past any file"},
      {with_tensors({info("t", {8}, kF32, INT64_MAX - 31)}), "past any file"},
      {with_tensors({info("t", {9}, kF32, 0), info("u", {1}, kF32, 32)}),
       "\"u\" at offset 32 overlaps"},
      {with_tensors({info("t", {1}, kF32, 0), info("t", {1}, kF32, 32)}), "\"t\" a second time"},
  };
  for (const auto& one : cases) EXPECT_ERROR(Parse, one.second, open(one.first));
}

TEST_F(GgufReading, NamesWhatItDoesNotSupport) {
  EXPECT_ERROR(Unsupported, "version 1", open(start(0, 0, 1)));
  EXPECT_ERROR(Unsupported, "version 4", open(start(0, 0, 4)));
  EXPECT_ERROR(Unsupported, "big-endian", open(start(0, 0, 3 << 24)));
  EXPECT_ERROR(Unsupported, "\"t\" as type 31", open(file({}, {info("t", {32}, 31, 0)})));
}

TEST_F(GgufReading, StopsAtItsLimitsBeforeReadingOn) {
  const auto open_large = [&](const std::string& header) {
    std::filesystem::resize_file(write("large", header), 1 << 30);  // which takes no disk space
    return GgufFile(path("large"));
  };
  EXPECT_ERROR(Unsupported, "1000000 tensors", open_large(start(1'000'001, 0)));
  EXPECT_ERROR(Unsupported, "100000 keys", open_large(start(0, 100'001)));
  EXPECT_ERROR(Unsupported, "100000 keys",
               open_large(start(0, 1) + key("k", kList, list(kList, 100'000, ""))));
  EXPECT_ERROR(Unsupported, "bytes of header", open_large(start(0, 1) + u64(100'000'000)));
  EXPECT_ERROR(Unsupported, "65535 bytes in a name", open_large(start(0, 1) + u64(65'536)));
  std::string nested = list(kU8, 0, "");
  for (int depth = 1; depth < 16; ++depth) nested = list(kList, 1, nested);
  EXPECT_EQ(open(file({key("k", kList, nested)}, {})).metadata().size(), 1);
  EXPECT_ERROR(Unsupported, "16 levels", open(file({key("k", kList, list(kList, 1, nested))}, {})));
}

TEST_F(GgufReading, AnyPartOpensThemAll) {
  write_parts();
  for (const std::string& name : listing()) {
    const GgufFile gguf(path(name));
    Floats values;
    for (const auto& entry : gguf.entries())
      values.push_back(gguf.tensor(entry.name).item<float>());
    EXPECT_EQ(values, (Floats{2, 3, 1}));
    EXPECT_EQ(gguf.metadata(), (io::GgufMetadata{{"first", true}}));
    EXPECT_EQ(gguf.parts().at(2), path("m-00003-of-00003.gguf"));
  }
}

TEST_F(GgufReading, RefusesPartsThatDoNotBelongTogether) {
  write_parts();
  const auto open_with = [&](const std::string& second) {
    write("m-00002-of-00003.gguf", second);
    return GgufFile(path("m-00003-of-00003.gguf"));
  };
  EXPECT_ERROR(Parse, "is not part 2 of the same 3", open_with(part(0, 3, "a", 2, 3)));
  EXPECT_ERROR(Parse, "is not part 2 of the same 3", open_with(part(1, 3, "a", 2, 4)));
  EXPECT_ERROR(Parse, "is not part 2 of the same 3", open_with(sample()));
  EXPECT_ERROR(Parse, "\"c\" a second time", open_with(part(1, 3, "c", 2, 3)));
  EXPECT_ERROR(Parse, "must end in -00002-of-00003.gguf", open(part(1, 3, "a", 2, 3)));
  EXPECT_ERROR(Parse, "split.no", open(part(3, 3, "a", 2, 3)));
  std::filesystem::remove(path("m-00002-of-00003.gguf"));
  EXPECT_ERROR(Io, "m-00002-of-00003.gguf", GgufFile(path("m-00001-of-00003.gguf")));
  write("n-00001-of-00002.gguf", part(0, 2, "a", 1, 3));
  EXPECT_ERROR(Parse, "promises 3 tensors",
               GgufFile(write("n-00002-of-00002.gguf", part(1, 2, "b", 1, 3))));
}

}  // namespace
}  // namespace plait::test
