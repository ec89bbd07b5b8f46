#include "refusal.h"

#include <algorithm>

namespace plait::onnx {

void throw_cause(ErrorCode code, const std::string& cause) { throw Error(code, cause); }

std::string plain(std::string_view name) {
  const bool is_word = std::ranges::all_of(name, [](char c) { return c > '"' && c <= '~'; });
  return is_word && !name.empty() && name.size() <= 64 ? std::string(name) : quote(name);
}

std::string listed(const std::vector<std::string>& names) {
  constexpr std::size_t kMost = 100;
  std::string text;
  for (std::size_t i = 0; i < std::min(names.size(), kMost); ++i) {
    text += join_text(i > 0 ? ", " : "", names[i]);
  }
  if (names.size() > kMost) text += join_text(" and ", names.size() - kMost, " more");
  return names.empty() ? "none" : text;
}

}  // namespace plait::onnx
