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
class PLAIT_API JsonValue {
 public:
  using Array = std::vector<JsonValue>;
  /// A repeated key has its first place and its last value, as in Python.
  using Object = std::vector<std::pair<std::string, JsonValue>>;
  using Variant =
      std::variant<std::nullptr_t, bool, std::int64_t, double, std::string, Array, Object>;

  /// How deep arrays and objects may lie within one another, when parsed or rendered.
  static constexpr int kMaxDepth = 128;

  JsonValue(std::nullptr_t = nullptr) {}
  template <std::integral Integer>
  JsonValue(Integer number)
      : value_(std::conditional_t<std::same_as<Integer, bool>, bool, std::int64_t>(number)) {}
  JsonValue(double number) : value_(number) {}
  JsonValue(std::string text) : value_(std::move(text)) {}
  JsonValue(std::string_view text) : value_(std::string(text)) {}
  JsonValue(const char* text) : value_(std::string(text)) {}

  // libstdc++ 12 crashes if the variant's own copying runs out of memory.
  JsonValue(const JsonValue& other)
      : value_(std::visit([](const auto& value) { return Variant(value); }, other.value_)) {}
  JsonValue& operator=(const JsonValue& other) { return *this = JsonValue(other); }
  JsonValue(JsonValue&&) noexcept = default;
  JsonValue& operator=(JsonValue&&) noexcept = default;

  static JsonValue array(Array elements);
  static JsonValue object(Object members);
  /// Throws `ErrorCode::Parse` unless `text` is JSON, and `OutOfRange` if it is nested too deeply
  /// or has an integer beyond int64.
  static JsonValue parse(std::string_view text);

  /// For `std::get_if` and `std::visit`.
  const Variant& value() const noexcept { return value_; }

 private:
  Variant value_;
};

}  // namespace plait::models
