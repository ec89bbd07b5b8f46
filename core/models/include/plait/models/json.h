#pragma once

#include <plait/attributes.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace plait::models {

/// A JSON value whose objects keep the order of their keys, as a chat template will print them.
class PLAIT_API Json {
 public:
  using Array = std::vector<Json>;
  /// A repeated key has its first place and its last value, as in Python.
  using Object = std::vector<std::pair<std::string, Json>>;
  using Variant =
      std::variant<std::nullptr_t, bool, std::int64_t, double, std::string, Array, Object>;

  /// How deep arrays and objects may lie within one another, when parsed or rendered.
  static constexpr int kMaxDepth = 128;

  Json(std::nullptr_t = nullptr) {}
  template <std::integral Integer>
  Json(Integer number)
      : value_(std::conditional_t<std::same_as<Integer, bool>, bool, std::int64_t>(number)) {}
  Json(double number) : value_(number) {}
  Json(std::string text) : value_(std::move(text)) {}
  Json(std::string_view text) : value_(std::string(text)) {}
  Json(const char* text) : value_(std::string(text)) {}

  static Json array(Array elements);
  static Json object(Object members);
  /// Throws `ErrorCode::Parse` unless `text` is JSON, and `OutOfRange` if it is nested too deeply
  /// or has an integer beyond int64.
  static Json parse(std::string_view text);

  /// For `std::get_if` and `std::visit`.
  const Variant& value() const noexcept { return value_; }

 private:
  Variant value_;
};

}  // namespace plait::models
