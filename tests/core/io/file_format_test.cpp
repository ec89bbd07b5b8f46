#include <plait/io/file_format.h>

#include "tests/core/io/scratch_files.h"
#include "tests/support/expect_error.h"

namespace plait::test {
namespace {

using io::FileFormat;

class FileFormats : public testing::Test, protected ScratchFiles {};

TEST_F(FileFormats, OnlyTheEndOfANameCounts) {
  EXPECT_EQ(io::format_from_name("a.npy/M.SafeTensors"), FileFormat::Safetensors);
  EXPECT_EQ(io::format_from_name("m.safetensors.index.json"), FileFormat::SafetensorsIndex);
  EXPECT_EQ(io::format_from_name("m.pt.NPY"), FileFormat::Npy);
  EXPECT_EQ(io::format_from_name("m-00001-of-00002.GGUF"), FileFormat::Gguf);
  EXPECT_EQ(io::format_from_name("config.json"), FileFormat::Other);
  for (const char* name : {"", "npy", "m.npy.old", "a.npy/m"}) {
    EXPECT_EQ(io::format_from_name(name), std::nullopt) << name;
  }
}

TEST_F(FileFormats, ContentsCountWhateverTheName) {
  const auto format_of = [&](const std::string& bytes) {
    return io::format_from_contents(write("a.npy", bytes));
  };
  EXPECT_EQ(format_of(file_of_one_float("w", 1)), FileFormat::Safetensors);
  EXPECT_EQ(format_of("\xef\xbb\xbf\n{}"), FileFormat::SafetensorsIndex);
  EXPECT_EQ(format_of(npy_bytes("{}", "")), FileFormat::Npy);
  EXPECT_EQ(format_of("GGUF"), FileFormat::Gguf);
  EXPECT_ERROR(Parse, "is not a .npy file: it is in one of the GGML formats", format_of("tjgg"));
}

}  // namespace
}  // namespace plait::test
