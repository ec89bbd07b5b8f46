#include "tokenizer/gguf_splitting.h"

#include "model_file.h"

namespace plait::models {
namespace {

constexpr std::string_view kContraction = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
constexpr std::string_view kLead = R"([^\r\n\p{L}\p{N}]?)";
constexpr std::string_view kSpaces = R"(\s*[\r\n]+|\s+(?!\S)|\s+)";

/// GPT-4's pattern, with a choice of what makes a word and a number.
std::string like_gpt4(std::string_view letters, std::string_view number) {
  return join_text(kContraction, "|", kLead, "[", letters, "]+|", number, R"(| ?[^\s\p{N})",
                   letters, R"(]+[\r\n]*|)", kSpaces);
}

/// GPT-4o's, where a capital after a small letter begins a word.
std::string like_gpt4o(std::string_view ending, std::string_view number) {
  constexpr std::string_view kUpper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
  constexpr std::string_view kLower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
  return join_text(kLead, kUpper, "*", kLower, "+", ending, "|", kLead, kUpper, "+", kLower, "*",
                   ending, "|", number, R"(| ?[^\s\p{L}\p{N}]+[\r\n/]*|)", kSpaces);
}

}  // namespace

void GgufSplitting::add_to(Pipeline& pipeline) const {
  using namespace pre_tokenizers;
  if (composes) pipeline.normalizers.push_back(normalizers::unicode_form(normalizers::Form::Nfc));
  for (const std::string& pattern : patterns) {
    pipeline.pre_tokenizers.push_back(split(regex(pattern), Behavior::Isolated));
  }
  add_byte_level(pipeline.pre_tokenizers, false, ends_as_gpt2);
}

std::vector<GgufSplitting> gguf_splittings() {
  const std::string digit = R"(\p{N})";
  const std::string digits = R"(\p{N}{1,3})";
  return {
      {.names = "gpt-2 phi-2", .ends_as_gpt2 = true},
      {.names = "roberta-bpe", .ends_as_gpt2 = true, .is_roberta = true},
      {.names = "mpt olmo", .ends_as_gpt2 = true, .composes = true},
      {.names = "smollm starcoder refact", .patterns = {digit}, .ends_as_gpt2 = true},
      {.names = "command-r", .patterns = {digit}, .ends_as_gpt2 = true, .composes = true},
      {.names = "llama-bpe llama3 llama-v3",
       .patterns = {like_gpt4(R"(\p{L})", digits)},
       .is_like_llama3 = true},
      {.names = "dbrx smaug-bpe", .patterns = {like_gpt4(R"(\p{L})", digits)}},
      {.names = "qwen2 deepseek-r1-qwen",
       .patterns = {like_gpt4(R"(\p{L})", digit)},
       .composes = true},
      {.names = "qwen35", .patterns = {like_gpt4(R"(\p{L}\p{M})", digit)}, .composes = true},
      {.names = "gpt-4o llama4", .patterns = {like_gpt4o(join_text(kContraction, "?"), digits)}},
      {.names = "tekken", .patterns = {like_gpt4o("", digit)}, .is_like_llama3 = true}};
}

GgufSplitting gguf_splitting(const std::string& name) {
  for (const GgufSplitting& splitting : gguf_splittings()) {
    if (join_text(" ", splitting.names, " ").find(" " + name + " ") != std::string::npos)
      return splitting;
  }
  unsupported("the pre-tokenizer ", quote(name));
}

}  // namespace plait::models
