// The API of chat templates, used as a program uses it. Programs depend on every line, so later
// changes may only add to this file.

#include <gtest/gtest.h>
#include <plait/models/chat_template.h>
#include <plait/models/json_value.h>
#include <plait/models/tokenizer.h>

#include "tests/core/io/scratch_files.h"
#include "tests/core/models/tokenizer_files.h"

namespace {

using namespace plait::models;  // from outside the namespace, as users do

TEST(ChatTemplateApi, JsonValue) {
  const JsonValue::Array all = {
      nullptr, true, 1, 1.5, "a", JsonValue::array({}), JsonValue::object({{"k", 2U}})};
  for (std::size_t i = 0; i < all.size(); ++i) EXPECT_EQ(all[i].value().index(), i);
  const JsonValue::Variant& object = all.back().value();
  EXPECT_EQ(std::get<std::int64_t>(std::get<JsonValue::Object>(object)[0].second.value()), 2);
  for (const JsonValue& text :
       {JsonValue(std::string("a")), JsonValue(std::string_view("a")), JsonValue::parse("\"a\"")}) {
    EXPECT_EQ(std::get<std::string>(text.value()), "a");
  }
  EXPECT_TRUE(std::holds_alternative<std::nullptr_t>(JsonValue().value()));
  EXPECT_GE(JsonValue::kMaxDepth, 128);
}

TEST(ChatTemplateApi, Render) {
  const ChatTemplate chat(
      "{{ messages[-1].content }} {{ tools }} {{ x }} {{ add_generation_prompt }}");
  const RenderedChat plain = chat.render({{"user", "Hello"}});
  EXPECT_EQ(plain.text, "Hello None  False");
  EXPECT_EQ(plain.data_ranges, (std::vector<TextRange>{{.begin = 0, .end = 5}}));

  const ChatMessage call("assistant", nullptr, {{"tool_calls", JsonValue::array({})}});
  const ChatTemplateOptions options = {.add_generation_prompt = true,
                                       .tools = JsonValue::array({1}),
                                       .variables = {{"x", 2}},
                                       .max_steps = 1000,
                                       .max_bytes = 100};
  EXPECT_EQ(chat.render({{"user", "Hello"}, ChatMessage(call.json())}, options).text,
            "None [1] 2 True");
}

class TokenizerChatApi : public testing::Test, protected plait::test::ScratchFiles {};

TEST_F(TokenizerChatApi, AChatHasOneBos) {
  write("tokenizer.json", plait::test::tokenizer_files::byte_fallback());
  write("tokenizer_config.json", R"({"bos_token": "<s>"})");
  write("chat_template.jinja", "{{ bos_token }}{{ messages[0].content }}");
  const Tokenizer tokenizer = Tokenizer::load(path(""));
  const RenderedChat chat = tokenizer.apply_chat_template({{"user", "a"}});
  EXPECT_EQ(tokenizer.encode(chat.text, {.add_special_tokens = false}), (std::vector{1, 5}));
  EXPECT_EQ(
      tokenizer.apply_chat_template({{"user", "a"}}, {.variables = {{"bos_token", "b"}}}).text,
      "ba");
}

}  // namespace
