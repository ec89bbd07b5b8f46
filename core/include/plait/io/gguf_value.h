#pragma once

// The metadata of a GGUF file.

#include <plait/attributes.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace plait {

namespace detail {
struct GgufValueAccess;
}

namespace io {

/// Numbered as in the file.
enum class GgufType {
  UInt8,
  Int8,
  UInt16,
  Int16,
  UInt32,
  Int32,
  Float32,
  Bool,
  String,
  Array,
  UInt64,
  Int64,
  Float64,
};

/// In lower case: `uint32`, `string`.
PLAIT_API std::string to_string(GgufType type);
PLAIT_API std::ostream& operator<<(std::ostream& out, GgufType type);

/// A number, a bool, a string or an array of one of the four, with its exact type. That matters:
/// llama.cpp refuses a size that is an int32 (`4096`) and not a uint32 (`4096U`).
class PLAIT_API GgufValue {
 public:
  /// An empty string.
  GgufValue() = default;
  template <class T>
  requires std::is_arithmetic_v<T> GgufValue(T number)
      : type_(type_of<T>()), bytes_(sizeof number, '\0') {
    std::memcpy(bytes_.data(), &number, sizeof number);
  }
  GgufValue(std::string text) : bytes_(std::move(text)) {}
  GgufValue(const char* text) : bytes_(text) {}
  /// An array of numbers, bools, strings or other vectors.
  template <class T>
  GgufValue(const std::vector<T>& elements) : GgufValue(array(GgufValue(T()).type())) {
    for (const auto& element : elements) push_back(element);
  }

  /// An array with no elements yet.
  static GgufValue array(GgufType element_type);
  /// Throws unless this is an array of the element's type.
  void push_back(const GgufValue& element);

  GgufType type() const noexcept { return type_; }

  /// Of any integer type, if it fits.
  std::optional<std::int64_t> integer() const;
  /// Of any floating or integer type.
  std::optional<double> number() const;
  /// Null unless it is a string. The bytes are the file's, and need not be UTF-8.
  const std::string* text() const { return type_ == GgufType::String ? &bytes_ : nullptr; }
  /// Empty unless it is of exactly that type: `as<bool>()`, `as<std::uint64_t>()`.
  template <class T>
  requires std::is_arithmetic_v<T> std::optional<T> as()
  const {
    if (type_ != type_of<T>()) return std::nullopt;
    T number = {};
    std::memcpy(&number, bytes_.data(), sizeof number);
    return number;
  }

  /// Empty unless it is an array.
  std::optional<GgufType> element_type() const;
  /// The number of elements; 0 unless it is an array.
  std::size_t size() const;
  /// A copy of an element. Throws past `size()`.
  GgufValue at(std::size_t index) const;

  /// Compares types and bits, so NaN equals itself.
  bool operator==(const GgufValue& other) const;

 private:
  friend struct detail::GgufValueAccess;

  template <class T>
  static constexpr GgufType type_of() {
    static_assert(sizeof(T) <= 8, "GGUF has no such number");
    using enum GgufType;
    if (std::is_same_v<T, bool>) return Bool;
    if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? Float32 : Float64;
    if (sizeof(T) == 1) return std::is_signed_v<T> ? Int8 : UInt8;
    if (sizeof(T) == 2) return std::is_signed_v<T> ? Int16 : UInt16;
    if (sizeof(T) == 4) return std::is_signed_v<T> ? Int32 : UInt32;
    return std::is_signed_v<T> ? Int64 : UInt64;
  }

  GgufType type_ = GgufType::String;
  GgufType element_type_ = GgufType::String;
  std::string bytes_;              // a number or a string, or an array's, one after another
  std::vector<std::size_t> ends_;  // of each of an array's strings
  std::vector<GgufValue> arrays_;  // in an array of arrays
};

/// One short line: `4096`, `1e-05`, `true`, `"llama"`, or for an array, `string[49152]`.
PLAIT_API std::string to_string(const GgufValue& value);
PLAIT_API std::ostream& operator<<(std::ostream& out, const GgufValue& value);

using GgufMetadata = std::map<std::string, GgufValue>;

}  // namespace io
}  // namespace plait
