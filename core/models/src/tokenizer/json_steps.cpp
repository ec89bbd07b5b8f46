#include "tokenizer/json_steps.h"

#include <algorithm>

#include "model_file.h"
#include "tokenizer/byte_alphabet.h"
#include "tokenizer/characters.h"

namespace plait::models {
namespace {

using pre_tokenizers::Behavior;
using pre_tokenizers::Prepend;

/// The steps in order, with the sequences opened, which list theirs under `key`.
std::vector<JsonView> steps_of(JsonView json, std::string_view key) {
  constexpr std::size_t kMaxSteps = 64;  // each calls the next, on the stack
  if (!json) return {};
  if (json.at("type").text() != "Sequence") return {json};
  std::vector<JsonView> steps;
  for (const JsonView element : json.at(key).elements()) {
    for (const JsonView step : steps_of(element, key)) steps.push_back(step);
    if (steps.size() > kMaxSteps) unsupported("a sequence of more than ", kMaxSteps, " ", key);
  }
  return steps;
}

/// The value of an enumeration, whose names are given in its order.
template <class Enum>
Enum named(JsonView json, std::initializer_list<std::string_view> names) {
  const auto* found = std::ranges::find(names, json.text());
  if (found == names.end()) unsupported("the ", json.key(), " ", quote(json.text()));
  return static_cast<Enum>(found - names.begin());
}

Behavior behavior_of(JsonView json) {
  return named<Behavior>(
      json, {"Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"});
}

Prepend prepend_of(JsonView metaspace) {
  if (!metaspace["add_prefix_space"].flag_or(true)) return Prepend::Never;
  const JsonView scheme = metaspace["prepend_scheme"];
  return scheme ? named<Prepend>(scheme, {"always", "first", "never"}) : Prepend::Always;
}

Pattern pattern_of(JsonView step) {
  const JsonView pattern = step.at("pattern");
  return pattern["Regex"] ? regex(pattern["Regex"].text()) : literal(pattern.at("String").text());
}

bool is_one_character(std::string_view text) {
  return !text.empty() && char_length(text[0]) == text.size();
}

std::string_view character_of(JsonView json) {
  if (is_one_character(json.text())) return json.text();
  damaged(quote(json.key()), " must be one character, not ", quote(json.text()));
}

std::string_view replacement_of(JsonView step) {
  constexpr std::size_t kMaxBytes = 64;  // bounds what one step makes before its result is checked
  const std::string_view text = step.at("content").text();
  if (text.size() > kMaxBytes) unsupported("a replacement of more than ", kMaxBytes, " bytes");
  return text;
}

std::string from_base64(JsonView json) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  std::size_t bits = 0;
  int count = 0;
  for (const char digit : json.text().substr(0, json.text().find('='))) {
    const std::size_t value = kDigits.find(digit);
    if (value == std::string_view::npos) damaged(quote(json.key()), " is not base64");
    bits = bits << 6 | value;
    count += 6;
    if (count >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

void add_normalizer(JsonView step, std::vector<Normalizer>& steps) {
  using namespace normalizers;
  const std::string_view type = step["type"].text();
  const auto flag = [&](const char* key) { return step[key].flag_or(true); };
  if (type == "BertNormalizer") {
    return add_bert(steps, {flag("clean_text"), flag("handle_chinese_chars"),
                            step["strip_accents"].flag_or(flag("lowercase")), flag("lowercase")});
  }
  if (type == "Precompiled") {
    const JsonView map = step["precompiled_charsmap"];
    if (!map.text_or("").empty()) steps.push_back(precompiled(from_base64(map)));
    return;
  }
  steps.push_back([&]() -> Normalizer {
    if (type == "NFC") return unicode_form(Form::Nfc);
    if (type == "NFD") return unicode_form(Form::Nfd);
    if (type == "NFKC") return unicode_form(Form::Nfkc);
    if (type == "NFKD") return unicode_form(Form::Nfkd);
    if (type == "Lowercase") return lowercase();
    if (type == "StripAccents") return strip_marks();
    if (type == "Nmt") return nmt();
    if (type == "ByteLevel") return to_byte_letters;
    if (type == "Strip") return strip(flag("strip_left"), flag("strip_right"));
    if (type == "Prepend") return prepend(step.at("prepend").text());
    if (type == "Replace") return replace(pattern_of(step), replacement_of(step));
    unsupported("the normalizer ", quote(type));
  }());
}

void add_pre_tokenizer(JsonView step, PreTokenizers& steps) {
  using namespace pre_tokenizers;
  const std::string_view type = step["type"].text();
  const auto flag = [&](const char* key) { return step[key].flag_or(true); };
  if (type == "BertPreTokenizer") return add_bert(steps);
  if (type == "ByteLevel")
    return add_byte_level(steps, flag("add_prefix_space"), flag("use_regex"));
  if (type == "Metaspace") {
    return add_metaspace(steps, character_of(step.at("replacement")), prepend_of(step),
                         flag("split"));
  }
  if (type == "Whitespace") steps.push_back(split_at_spaces());
  steps.push_back([&] {
    if (type == "Whitespace") return split(character(is_word_character), Behavior::Contiguous);
    if (type == "WhitespaceSplit") return split_at_spaces();
    if (type == "CharDelimiterSplit") {
      return split(literal(character_of(step.at("delimiter"))), Behavior::Removed);
    }
    if (type == "Digits") {
      const bool singly = step["individual_digits"].flag_or(false);
      return split(character(is_number), singly ? Behavior::Isolated : Behavior::Contiguous);
    }
    if (type == "Punctuation") {
      const JsonView behavior = step["behavior"];
      return split(character(is_punctuation),
                   behavior ? behavior_of(behavior) : Behavior::Isolated);
    }
    if (type != "Split") unsupported("the pre-tokenizer ", quote(type));
    return split(pattern_of(step), behavior_of(step.at("behavior")), step["invert"].flag_or(false));
  }());
}

void add_decoder(JsonView step, Decoders& steps) {
  const std::string_view type = step["type"].text();
  if (type == "ByteLevel") return steps.add_byte_level();
  if (type == "ByteFallback") return steps.add_byte_fallback();
  if (type == "Fuse") return steps.add_fuse();
  if (type == "BPEDecoder") return steps.add_word_suffix(step.at("suffix").text());
  if (type == "WordPiece") {
    return steps.add_word_piece(step.at("prefix").text(), step["cleanup"].flag_or(true));
  }
  if (type == "Metaspace") {
    return steps.add_metaspace(character_of(step.at("replacement")),
                               prepend_of(step) != Prepend::Never);
  }
  if (type == "Strip") {
    return steps.add_strip(character_of(step.at("content")), step.at("start").index(),
                           step.at("stop").index());
  }
  if (type != "Replace") unsupported("the decoder ", quote(type));
  steps.add_replace(pattern_of(step), replacement_of(step),
                    is_one_character(step["pattern"]["String"].text_or("")));
}

InputLayout layout_of(JsonView items, JsonView special_tokens, int texts) {
  constexpr std::size_t kMaxParts = 1024;
  InputLayout layout;
  const std::vector<JsonView> all = items.elements();
  for (const JsonView item : all) {
    if (const JsonView text = item["Sequence"]) {
      const int index = named<int>(text.at("id"), {"A", "B"});
      if (index >= texts) damaged("the template for a single text has a second one");
      layout.push_back(InputPart::text(index, text.at("type_id").index()));
    } else {
      const JsonView token = item.at("SpecialToken");
      for (const JsonView id : special_tokens.at(token.at("id").text()).at("ids").elements()) {
        layout.push_back({id.index(), token.at("type_id").index()});
      }
    }
    if (std::max(layout.size(), all.size()) > kMaxParts)
      unsupported("a template of more than ", kMaxParts, " parts");
  }
  return layout;
}

}  // namespace

void read_normalizers(JsonView json, std::vector<Normalizer>& steps) {
  for (const JsonView step : steps_of(json, "normalizers")) add_normalizer(step, steps);
}

void read_pre_tokenizers(JsonView json, PreTokenizers& steps) {
  for (const JsonView step : steps_of(json, "pretokenizers")) add_pre_tokenizer(step, steps);
}

void read_post_processors(JsonView json, Pipeline& pipeline) {
  bool is_laid_out = false;
  for (const JsonView step : steps_of(json, "processors")) {
    const std::string_view type = step["type"].text();
    if (type == "ByteLevel") continue;  // it changes only offsets
    if (type == "TemplateProcessing") {
      pipeline.single = layout_of(step.at("single"), step["special_tokens"], 1);
      pipeline.pair = layout_of(step.at("pair"), step["special_tokens"], 2);
    } else if (type == "BertProcessing" || type == "RobertaProcessing") {
      pipeline.lay_out_as_bert(step.at("cls").element(1).index(), step.at("sep").element(1).index(),
                               type == "RobertaProcessing");
    } else {
      unsupported("the post-processor ", quote(type));
    }
    if (std::exchange(is_laid_out, true)) unsupported("a second post-processor that adds tokens");
  }
}

void read_decoders(JsonView json, Decoders& steps) {
  if (!json) steps.add_spaces_between();
  for (const JsonView step : steps_of(json, "decoders")) add_decoder(step, steps);
}

void read_added_token(JsonView json, Pipeline& pipeline) {
  const bool is_special = json["special"].flag_or(false);
  pipeline.add_token(json.at("content").text(),
                     {.is_special = is_special,
                      .is_normalized = json["normalized"].flag_or(!is_special),
                      .is_single_word = json["single_word"].flag_or(false),
                      .strips_left = json["lstrip"].flag_or(false),
                      .strips_right = json["rstrip"].flag_or(false)});
}

}  // namespace plait::models
