// tokenizer.json, the format of the tokenizers package.

#include "model_file.h"
#include "tokenizer/json_steps.h"

namespace plait::models {
namespace {

void read_vocabulary(JsonView model, Vocabulary& vocabulary) {
  for (const JsonView token : model.at("vocab").members())
    vocabulary.add(token.index(), token.key());
}

TokenId unknown_of(JsonView token, const Vocabulary& vocabulary) {
  const TokenId id = vocabulary.find(token.text());
  if (id == kNoToken)
    damaged("the unknown token ", quote(token.text()), " is not in the vocabulary");
  return id;
}

// Each of these gives the unknown token.

TokenId read_bpe(JsonView model, Pipeline& pipeline) {
  if (model["dropout"] && model["dropout"].number() != 0) unsupported("BPE dropout");
  Vocabulary& vocabulary = pipeline.vocabulary;
  read_vocabulary(model, vocabulary);
  const BpeOptions options = {
      .unknown = model["unk_token"] ? unknown_of(model["unk_token"], vocabulary) : kNoToken,
      .fuse_unknown = model["fuse_unk"].flag_or(false),
      .byte_fallback = model["byte_fallback"].flag_or(false),
      .ignore_merges = model["ignore_merges"].flag_or(false),
      .prefix = std::string(model["continuing_subword_prefix"].text_or("")),
      .suffix = std::string(model["end_of_word_suffix"].text_or(""))};
  pipeline.model = bpe(vocabulary, read_merges(model, vocabulary), options);
  return options.unknown;
}

TokenId read_word_piece(JsonView model, Pipeline& pipeline) {
  read_vocabulary(model, pipeline.vocabulary);
  const TokenId unknown = unknown_of(model.at("unk_token"), pipeline.vocabulary);
  pipeline.model =
      word_piece(pipeline.vocabulary, unknown, model.at("continuing_subword_prefix").text(),
                 model.at("max_input_chars_per_word").index());
  return unknown;
}

TokenId read_unigram(JsonView model, Pipeline& pipeline) {
  Vocabulary& vocabulary = pipeline.vocabulary;
  std::vector<double> scores;
  for (const JsonView entry : model.at("vocab").elements()) {
    vocabulary.add(vocabulary.size(), entry.element(0).text());
    scores.push_back(entry.element(1).number());
  }
  const TokenId unknown = model["unk_id"] ? model["unk_id"].index() : kNoToken;
  if (unknown >= vocabulary.size()) damaged("the unk_id ", unknown, " is not in the vocabulary");
  pipeline.model =
      unigram(vocabulary, std::move(scores), unknown, model["byte_fallback"].flag_or(false));
  return unknown;
}

TokenId read_model(JsonView model, Pipeline& pipeline) {
  // Old files leave the type out.
  const std::string_view type =
      model["type"].text_or(model["merges"]                            ? "BPE"
                            : model["max_input_chars_per_word"]        ? "WordPiece"
                            : model["vocab"].is(JsonView::Kind::Array) ? "Unigram"
                                                                       : "WordLevel");
  if (type == "BPE") return read_bpe(model, pipeline);
  if (type == "WordPiece") return read_word_piece(model, pipeline);
  if (type == "Unigram") return read_unigram(model, pipeline);
  unsupported("the model ", quote(type));
}

}  // namespace

std::vector<BpeMerge> read_merges(JsonView model, const Vocabulary& vocabulary) {
  const std::string_view prefix = model["continuing_subword_prefix"].text_or("");
  std::vector<BpeMerge> merges;
  for (const JsonView merge : model.at("merges").elements()) {
    if (!merge.is(JsonView::Kind::Text)) {
      merges.push_back(bpe_merge(vocabulary, merge.element(0).text(), merge.element(1).text(),
                                 merges.size(), prefix));
    } else if (!merge.text().starts_with("#version")) {
      merges.push_back(bpe_merge(vocabulary, merge.text(), merges.size(), prefix));
    }
  }
  return merges;
}

void read_tokenizer_json(const std::filesystem::path& path, Pipeline& pipeline) {
  reading(kLoadTokenizer, path, [&] {
    const JsonFile file(path);
    const JsonView root = file.root();
    const std::string_view version = root["version"].text_or("1.0");
    if (version != "1.0") unsupported("version ", quote(version));
    if (const auto unknown = pipeline.vocabulary.token(read_model(root.at("model"), pipeline))) {
      pipeline.roles["unk_token"] = *unknown;
    }
    read_normalizers(root["normalizer"], pipeline.normalizers);
    read_pre_tokenizers(root["pre_tokenizer"], pipeline.pre_tokenizers);
    read_post_processors(root["post_processor"], pipeline);
    read_decoders(root["decoder"], pipeline.decoders);
    for (const JsonView token : root["added_tokens"].elements()) read_added_token(token, pipeline);
  });
}

}  // namespace plait::models
