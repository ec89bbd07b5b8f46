// Oniguruma's expressions, run by PCRE2.

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <memory>

#include "model_file.h"
#include "tokenizer/pattern.h"

namespace plait::models {
namespace {

// As they are written within brackets. PCRE2's own \s takes U+180E too, and its \w no marks.
constexpr std::string_view kSpaces = R"(\t-\r\x{85}\p{Z})";
constexpr std::string_view kWordCharacters =
    R"(\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\x{24B6}-\x{24E9}\x{1F130}-\x{1F149}\x{1F150}-\x{1F169})"
    R"(\x{1F170}-\x{1F189})";
constexpr std::string_view kHexDigits = "0-9A-Fa-f";

struct Compiled {
  std::shared_ptr<pcre2_code> code;
  int error = 0;
};

Compiled compile(const std::string& source) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code =
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                    PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &error, &offset, nullptr);
  return {{code, pcre2_code_free}, error};
}

/// Rewrites what the two libraries read differently, or refuses it.
class Translator {
 public:
  explicit Translator(std::string_view expression) : expression_(expression), rest_(expression) {
    while (!rest_.empty()) {
      if (take("\\")) {
        escape();
      } else if (depth_ > 0) {
        within_brackets();
      } else {
        outside_brackets();
      }
    }
  }

  const std::string& result() const { return result_; }

 private:
  [[noreturn]] void refuse(std::string_view construct) const {
    unsupported(quote(construct), " in the pattern ", quote(expression_));
  }

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void add_class(std::string_view members, bool is_negated, std::string_view written) {
    if (depth_ == 0) {
      result_ += join_text(is_negated ? "[^" : "[", members, "]");
    } else {
      result_ += is_negated ? written : members;  // brackets cannot nest
    }
  }

  void escape() {
    const std::string written = join_text("\\", take(1));
    const char letter = written.back();
    if (letter == 's' || letter == 'S') return add_class(kSpaces, letter == 'S', written);
    // Oniguruma takes these numbers only outside brackets.
    const std::string word = join_text(kWordCharacters, depth_ == 0 ? "²³¹¼½¾" : "");
    if (letter == 'W' && depth_ > 0) refuse(written);
    if (letter == 'w' || letter == 'W') return add_class(word, letter == 'W', written);
    if ((letter == 'b' || letter == 'B') && depth_ == 0) {
      const auto ahead = [&](bool is_word) {
        return join_text(is_word ? "(?=[" : "(?![", word, "])");
      };
      return add(
          join_text("(?(?<=[", word, "])", ahead(letter == 'B'), "|", ahead(letter == 'b'), ")"));
    }
    if (letter == 'h') return add_class(kHexDigits, false, written);
    if (letter == 'u') return add(join_text("\\x{", take(4), "}"));
    if (letter == 'v') return add("\\x0B");
    if (std::string_view("CEGHKMOQVYy").find(letter) != std::string_view::npos) refuse(written);
    add(written);
    if (std::string_view("pPx").find(letter) == std::string_view::npos || !take("{")) return;
    const std::string_view name = take(rest_.find('}'));
    // A bare script's name would take the characters that it shares with others too.
    const bool is_script =
        letter != 'x' && name.size() > 2 && compile(join_text("\\p{sc:", name, "}")).code;
    add(join_text(is_script ? "{sc:" : "{", name, take(1)));
  }

  void within_brackets() {
    for (const std::string_view construct : {"&&", "[^", "[:"}) {
      if (rest_.starts_with(construct)) refuse(construct);
    }
    if (take("[")) {
      ++depth_;
    } else if (take("]")) {
      if (--depth_ == 0) add("]");
    } else {
      add(take(1));
    }
  }

  void outside_brackets() {
    if (rest_.starts_with("}+")) refuse("}+");  // repeats there, and is possessive here
    if (rest_.starts_with("(*")) refuse("(*");
    if (take("{,")) return add("{0,");
    if (take("(?m")) return add("(?s");
    if (rest_.starts_with('[')) ++depth_;
    add(take(1));
  }

  void add(std::string_view text) { result_ += text; }

  std::string_view expression_;
  std::string_view rest_;
  std::string result_;
  int depth_ = 0;
};

std::string message_of(int code) {
  PCRE2_UCHAR text[256] = {};
  pcre2_get_error_message(code, text, sizeof text);
  return reinterpret_cast<const char*>(text);
}

/// What a thread matches with.
class Matcher {
 public:
  Matcher() {
    if (!data_ || !context_) throw std::bad_alloc();
    pcre2_jit_stack_assign(context_.get(), nullptr, stack_.get());
  }

  std::optional<Match> find(const pcre2_code* code, std::string_view text, std::size_t from) {
    // Room to back over one long word a few times, and none for an exponential search.
    const std::size_t steps = std::min<std::size_t>(1'000'000 + 16 * text.size(), UINT32_MAX);
    pcre2_set_match_limit(context_.get(), static_cast<std::uint32_t>(steps));
    const int status = pcre2_match(code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                                   from, PCRE2_NO_UTF_CHECK, data_.get(), context_.get());
    if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
    if (status < 0) {
      fail(ErrorCode::Unsupported, "Tokenizer", "a pattern of the tokenizer gave up on ",
           quote(text.substr(from)), ": ", message_of(status));
    }
    const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(data_.get());
    return Match{ends[0], ends[1]};
  }

 private:
  template <class T>
  using Owner = std::unique_ptr<T, void (*)(T*)>;

  Owner<pcre2_match_data> data_ = {pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owner<pcre2_match_context> context_ = {pcre2_match_context_create(nullptr),
                                         pcre2_match_context_free};
  // Only a repeated group uses more than the first pages.
  Owner<pcre2_jit_stack> stack_ = {pcre2_jit_stack_create(32 << 10, 16 << 20, nullptr),
                                   pcre2_jit_stack_free};
};

}  // namespace

Pattern regex(std::string_view expression) {
  const auto [code, error] = compile(Translator(expression).result());
  if (!code) damaged("cannot read the pattern ", quote(expression), ": ", message_of(error));
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);  // where it cannot, the pattern is interpreted
  return [code = code](std::string_view text, std::size_t from) {
    thread_local Matcher matcher;
    return matcher.find(code.get(), text, from);
  };
}

}  // namespace plait::models
