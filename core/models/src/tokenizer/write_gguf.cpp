// GGUF only names a tokenizer's steps. So each name that may fit is tried: the metadata is read
// back, and must encode as the folder does.

#include <algorithm>

#include "model_file.h"
#include "tokenizer/comparison.h"
#include "tokenizer/gguf_keys.h"
#include "tokenizer/gguf_splitting.h"
#include "tokenizer/json_steps.h"

namespace plait::models {
namespace {

using namespace gguf_keys;

class KeyWriter {
 public:
  KeyWriter(const Pipeline& pipeline, JsonView model, std::int64_t rows)
      : pipeline_(pipeline),
        model_(model),
        rows_(rows),
        is_byte_level_(!model["byte_fallback"].flag_or(false)) {}

  io::GgufMetadata write() {
    if (!model_["merges"]) unsupported("in GGUF, a language model whose tokenizer is not BPE");
    write_tokens();
    write_roles();
    write_chat_templates();
    if (!(is_byte_level_ ? try_byte_level() : try_byte_fallback())) {
      throw Error(ErrorCode::Unsupported,
                  "llama.cpp has no such tokenizer: the nearest differs " + difference_);
    }
    return std::move(metadata_);
  }

 private:
  void set(std::string_view key, io::GgufValue value) {
    metadata_[full_key(key)] = std::move(value);
  }

  std::int32_t type_of(TokenId id, std::string_view token) const {
    const auto unknown = pipeline_.roles.find("unk_token");
    if (!is_byte_level_ && unknown != pipeline_.roles.end() && unknown->second == token &&
        pipeline_.is_special(id)) {
      return kUnknown;
    }
    if (pipeline_.is_special(id)) return kControl;
    // llama.cpp would print the marks in Gemma's runs of spaces. The merges make those anyway.
    if (!is_byte_level_ && token.find(kSpace) != std::string_view::npos) return kNormal;
    if (pipeline_.added.token(id)) return kUserDefined;
    return !is_byte_level_ && token.size() == 6 && token.starts_with("<0x") ? kByte : kNormal;
  }

  /// An added token past the model's rows, as Gemma 3 has for images, could never be taken.
  void write_tokens() {
    if (pipeline_.vocabulary.size() > rows_) {
      damaged("it has ", pipeline_.vocabulary.size(), " tokens, and the model only ", rows_);
    }
    std::vector<std::string> tokens;
    std::vector<std::int32_t> types;
    for (TokenId id = 0; id < rows_; ++id) {
      const std::optional<std::string_view> token = pipeline_.token(id);
      tokens.push_back(token ? std::string(*token) : join_text(kFiller, id, "]"));
      types.push_back(token ? type_of(id, *token) : kUnused);
    }
    if (!is_byte_level_ && std::ranges::count(types, kByte) < 255) {  // Gemma has a plain tab
      unsupported("in GGUF, byte_fallback without the tokens <0x00> to <0xFF>");
    }
    set("tokens", tokens);
    set("token_type", types);
  }

  void write_roles() {
    const auto set_id = [&](const char* key, TokenId id) {
      if (id != kNoToken && id < rows_) set(join_text(key, "_token_id"), std::uint32_t(id));
    };
    if (pipeline_.single.empty()) damaged("its template for a single text is empty");
    for (const auto& [key, id] :
         {std::pair("bos", pipeline_.single.front().id), {"eos", pipeline_.single.back().id}}) {
      set(join_text("add_", key, "_token"), id != kNoToken);
      set_id(key, id);
    }
    for (const auto& [key, role] : kRoles) {
      if (pipeline_.roles.contains(role)) set_id(key, pipeline_.find(pipeline_.roles.at(role)));
    }
  }

  void write_chat_templates() {
    std::vector<std::string> names;
    for (const auto& [name, source] : pipeline_.chat_templates) {
      metadata_[name == "default" ? kTemplate : join_text(kTemplate, ".", name)] = source;
      if (name != "default") names.push_back(name);
    }
    if (!names.empty()) metadata_["tokenizer.chat_templates"] = names;
  }

  /// Keeps the first difference, which is that of the usual choice.
  bool reads_back() {
    Pipeline read;
    read_gguf_tokenizer(metadata_, read);
    const std::string found = find_difference(pipeline_, read, rows_, is_byte_level_);
    if (difference_.empty()) difference_ = found;
    return found.empty();
  }

  bool try_byte_level() {
    std::vector<std::string> merges;
    for (const BpeMerge& merge : read_merges(model_, pipeline_.vocabulary)) {
      merges.push_back(join_text(pipeline_.token(merge.left).value_or(""), " ",
                                 pipeline_.token(merge.right).value_or("")));
    }
    set("model", "gpt2");
    set("merges", merges);
    set("clean_spaces", false);
    for (const GgufSplitting& splitting : gguf_splittings()) {
      Pipeline steps;
      splitting.add_to(steps);
      set("pre", std::string(splitting.names.substr(0, splitting.names.find(' '))));
      if (split_alike(pipeline_, steps) && reads_back()) return true;
    }
    if (difference_.empty()) difference_ = "in its normalizer or pre_tokenizer";
    return false;
  }

  /// The merges were listed from SentencePiece's scores, and those of tokens that tied are mixed.
  std::vector<float> scores() const {
    const std::vector<BpeMerge> merges = read_merges(model_, pipeline_.vocabulary);
    std::vector<std::uint32_t> last(rows_);
    for (const BpeMerge& merge : merges) last[merge.merged] = merge.rank;
    std::vector<float> scores(rows_, -static_cast<float>(merges.size() + 1));
    float score = 0;
    std::uint32_t tied_until = 0;
    for (const BpeMerge& merge : merges) {
      if (merge.rank > tied_until) --score;
      tied_until = std::max(tied_until, last[merge.merged]);
      scores[merge.merged] = score;
    }
    return scores;
  }

  bool try_byte_fallback() {
    set("model", "llama");
    set("scores", scores());
    const std::vector<TokenId> spaced = pipeline_.encode("\n", {});
    const bool adds_space =
        !spaced.empty() && pipeline_.token(spaced[0]).value_or("").starts_with(kSpace);
    set("add_space_prefix", adds_space);
    // llama.cpp strips spaces in a model of this name, and then demands these tokens.
    const bool may_strip =
        std::ranges::none_of(std::array{"<unk>", "<s>", "</s>", "<|endoftext|>"},
                             [&](const char* token) { return pipeline_.find(token) == kNoToken; });
    for (const std::string scheme : {"", "first", "always"}) {
      if (!scheme.empty()) set("metaspace.prepend_scheme", scheme);
      metadata_[kStripsSpaces] = false;
      if (reads_back()) return true;
      metadata_[kStripsSpaces] = true;
      if (may_strip && reads_back()) {
        metadata_["general.name"] = "Phi-3";
        return true;
      }
    }
    return false;
  }

  const Pipeline& pipeline_;
  JsonView model_;
  std::int64_t rows_;
  bool is_byte_level_;
  io::GgufMetadata metadata_;
  std::string difference_;
};

}  // namespace

io::GgufMetadata tokenizer_as_gguf(const char* operation, const std::filesystem::path& folder,
                                   std::int64_t rows) {
  const std::filesystem::path path = folder / "tokenizer.json";
  Pipeline pipeline;
  read_tokenizer_json(path, pipeline);
  read_tokenizer_settings(folder, pipeline);
  io::GgufMetadata metadata;
  reading(operation, path, [&] {
    const JsonFile file(path);
    metadata = KeyWriter(pipeline, file.root().at("model"), rows).write();
  });
  return metadata;
}

}  // namespace plait::models
