#include <plait/message.h>
#include <plait/models/tokenizer.h>

#include <algorithm>
#include <fstream>

#include "model_file.h"
#include "tokenizer/pipeline.h"

namespace plait::models {
namespace {

void check_text(const char* operation, std::string_view text) {
  const Utf8Fault fault = find_utf8_fault(text);
  if (fault.at == text.size()) return;
  fail(ErrorCode::InvalidArgument, operation, "the text is not UTF-8 at byte ", fault.at, ": ",
       quote(text.substr(fault.at, 16)));
}

/// Cuts the longer first. Where both must be cut, an odd id is left to the one that was longer.
void truncate(std::vector<TokenId>& first, std::vector<TokenId>& second, std::size_t room) {
  auto& shorter = first.size() > second.size() ? second : first;
  auto& longer = first.size() > second.size() ? first : second;
  shorter.resize(std::min(shorter.size(), room / 2));
  longer.resize(std::min(longer.size(), room - shorter.size()));
}

EncodedPair encode_input(const char* operation, const Pipeline& pipeline, const InputLayout& layout,
                         std::string_view first, std::string_view second,
                         const EncodeOptions& options) {
  const auto is_added = [&](const InputPart& part) {
    return options.add_special_tokens && part.id != kNoToken;
  };
  const std::int64_t added = std::ranges::count_if(layout, is_added);
  if (options.max_length && *options.max_length < added) {
    fail(ErrorCode::InvalidArgument, operation, "max_length is ", *options.max_length,
         ", and must be at least ", added, ", the number of special tokens to add");
  }
  check_text(operation, first);
  check_text(operation, second);
  const TextRange everything = {0, SIZE_MAX};
  const PlainRanges plain(&everything, options.split_special_tokens ? 1 : 0);
  std::vector<TokenId> texts[] = {pipeline.encode(first, plain, options.lowercase),
                                  pipeline.encode(second, plain, options.lowercase)};
  if (options.max_length) truncate(texts[0], texts[1], *options.max_length - added);

  EncodedPair input;
  input.ids.reserve(texts[0].size() + texts[1].size() + added);
  for (const InputPart& part : layout) {
    const std::vector<TokenId>& text = texts[part.text_index];
    if (part.id == kNoToken) input.ids.insert(input.ids.end(), text.begin(), text.end());
    if (is_added(part)) input.ids.push_back(part.id);
    if (&layout == &pipeline.pair) input.type_ids.resize(input.ids.size(), part.type_id);
  }
  return input;
}

/// Caches and Ollama keep files under their hashes, so the name does not always tell.
bool is_gguf(const std::filesystem::path& path) {
  std::string magic(4, ' ');
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored)) std::ifstream(path).read(magic.data(), 4);
  return path.extension() == ".gguf" || magic == "GGUF";
}

std::optional<TokenId> if_token(TokenId id) {
  return id == kNoToken ? std::nullopt : std::optional(id);
}

}  // namespace

Tokenizer::Tokenizer(std::shared_ptr<const State> state) : state_(std::move(state)) {}

Tokenizer Tokenizer::load(const std::filesystem::path& path) {
  auto state = std::make_shared<State>();
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(path, ignored);
  if (!is_folder && is_gguf(path)) {
    read_gguf_tokenizer(path, *state);
    return Tokenizer(state);
  }
  if (!is_folder && (path.filename() == "vocab.txt" || path.extension() == ".model" ||
                     path.extension() == ".safetensors")) {
    fail(ErrorCode::InvalidArgument, kLoadTokenizer, quote(path.string()),
         " is not a tokenizer.json or a .gguf; name its folder");
  }
  const std::filesystem::path file = is_folder ? path / "tokenizer.json" : path;
  if (is_folder && !is_present(file) && is_present(path / "vocab.txt")) {
    read_word_list(path, *state);
    return Tokenizer(state);
  }
  if (is_folder && !is_present(file)) {
    fail(ErrorCode::Io, kLoadTokenizer, quote(path.string()),
         " has no tokenizer.json; transformers' save_pretrained makes one from older files");
  }
  read_tokenizer_json(file, *state);
  read_tokenizer_settings(file.parent_path(), *state);
  return Tokenizer(state);
}

std::vector<TokenId> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  return encode_input("Tokenizer::encode", *state_, state_->single, text, {}, options).ids;
}

std::vector<TokenId> Tokenizer::encode(const RenderedChat& chat) const {
  check_text("Tokenizer::encode", chat.text);
  std::size_t done = 0;
  for (const auto [begin, end] : chat.data_ranges) {
    if (begin < done || begin >= end || end > chat.text.size() ||
        is_continuation(chat.text[begin]) || is_continuation(chat.text[end])) {
      fail(ErrorCode::InvalidArgument, "Tokenizer::encode", "the data range from ", begin, " to ",
           end, " must be whole characters of the text, after the range before it");
    }
    done = end;
  }
  return state_->encode(chat.text, chat.data_ranges);
}

EncodedPair Tokenizer::encode_pair(std::string_view first, std::string_view second,
                                   const EncodeOptions& options) const {
  return encode_input("Tokenizer::encode_pair", *state_, state_->pair, first, second, options);
}

std::string Tokenizer::decode(std::span<const TokenId> ids, const DecodeOptions& options) const {
  DecodeStream stream(*this, options);
  std::string text;
  for (const TokenId id : ids) text += stream.step(id);
  text += stream.finish();
  return text;
}

std::int64_t Tokenizer::vocab_size() const { return state_->size(); }

std::optional<TokenId> Tokenizer::token_to_id(std::string_view token) const {
  return if_token(state_->find(token));
}

std::optional<std::string_view> Tokenizer::id_to_token(TokenId id) const {
  return state_->token(id);
}

bool Tokenizer::is_special(TokenId id) const { return state_->is_special(id); }

const std::map<std::string, std::string>& Tokenizer::special_tokens() const {
  return state_->roles;
}

std::optional<TokenId> Tokenizer::special_token_id(const std::string& role) const {
  const auto found = state_->roles.find(role);
  return found == state_->roles.end() ? std::nullopt : token_to_id(found->second);
}

const std::map<std::string, std::string>& Tokenizer::chat_templates() const {
  return state_->chat_templates;
}

}  // namespace plait::models
