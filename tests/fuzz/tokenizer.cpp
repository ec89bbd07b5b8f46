// Tokenizers: any bytes as a tokenizer.json or a GGUF file, and a text to try it on.

#include <plait/io/gguf.h>
#include <plait/models/tokenizer.h>

#include "tests/core/models/tokenizer_files.h"
#include "tests/fuzz/target.h"

namespace plait::test::fuzz {
namespace {

constexpr std::size_t kTextBytes = 24;

void check(const models::Tokenizer& tokenizer, const models::Tokenizer& sound,
           std::string_view text) {
  std::vector<models::TokenId> ids = tokenizer.encode(text);
  const auto pair =
      tokenizer.encode_pair(text, text, {.split_special_tokens = true, .max_length = 9});
  require(pair.ids.size() == pair.type_ids.size(), "each id has a type");
  for (models::TokenId id = 0; id < 12; ++id) ids.push_back(id);

  models::DecodeStream stream(tokenizer);
  std::string streamed;
  const auto take = [&](std::string_view piece) {
    require(succeeds([&] { sound.encode(piece); }), "each piece is UTF-8");
    streamed += piece;
  };
  for (const models::TokenId id : ids) take(stream.step(id));
  take(stream.finish());
  require(streamed == tokenizer.decode(ids), "the pieces make up the text");
}

void run(Choices& choices) {
  static const Folder folder;
  static const auto sound =
      models::Tokenizer::load(folder.write("sound", tokenizer_files::byte_level()));
  const std::string_view text = choices.rest().substr(0, kTextBytes);
  const std::string bytes(choices.rest().substr(text.size()));
  const auto path = folder.write(bytes.starts_with("GGUF") ? "in.gguf" : "in.json", bytes);
  succeeds([&] { check(models::Tokenizer::load(path), sound, text); });
}

std::vector<std::string> seeds() {
  using namespace tokenizer_files;
  std::vector<std::string> files = {byte_level(), byte_fallback(), word_piece(), unigram()};
  const Folder folder;
  for (const char* model : {"gpt2", "llama", "bert", "t5"}) {
    io::GgufMetadata metadata = {
        {"tokenizer.ggml.model", model},
        {"tokenizer.ggml.pre", "qwen2"},
        {"tokenizer.ggml.tokens", std::vector<std::string>{"<s>", "a", "aa", "▁a"}},
        {"tokenizer.ggml.token_type", std::vector{3, 1, 1, 4}},
        {"tokenizer.ggml.scores", std::vector<float>{0, -1, -2, -3}},
        {"tokenizer.ggml.merges", std::vector<std::string>{"a a"}}};
    for (const std::string role : {"bos", "eos", "unknown"}) {
      metadata["tokenizer.ggml." + role + "_token_id"] = 0U;
    }
    io::save_gguf({}, folder.path("seed"), metadata);
    files.push_back(folder.contents("seed"));
  }
  for (std::string& file : files) file.insert(0, "aaa <m> b<s>é\1 Čapek 2");
  return files;
}

}  // namespace

const Target kTokenizer = {"tokenizer", run, seeds};

}  // namespace plait::test::fuzz
