// The released API for libraries built on plait, used as they use it. Later changes may only add to
// this file.

#include <gtest/gtest.h>
#include <plait/interop/dlpack.h>
#include <plait/interop/dlpack_abi.h>
#include <plait/message.h>
#include <plait/plait.h>
#include <plait/utf8.h>

namespace {

struct Token {
  int id;
};

std::string to_string(Token token) { return "<" + std::to_string(token.id) + ">"; }

TEST(LibraryApi, JoinsTextNumbersAndWhateverHasAName) {
  const char padded[8] = "ab";
  EXPECT_EQ(plait::join_text(), "");
  EXPECT_EQ(plait::join_text(padded, std::string("c"), std::string_view("def", 1)), "abcd");
  EXPECT_EQ(plait::join_text(-3, " ", UINT64_MAX, " ", 0.25), "-3 18446744073709551615 0.25");
  EXPECT_EQ(plait::join_text(plait::zeros({2, 3}), plait::kInt8, Token{7}), "f32[2, 3]int8<7>");
}

TEST(LibraryApi, FailsWithOneLine) {
  try {
    plait::fail(plait::ErrorCode::Parse, "tokenize", plait::quote("a\n\"é\xff"), " at byte ", 4);
  } catch (const plait::Error& error) {
    EXPECT_EQ(error.code(), plait::ErrorCode::Parse);
    EXPECT_STREQ(error.what(), R"(tokenize: "a\x0a\"é\xff" at byte 4)");
  }
}

TEST(LibraryApi, ChoosesAnInstructionSet) {
  const std::string usual = plait::simd_target();
  plait::set_simd_target(plait::simd_targets().back());
  EXPECT_EQ(plait::simd_target(), plait::simd_targets().back());
  plait::set_simd_target(usual);
}

TEST(LibraryApi, LooksInsideDLPackWithoutItsHeader) {
  namespace abi = plait::dlpack;
  const plait::Tensor x = plait::zeros({2, 3}).as_read_only();
  auto* const managed = reinterpret_cast<abi::Managed*>(plait::to_dlpack(x));
  const abi::Descriptor& described = managed->dl_tensor;
  EXPECT_EQ(managed->version.major, abi::kVersion.major);
  EXPECT_EQ(managed->flags & (abi::kReadOnlyFlag | abi::kCopiedFlag), abi::kReadOnlyFlag);
  EXPECT_EQ(described.device.device_type, abi::DeviceKind::Cpu);
  EXPECT_EQ(described.dtype, (abi::DataType{abi::TypeCode::Float, 32, 1}));
  EXPECT_EQ(described.data, x.data_ptr());
  abi::release(managed);
}

TEST(Api, Utf8) {
  std::string text = "a";
  plait::append_char(text, 0xfffd);
  EXPECT_TRUE(plait::is_utf8(text) && text.ends_with(plait::kReplacementCharacter));
  EXPECT_TRUE(plait::is_continuation(text[2]));
  EXPECT_EQ(plait::char_length(text[1]), 3);
  EXPECT_EQ(plait::first_char_length(text.substr(1)), 3);
  EXPECT_EQ(plait::first_char_length(text.substr(2)), 0);
  std::size_t at = 1;
  EXPECT_EQ(plait::next_char(text, at), 0xfffd);
  EXPECT_EQ(plait::previous_char(text, at), 0xfffd);
  const plait::Utf8Fault fault = plait::find_utf8_fault(text.substr(0, 3));
  EXPECT_TRUE(fault.at == 1 && fault.length == 2 && fault.is_cut_short);
}

}  // namespace
