// vocab.txt, which is all that the folders of many BERT models have.

#include "model_file.h"
#include "settings.h"
#include "tokenizer/pipeline.h"

namespace plait::models {
namespace {

constexpr std::int32_t kLongestWord = 100;

void read_lines(std::string_view text, Vocabulary& vocabulary) {
  if (!is_utf8(text)) damaged("it is not UTF-8");
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    vocabulary.add(vocabulary.size(), line);
  }
}

}  // namespace

void read_word_list(const std::filesystem::path& folder, Pipeline& pipeline) {
  const Settings config = Settings::if_present(kLoadTokenizer, folder / "tokenizer_config.json");
  // Other tokenizers keep other things in a file of that name.
  config.choice("tokenizer_class", {"BertTokenizer", "BertTokenizerFast", "DistilBertTokenizer",
                                    "DistilBertTokenizerFast"});
  if (!config["tokenizer_class"]) {
    const Settings model = Settings::if_present(kLoadTokenizer, folder / "config.json");
    model.choice("model_type", {"bert", "distilbert"});
    model.choice("tokenizer_class", {"BertTokenizer", "DistilBertTokenizer"});
  }
  config.require("do_basic_tokenize", "true");
  config.require("never_split", "[]");
  const bool lowers = config.flag("do_lower_case", true);
  normalizers::add_bert(pipeline.normalizers,
                        {.space_ideographs = config.flag("tokenize_chinese_chars", true),
                         .strip_accents = config.flag("strip_accents", lowers),
                         .lowercase = lowers});
  pre_tokenizers::add_bert(pipeline.pre_tokenizers);
  pipeline.decoders.add_word_piece("##", true);
  const std::filesystem::path path = folder / "vocab.txt";
  reading(kLoadTokenizer, path, [&] { read_lines(read_file(path), pipeline.vocabulary); });

  read_tokenizer_settings(folder, pipeline);
  const std::filesystem::path added = folder / "added_tokens.json";
  if (is_present(added)) {
    reading(kLoadTokenizer, added, [&] {
      const JsonFile file(added);
      for (const JsonView token : file.root().members()) {
        if (pipeline.find(token.key()) == token.index()) continue;
        unsupported("without a tokenizer.json, the token ", quote(token.key()));
      }
    });
  }
  reading(kLoadTokenizer, path, [&] {
    const auto special = [&](const char* role, const char* usual) {
      const std::string& token = pipeline.roles.emplace(role, usual).first->second;
      const TokenId id = pipeline.vocabulary.find(token);
      if (id == kNoToken) damaged("it lacks the ", role, " ", quote(token));
      pipeline.add_token(token, {.is_special = true});
      return id;
    };
    special("pad_token", "[PAD]");
    special("mask_token", "[MASK]");
    const TokenId unknown = special("unk_token", "[UNK]");
    const TokenId cls = special("cls_token", "[CLS]");
    pipeline.lay_out_as_bert(cls, special("sep_token", "[SEP]"), false);
    pipeline.model = word_piece(pipeline.vocabulary, unknown, "##", kLongestWord);
  });
}

}  // namespace plait::models
