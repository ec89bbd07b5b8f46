#pragma once

// The steps that rewrite text before it is split.

#include <vector>

#include "tokenizer/pattern.h"

namespace plait::models {

using Normalizer = std::function<std::string(std::string_view text)>;

namespace normalizers {

enum class Form { Nfc, Nfd, Nfkc, Nfkd };

Normalizer unicode_form(Form form);
/// SentencePiece's map of replacements, as its model files hold it.
Normalizer precompiled(std::string_view map);
Normalizer replace(Pattern pattern, std::string_view replacement);
/// Leaves empty text empty.
Normalizer prepend(std::string_view prefix);
Normalizer strip(bool left, bool right);
Normalizer lowercase();
Normalizer strip_marks();
/// SentencePiece's cleaning of control characters and odd spaces.
Normalizer nmt();

struct BertOptions {
  bool clean_text = true;
  bool space_ideographs = true;
  bool strip_accents = true;
  bool lowercase = true;
};

void add_bert(std::vector<Normalizer>& steps, const BertOptions& options);

}  // namespace normalizers
}  // namespace plait::models
