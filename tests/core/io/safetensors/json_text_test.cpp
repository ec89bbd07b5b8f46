// The syntax of JSON, by RFC 8259, and the order of names.

#include <plait/io/safetensors.h>

#include <random>

#include "tests/core/io/scratch_files.h"
#include "tests/support/expect_error.h"

namespace plait::test {
namespace {

using namespace std::string_literals;

class HeaderJson : public testing::Test, protected ScratchFiles {
 protected:
  io::SafetensorsFile open(const std::string& json) const {
    return io::SafetensorsFile(write("a", safetensors_bytes(json)));
  }

  /// `value` stands in a field that the format does not define.
  io::SafetensorsFile open_with(const std::string& value) const {
    return open(R"({"w":{"dtype":"U8","shape":[0],"data_offsets":[0,0],"x":)" + value + "}}");
  }
};

TEST_F(HeaderJson, EveryKindOfValueIsSkipped) {
  for (const char* value :
       {"0", "-0", "-1.50e+3", "1E308", "1e-999", "99999999999999999999", "true", "false", "null",
        R"("}\"")", "[ ]", "{\t}", R"([{"a" : [1 ,2]}])"}) {
    EXPECT_EQ(open_with(value).entries().size(), 1U) << value;
  }
}

TEST_F(HeaderJson, WhatIsNotJsonIsRefused) {
  for (const char* value : {"",      "01",    "-",        "+1",          "1.",   ".5",   "1e",
                            "1e+-1", "NaN",   "tru",      "nulll",       "[1,]", "[,1]", "[1 2]",
                            "[1}",   "{1:2}", R"({"a"})", R"({"a":1,})", "'a'",  "\f1",  "/**/1"}) {
    EXPECT_ERROR(Parse, "valid UTF-8 JSON", open_with(value)) << value;
  }
  for (const std::string text :
       {"\t", R"(\x)", R"(\u12)", R"(\u+123)", R"(\ud800)", R"(\ud800\u0041)", R"(\udc00\udc00)",
        "\x80", "\xc3", "\xc0\xaf", "\xe0\x9f\xbf", "\xed\xa0\x80", "\xf4\x90\x80\x80"}) {
    EXPECT_ERROR(Parse, "valid UTF-8 JSON", open_with('"' + text + '"')) << text;
  }
  EXPECT_ERROR(Parse, "too large", open_with(std::string(309, '9')));
  EXPECT_ERROR(Parse, "on line 4, at \"x}\"", open("{\n\n\n x}"));
  const std::string whole = R"({"__metadata__":{"\u00e9\n":"v"}})";
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_ERROR(Parse, "JSON", open(whole.substr(0, size))) << size;
  }
}

TEST_F(HeaderJson, EscapesAreReadAndWritten) {
  const io::Metadata metadata = {{"k", "\"\\/\b\f\n\r\t\0\x1f\x7f\u00e9\u20ac\U0001f600"s}};
  const std::string start = R"({"__metadata__":{"k":"\"\\)";
  EXPECT_EQ(open(start + R"(\/\b\f\n\r\t\u0000\u001F\u007f\u00e9\u20AC\ud83d\ude00"}})").metadata(),
            metadata);
  io::save_safetensors({}, path("b"), metadata);
  EXPECT_TRUE(mentions(contents("b"),
                       start + R"(/\b\f\n\r\t\u0000\u001f)" + "\x7f\u00e9\u20ac\U0001f600\"}}"));
}

TEST_F(HeaderJson, NamesComeInTheOrderOfTheirBytes) {
  const std::pair<std::string, std::string> pieces[] = {
      {"a", "a"}, {"layers.", "layers."}, {"\0"s, R"(\u0000)"}, {"\u00e9", "\u00e9"}};
  std::minstd_rand random(1);
  Names names;
  std::string json;
  while (names.size() < 500) {
    std::string name;
    std::string spelling;
    for (auto count = random() % 7; count > 0; --count) {
      const auto& piece = pieces[random() % std::size(pieces)];
      name += piece.first;
      spelling += piece.second;
    }
    if (names.insert(name).second) json += ',' + member(spelling, "U8", "0", 0, 0);
  }
  std::vector<std::string> listed;
  for (const auto& entry : open('{' + json.substr(1) + '}').entries()) listed.push_back(entry.name);
  EXPECT_EQ(listed, std::vector(names.begin(), names.end()));
}

}  // namespace
}  // namespace plait::test
