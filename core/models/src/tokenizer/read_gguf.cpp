// The tokenizer in a GGUF file's metadata. It keeps the vocabulary, and only names the other steps.

#include <plait/io/gguf.h>

#include <algorithm>
#include <bit>

#include "model_file.h"
#include "tokenizer/gguf_keys.h"
#include "tokenizer/gguf_splitting.h"

namespace plait::models {
namespace {

using namespace gguf_keys;

class GgufReader {
 public:
  GgufReader(const io::GgufMetadata& metadata, Pipeline& pipeline)
      : metadata_(metadata), pipeline_(pipeline), vocabulary_(pipeline.vocabulary) {}

  void read() {
    const std::string model = text(required("model"), "model");
    read_vocabulary(model == "bert");
    if (model == "gpt2") {
      read_byte_level();
    } else if (model == "llama" || model == "gemma4") {
      read_byte_fallback(model == "llama");
    } else if (model == "bert") {
      read_word_piece();
    } else if (model == "t5") {
      read_unigram();
    } else {
      unsupported("the tokenizer model ", quote(model));
    }
    const auto has = [&](const char* key, const io::GgufValue& value) {
      return metadata_.contains(key) && metadata_.at(key) == value;
    };
    // GGUF has no key of its own for this.
    add_tokens(
        has(kStripsSpaces, true) ||
        (model == "llama" && has("general.architecture", "phi3") && !has(kStripsSpaces, false)));
    read_roles();
    read_chat_templates();
  }

 private:
  const io::GgufValue* find(std::string_view key) const {
    const auto found = metadata_.find(full_key(key));
    return found == metadata_.end() ? nullptr : &found->second;
  }

  const io::GgufValue& required(std::string_view key) const {
    const io::GgufValue* value = find(key);
    if (value == nullptr) damaged("the key ", full_key(key), " is missing");
    return *value;
  }

  template <class Optional>
  static auto typed(const Optional& value, std::string_view key) -> std::decay_t<decltype(*value)> {
    if (!value) damaged("the key ", full_key(key), " has the wrong type");
    return *value;
  }

  static std::string text(const io::GgufValue& value, std::string_view key) {
    return typed(value.text(), key);
  }

  bool flag(std::string_view key, bool fallback) const {
    const io::GgufValue* value = find(key);
    return value == nullptr ? fallback : typed(value->as<bool>(), key);
  }

  /// One for each token.
  std::vector<double> numbers(std::string_view key) const {
    const io::GgufValue& list = required(key);
    if (list.size() != required("tokens").size()) {
      damaged("the key ", full_key(key), " does not have a value for each token");
    }
    std::vector<double> values(list.size());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = typed(list.at(i).number(), key);
    return values;
  }

  /// Writers mark a missing token by an id out of range too.
  TokenId id(std::string_view role, TokenId fallback = kNoToken) const {
    const std::string key = join_text(role, "_token_id");
    const io::GgufValue* value = find(key);
    const std::int64_t id = value == nullptr ? fallback : typed(value->integer(), key);
    return id >= 0 && id < vocabulary_.size() ? static_cast<TokenId>(id) : kNoToken;
  }

  TokenId required_id(std::string_view role, TokenId fallback = kNoToken) const {
    const TokenId found = id(role, fallback);
    if (found == kNoToken) damaged("the key ", full_key(role), "_token_id names no token");
    return found;
  }

  std::string_view token(TokenId id) const { return vocabulary_.token(id).value_or(""); }
  bool is_special(TokenId id) const { return types_[id] == kUnknown || types_[id] == kControl; }
  bool is_added(TokenId id) const { return is_special(id) || types_[id] == kUserDefined; }

  void read_vocabulary(bool is_word_piece) {
    const io::GgufValue& tokens = required("tokens");
    if (tokens.size() == 0) damaged("the key ", full_key("tokens"), " lists none");
    types_ = find("token_type") ? numbers("token_type") : std::vector<double>(tokens.size());
    for (TokenId id = 0; id < std::ssize(types_); ++id) {
      std::string token = text(tokens.at(id), "tokens");
      if (types_[id] == kUnused && token.starts_with(kFiller)) continue;
      // GGUF marks the tokens that begin a word, where WordPiece marks the others.
      if (is_word_piece && !is_added(id) && !(token.starts_with('[') && token.ends_with(']'))) {
        const bool begins_word = token.starts_with(kSpace) && token != kSpace;
        token.replace(0, begins_word ? kSpace.size() : 0, begins_word ? "" : "##");
      }
      vocabulary_.add(id, token);
    }
  }

  std::vector<BpeMerge> listed_merges() const {
    const io::GgufValue& list = required("merges");
    std::vector<BpeMerge> merges(list.size());
    for (std::size_t i = 0; i < merges.size(); ++i) {
      merges[i] = bpe_merge(vocabulary_, text(list.at(i), "merges"), i);
    }
    return merges;
  }

  /// SentencePiece merges any two neighbours that make a token, the highest score first.
  std::vector<BpeMerge> scored_merges() const {
    const std::vector<double> scores = numbers("scores");
    std::vector<BpeMerge> merges;
    for (TokenId id = 0; id < vocabulary_.size(); ++id) {
      if (is_special(id)) continue;
      // The bits of floats are in order of size within each sign.
      const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(scores[id]) + 0.0F);
      const std::uint32_t rank = bits >> 31 ? bits : INT32_MAX - bits;
      const std::string_view whole = token(id);
      for (std::size_t cut = 1; cut < whole.size(); ++cut) {
        if (is_continuation(whole[cut])) continue;
        const TokenId left = vocabulary_.find(whole.substr(0, cut));
        const TokenId right = left == kNoToken ? kNoToken : vocabulary_.find(whole.substr(cut));
        if (right != kNoToken) merges.push_back({left, right, id, rank});
      }
    }
    return merges;
  }

  void lay_out(bool adds_bos, bool adds_eos) {
    pipeline_.pair.clear();
    for (const int index : {0, 1}) {
      pipeline_.single = pipeline_.pair;
      if (flag("add_bos_token", adds_bos)) pipeline_.pair.push_back({required_id("bos"), index});
      pipeline_.pair.push_back(InputPart::text(index, index));
      if (flag("add_eos_token", adds_eos)) pipeline_.pair.push_back({required_id("eos"), index});
    }
  }

  void read_byte_level() {
    const GgufSplitting splitting = gguf_splitting(text(required("pre"), "pre"));
    splitting.add_to(pipeline_);
    pipeline_.model =
        bpe(vocabulary_, listed_merges(), {.ignore_merges = splitting.is_like_llama3});
    pipeline_.decoders.add_byte_level();
    if (splitting.is_roberta) {
      return pipeline_.lay_out_as_bert(required_id("bos"), required_id("eos"), true);
    }
    lay_out(splitting.is_like_llama3, false);
  }

  void read_byte_fallback(bool is_scored) {
    const bool adds_space = flag("add_space_prefix", is_scored);
    if (flag("remove_extra_whitespaces", false)) unsupported("remove_extra_whitespaces with BPE");
    constexpr const char* kScheme = "metaspace.prepend_scheme";
    if (const io::GgufValue* scheme = adds_space ? find(kScheme) : nullptr) {
      using enum pre_tokenizers::Prepend;
      const std::string name = text(*scheme, kScheme);
      if (name != "first" && name != "always") unsupported("the prepend_scheme ", quote(name));
      add_metaspace(pipeline_.pre_tokenizers, kSpace, name == "first" ? First : Always, false);
    } else {
      if (adds_space) pipeline_.normalizers.push_back(normalizers::prepend(kSpace));
      pipeline_.normalizers.push_back(normalizers::replace(literal(" "), kSpace));
    }
    pipeline_.model =
        bpe(vocabulary_, is_scored ? scored_merges() : listed_merges(),
            {.unknown = id("unknown", 0), .fuse_unknown = true, .byte_fallback = true});
    pipeline_.decoders.add_replace(literal(kSpace), " ", true);
    pipeline_.decoders.add_byte_fallback();
    pipeline_.decoders.add_fuse();
    if (adds_space) pipeline_.decoders.add_strip(" ", 1, 0);
    lay_out(true, false);
  }

  void read_word_piece() {
    constexpr std::int32_t kMaxChars = 100;  // BERT's
    const bool lowercase = flag("normalizer.lowercase", true);
    normalizers::add_bert(
        pipeline_.normalizers,
        {.strip_accents = flag("normalizer.strip_accents", lowercase), .lowercase = lowercase});
    pre_tokenizers::add_bert(pipeline_.pre_tokenizers);
    pipeline_.model = word_piece(vocabulary_, required_id("unknown"), "##", kMaxChars);
    pipeline_.decoders.add_word_piece("##", true);
    pipeline_.lay_out_as_bert(required_id("cls", id("bos")), required_id("seperator", id("eos")),
                              false);
  }

  void read_unigram() {
    using pre_tokenizers::Prepend;
    if (const io::GgufValue* list = find("precompiled_charsmap")) {
      std::string map(list->size(), '\0');
      for (std::size_t i = 0; i < map.size(); ++i) {
        map[i] = static_cast<char>(typed(list->at(i).integer(), "precompiled_charsmap"));
      }
      pipeline_.normalizers.push_back(normalizers::precompiled(map));
    }
    if (flag("remove_extra_whitespaces", false)) {
      pipeline_.pre_tokenizers.push_back(pre_tokenizers::split_at_spaces());
    }
    const bool adds_space = flag("add_space_prefix", true);
    add_metaspace(pipeline_.pre_tokenizers, kSpace, adds_space ? Prepend::Always : Prepend::Never,
                  true);
    pipeline_.model = unigram(vocabulary_, numbers("scores"), required_id("unknown", 2), false);
    pipeline_.decoders.add_metaspace(kSpace, adds_space);
    if (flag("add_bos_token", false) && flag("add_eos_token", true)) {  // as XLM-R
      return pipeline_.lay_out_as_bert(required_id("bos"), required_id("eos"), true);
    }
    lay_out(false, true);
    for (InputPart& part : pipeline_.pair) part.type_id = 0;
  }

  void add_tokens(bool is_phi3) {
    for (TokenId id = 0; id < vocabulary_.size(); ++id) {
      if (!is_added(id)) continue;
      const bool strips =
          is_phi3 && token(id) != "<unk>" && token(id) != "<s>" && token(id) != "<|endoftext|>";
      pipeline_.add_token(token(id),
                          {.id = id, .is_special = is_special(id), .strips_right = strips});
    }
  }

  void read_roles() {
    for (const auto& [key, role] : kRoles) {
      if (const auto token = vocabulary_.token(id(key))) pipeline_.roles[role] = *token;
    }
  }

  void read_chat_templates() {
    const std::string named = join_text(kTemplate, ".");
    for (const auto& [key, value] : metadata_) {
      const bool is_default = key == kTemplate;
      if (!is_default && !key.starts_with(named)) continue;
      if (value.text() == nullptr || !is_utf8(key) || !is_utf8(*value.text())) {
        damaged("the key ", quote(key), " is not UTF-8 text");
      }
      pipeline_.chat_templates[is_default ? "default" : key.substr(named.size())] = *value.text();
    }
  }

  const io::GgufMetadata& metadata_;
  Pipeline& pipeline_;
  Vocabulary& vocabulary_;
  std::vector<double> types_;
};

}  // namespace

void read_gguf_tokenizer(const io::GgufMetadata& metadata, Pipeline& pipeline) {
  GgufReader(metadata, pipeline).read();
}

void read_gguf_tokenizer(const std::filesystem::path& path, Pipeline& pipeline) {
  const io::GgufFile file(path);
  reading(kLoadTokenizer, path, [&] { read_gguf_tokenizer(file.metadata(), pipeline); });
}

}  // namespace plait::models
