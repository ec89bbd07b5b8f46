#include "tokenizer/decoders.h"

#include <charconv>
#include <utility>

#include "tokenizer/byte_alphabet.h"

namespace plait::models {
namespace {

using Token = std::optional<std::string_view>;

/// `rewrite(token, is_first)` gives a token's text.
template <class Rewrite>
DecodingStep each_token(Rewrite rewrite) {
  return [rewrite, is_first = true](Token token, const TakeToken& next) mutable {
    if (token) next(rewrite(*token, std::exchange(is_first, false)));
  };
}

/// The byte that a token such as `<0x0A>` stands for.
std::optional<char> byte_of(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || token[5] != '>') return std::nullopt;
  unsigned char byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return std::nullopt;
  return static_cast<char>(byte);
}

std::string clean_up(std::string text) {
  constexpr std::pair<std::string_view, std::string_view> kRules[] = {
      {" .", "."},   {" ?", "?"},     {" !", "!"},    {" ,", ","},
      {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},  {" do not", " don't"},
      {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};
  for (const auto& [from, to] : kRules) {
    if (text.find(from) != std::string::npos) text = replace_all(text, literal(from), to);
  }
  return text;
}

}  // namespace

void Decoders::add(DecodingStep step) {
  if (is_fused_) {
    steps_.emplace_back([text = std::string()](Token part, const TakeToken& next) mutable {
      if (!part) return next(text);
      text += *part;
    });
  }
  steps_.push_back(std::move(step));
}

void Decoders::add_spaces_between() {
  add(each_token([](std::string_view token, bool is_first) {
    return std::string(is_first ? "" : " ").append(token);
  }));
}

void Decoders::add_byte_level() {
  add([held = std::string()](Token token, const TakeToken& next) mutable {
    if (token) held += from_byte_letters(*token);
    std::string_view rest = held;
    while (!rest.empty()) {
      const Utf8Fault fault = find_utf8_fault(rest);
      next(rest.substr(0, fault.at));
      rest.remove_prefix(fault.at);
      if (rest.empty() || (fault.is_cut_short && token)) break;
      next(kReplacementCharacter);
      rest.remove_prefix(fault.length);
    }
    held.erase(0, held.size() - rest.size());
  });
  add_fuse();
}

// One bad byte spoils its whole run, so no part of a run is passed on before it ends.
void Decoders::add_byte_fallback() {
  add([run = std::string()](Token token, const TakeToken& next) mutable {
    if (const std::optional<char> byte = byte_of(token.value_or(""))) return run.push_back(*byte);
    if (!is_utf8(run)) {
      for (std::size_t i = 0; i < run.size(); ++i) next(kReplacementCharacter);
    } else if (!run.empty()) {
      next(run);
    }
    run.clear();
    if (token) next(*token);
  });
}

void Decoders::add_word_piece(std::string_view prefix, bool cleans_up) {
  add(each_token([prefix = std::string(prefix), cleans_up](std::string_view token, bool is_first) {
    std::string text(token);
    if (!is_first) text = token.starts_with(prefix) ? text.substr(prefix.size()) : ' ' + text;
    return cleans_up ? clean_up(std::move(text)) : text;
  }));
}

void Decoders::add_metaspace(std::string_view space, bool drops_first) {
  add(each_token([space = literal(space), drops_first](std::string_view token, bool is_first) {
    return replace_all(token, space, is_first && drops_first ? "" : " ");
  }));
}

void Decoders::add_word_suffix(std::string_view suffix) {
  add([suffix = literal(suffix), last = std::string(), has_last = false](
          Token token, const TakeToken& next) mutable {
    if (has_last) next(replace_all(last, suffix, token ? " " : ""));
    last = token.value_or("");
    has_last = true;
  });
}

void Decoders::add_replace(Pattern pattern, std::string_view replacement, bool is_one_character) {
  DecodingStep step = each_token(
      [pattern = std::move(pattern), with = std::string(replacement)](
          std::string_view token, bool /*is_first*/) { return replace_all(token, pattern, with); });
  if (!is_one_character) return add(std::move(step));
  steps_.push_back(std::move(step));
}

void Decoders::add_strip(std::string_view character, std::size_t at_start, std::size_t at_end) {
  steps_.emplace_back([=, character = std::string(character), is_fused = is_fused_, left = at_start,
                       held = std::string()](Token token, const TakeToken& next) mutable {
    if (!token) return;
    if (!is_fused) {
      left = at_start;
      held.clear();
    }
    std::string_view text = held += *token;
    for (; left > 0 && text.starts_with(character); --left) text.remove_prefix(character.size());
    if (!text.empty()) left = 0;
    std::size_t kept = 0;
    for (std::size_t i = 0; i < at_end && text.ends_with(character); ++i) {
      text.remove_suffix(character.size());
      kept += character.size();
    }
    next(text);
    held.erase(0, held.size() - kept);
  });
}

}  // namespace plait::models
