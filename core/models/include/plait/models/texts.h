#pragma once

#include <plait/attributes.h>

#include <concepts>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

namespace plait::models {

/// `{"one text", "another"}`, or any container of strings. It refers to the strings, so it is only
/// for parameters.
class Texts {
 public:
  /// Unlike a string, it cannot be made of two pointers, which `{{"a", "b"}}` would be taken for.
  struct Text {
    template <std::convertible_to<std::string_view> String>
    Text(const String& text) : view(text) {}

    std::string_view view;
  };

  Texts(std::initializer_list<Text> texts) {
    for (const Text& text : texts) views_.push_back(text.view);
  }

  template <class Strings>
  requires requires(const Strings& texts) { std::string_view(*std::begin(texts)); }
  Texts(const Strings& texts) {
    for (const auto& text : texts) {
      static_assert(std::is_reference_v<decltype(*std::begin(texts))> ||
                        std::is_trivially_copyable_v<std::remove_cvref_t<decltype(text)>>,
                    "these strings are temporaries; put them in a vector first");
      views_.emplace_back(text);
    }
  }

  std::span<const std::string_view> views() const noexcept { return views_; }

 private:
  std::vector<std::string_view> views_;
};

}  // namespace plait::models
